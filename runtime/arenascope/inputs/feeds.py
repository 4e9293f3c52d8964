"""Checks the arrays and values that a caller supplies. Nothing is cast silently."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from arenascope.errors import InputError
from arenascope.inputs.binding import Binding, bind, listed, unknown_name
from arenascope.inputs.signature import Input, Signature
from arenascope.ir.dtype import Array, DType
from arenascope.ir.tensor import Shape

Values = Mapping[str, Array | float | Sequence[Any]]


class GivenValues:
    """What a caller chose: whole arrays, which fix their input's shape, and numbers to fill with."""

    def __init__(self, signature: Signature, values: Values | None) -> None:
        self.arrays: dict[str, Array] = {}
        self.fills: dict[str, Array] = {}
        for name, value in _by_input(signature, {} if values is None else values, "Values").items():
            declared = signature.inputs[name]
            if not isinstance(value, int | float | np.generic | list | tuple):
                self.arrays[name] = _checked_array(declared, value)
            elif (array := _converted(declared, value)).ndim:
                self.arrays[name] = array
            else:
                self.fills[name] = array

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: array.shape for name, array in self.arrays.items()}

    def __contains__(self, name: str) -> bool:
        return name in self.arrays or name in self.fills

    def __len__(self) -> int:
        return len(self.arrays) + len(self.fills)

    def of_shapes(self, shapes: Mapping[str, Shape]) -> "GivenValues":
        """Those of the values that still apply at other sizes."""
        kept = copy.copy(self)
        kept.arrays = {name: array for name, array in self.arrays.items() if array.shape == shapes[name]}
        return kept


def check_feeds(signature: Signature, feeds: Mapping[str, Any]) -> tuple[Binding, dict[str, Array]]:
    """The sizes of a run with `feeds`, and the feeds in the graph's order. Raises `InputError`."""
    feeds = _by_input(signature, feeds, "Feeds")
    missing = [f"{name} ({each.describe()})" for name, each in signature.inputs.items() if name not in feeds]
    if missing:
        raise InputError(f"Missing input{'s' * (len(missing) > 1)}: {listed(missing)}.")
    arrays = {name: _checked_array(each, feeds[name]) for name, each in signature.inputs.items()}
    shapes = {name: array.shape for name, array in arrays.items()}

    def unsolvable() -> NoReturn:
        labels = listed(list(signature.derived))
        raise InputError(f"The shapes of the inputs fit no whole sizes in {labels}.")

    return bind(signature, shapes, unsolvable), arrays


def _by_input(signature: Signature, entries: Mapping[str, Any], what: str) -> Mapping[str, Any]:
    if not isinstance(entries, Mapping):
        raise InputError(f"{what} are a mapping from input names to arrays, not a {type(entries).__name__}.")
    for name in entries:
        if name not in signature.inputs:
            raise unknown_name(name, "input", signature.inputs)
    return entries


def _checked_array(declared: Input, value: Any) -> Array:
    expected = declared.dtype.numpy
    if not isinstance(value, np.ndarray | np.generic):
        device = getattr(value, "device", "cpu")
        if hasattr(value, "__cuda_array_interface__") or "cpu" not in str(device).lower():
            advice = "It is not a host array: copy it to host memory first, as with .cpu().numpy()."
        else:
            advice = f"Convert it with numpy.asarray(value, {_spelled(declared)})."
        raise InputError(
            f"Input {declared.name} must be a numpy array, {declared.describe()}, "
            f"but is a {type(value).__name__}. {advice}"
        )
    array = np.asarray(value)
    if array.dtype.name == declared.dtype.name and declared.dtype.bits < 8:
        array = array.astype(expected)  # the 4-bit types that onnx gives its arrays
    if declared.dtype is DType.bfloat16 and array.dtype == np.dtype("V2"):
        array = array.view(expected)  # as it comes back from a .npy file
    if array.dtype != expected:
        raise InputError(
            f"Input {declared.name} must be {declared.dtype}, but is {array.dtype}. "
            f"Nothing is cast silently: convert it with .astype({_spelled(declared)})."
        )
    low, high = declared.dtype.limits
    if declared.dtype.bits < 8 and array.size and (array.min() < low or array.max() > high):
        raise InputError(f"Input {declared.name} is {declared.dtype}, which holds only {low} to {high}.")
    return array


def _converted(declared: Input, value: Any) -> Array:
    """A number or nested list in the input's type, which must be able to hold it."""
    try:
        array = np.asarray(value)
    except (ValueError, OverflowError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise InputError(
            f"The value of {declared.name} must be a number, or lists of numbers of equal length, "
            f"that {declared.dtype} can hold."
        )
    low, high = declared.dtype.limits
    with np.errstate(all="ignore"):
        converted = array.astype(declared.dtype.numpy)
        if declared.dtype.is_float:
            lost = np.isfinite(array) & ~np.isfinite(converted)
        else:
            lost = (converted != array) | (converted.astype(float) < low) | (converted.astype(float) > high)
    if lost.any():
        raise InputError(
            f"Input {declared.name} is {declared.dtype}, which cannot hold {array[lost].flat[0]}."
        )
    return converted


def _spelled(declared: Input) -> str:
    """The input's host type as a caller writes it."""
    return f"{'ml_dtypes' if declared.dtype is DType.bfloat16 else 'numpy'}.{declared.dtype.numpy}"
