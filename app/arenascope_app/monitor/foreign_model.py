"""A model whose graph we cannot read, known only by the inputs and outputs that ONNX Runtime reports."""

import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arenascope import Dimension, InputError, ModelError, OutOfMemoryError, TensorInfo, format_bytes
from arenascope_app.monitor.process_memory import free_host_bytes
from arenascope_app.monitor.runtime import Values
from arenascope_app.monitor.spec import Shapes, excerpt

_DEFAULT_SIZE = 32  # of any axis but the first; most strides divide it
_WORDS = np.array(["the", "quick", "brown", "fox", "jumps", "over", "lazy", "dog"], object)
_BYTES_A_STRING = 200  # in both processes, and on the way

_Shape = tuple[int, ...]


class ForeignModel:
    """Takes shapes and values as `arenascope.Model` does."""

    def __init__(self, path: Path, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> None:
        if odd := next((each.name for each in inputs if each.dtype == "?"), None):
            raise ModelError(
                f"Input {odd} of {path.name} is a sequence, a map or of a type that cannot be generated."
            )
        self.name = path.name
        self.path: Path | None = path
        self.inputs = tuple(map(_labelled, inputs))
        self.outputs = tuple(outputs)
        self.warnings: tuple[str, ...] = (
            f"Only ONNX Runtime can run {path.name}, so there is no plan for it, and its inputs are "
            "generated without a look at the graph: set those that matter.",
        )
        defaults: dict[str, int] = {}
        for each in self.inputs:
            for axis, label in enumerate(each.shape or ()):
                if isinstance(label, str):
                    defaults.setdefault(label, 1 if axis == 0 or "batch" in label.lower() else _DEFAULT_SIZE)
        self.dimensions = tuple(Dimension(name, size) for name, size in defaults.items())

    def resolve(
        self, shapes: Shapes | None = None, *, values: Values | None = None, cancel: Event | None = None
    ) -> dict[str, int]:
        return self._bind(shapes or {}, values or {})[0]

    def make_inputs(
        self, shapes: Shapes | None = None, seed: int = 0, *, values: Values | None = None
    ) -> dict[str, NDArray[Any]]:
        values = values or {}
        sizes = self._bind(shapes or {}, values)[1]
        nbytes = sum(math.prod(sizes[each.name]) * _item_bytes(each) for each in self.inputs)
        if nbytes > free_host_bytes():
            raise OutOfMemoryError(
                f"Out of host memory: the inputs take {format_bytes(nbytes)}, and this computer has "
                f"{format_bytes(free_host_bytes())} free.",
                shortage="host",
            )
        return {
            each.name: _contents(each, sizes[each.name], values.get(each.name), seed) for each in self.inputs
        }

    def _bind(self, shapes: Shapes, values: Values) -> tuple[dict[str, int], dict[str, _Shape]]:
        inputs = {each.name: each for each in self.inputs}
        defaults = {each.name: each.default for each in self.dimensions}
        sizes = {name: size for name, size in shapes.items() if isinstance(size, int)}
        whole = {name: tuple(shape) for name, shape in shapes.items() if not isinstance(shape, int)}
        _require_known(sizes, defaults, "dimension")
        _require_known({**whole, **values}, inputs, "input")
        whole |= {name: np.shape(value) for name, value in values.items() if np.ndim(value)}
        for name, shape in whole.items():
            declared = inputs[name].shape or ()  # ONNX Runtime reports an unknown rank as it does a scalar
            misfit = f"Input {name} has the shape {list(declared)}, which {list(shape)} does not fit"
            if declared and len(declared) != len(shape):
                raise InputError(f"{misfit}.")
            for label, size in zip(declared, shape, strict=False):
                if size != (sizes.setdefault(label, size) if isinstance(label, str) else label):
                    raise InputError(
                        f"{misfit}: {label} is {sizes[label]}." if isinstance(label, str) else f"{misfit}."
                    )
        sizes = defaults | sizes
        return sizes, {
            name: whole.get(name, tuple(sizes[a] if isinstance(a, str) else a for a in each.shape or ()))
            for name, each in inputs.items()
        }


def _labelled(tensor: TensorInfo) -> TensorInfo:
    stem = re.sub(r"[^\w.]+", "_", tensor.name).strip("_") or "input"
    axes = enumerate(tensor.shape or ())
    shape = tuple(f"{stem}_dim{axis}" if label in ("?", "None") else label for axis, label in axes)
    return TensorInfo(tensor.name, tensor.dtype, shape)


def _require_known(given: dict[str, Any], known: dict[str, Any], what: str) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(
            f"The model has no {what} {excerpt(unknown[0])}. It has {', '.join(known) or 'none'}."
        )


def _item_bytes(tensor: TensorInfo) -> int:
    return _BYTES_A_STRING if tensor.dtype == "string" else max(np.dtype(tensor.dtype).itemsize, 4)


def _contents(tensor: TensorInfo, shape: _Shape, value: Any, seed: int) -> NDArray[Any]:
    dtype = np.dtype(object if tensor.dtype == "string" else tensor.dtype)
    rng = np.random.default_rng([seed, zlib.crc32(tensor.name.encode())])
    try:
        if value is not None:
            return np.full(shape, np.asarray(value, dtype))
        if tensor.dtype == "string":
            return np.asarray(rng.choice(_WORDS, shape), object)
        if dtype.kind in "iub":  # 0 is an index into any table
            return np.full(shape, "mask" in tensor.name.lower(), dtype)
        return np.asarray(rng.standard_normal(shape, np.float32), dtype)
    except (ValueError, OverflowError, TypeError) as error:
        raise InputError(f"Input {tensor.name}, of type {tensor.dtype}, cannot be made: {error}.") from None
