"""From what a caller gives (sizes, shapes, values) to the size of every dimension and input."""

import difflib
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from arenascope.cancellation import checked
from arenascope.errors import InputError
from arenascope.inputs.expression import MAX_SIZE
from arenascope.inputs.signature import Input, Signature, shape_text, sizes_text
from arenascope.ir.tensor import Shape
from arenascope.limits import MAX_RANK

Shapes = Mapping[str, int | Sequence[int]]

_NAMES_LISTED = 12


@dataclass(frozen=True)
class Defaults:
    sizes: Mapping[str, int]
    ranks: Mapping[str, int]  # of the inputs that declare none


@dataclass(frozen=True)
class Binding:
    """One run's sizes. A derived label is among `dimensions` only where the caller departed from it."""

    signature: Signature
    dimensions: dict[str, int]
    shapes: dict[str, Shape]

    def departures(self) -> dict[str, int | None]:
        """What the file declares for each label that the caller gave another size."""
        derived = self.signature.derived
        return {
            label: derived[label].evaluate(self.dimensions) for label in self.dimensions if label in derived
        }


def bind(
    signature: Signature,
    shapes: Shapes | None,
    defaults: Callable[[], Defaults],
    value_shapes: Mapping[str, Shape] | None = None,
) -> Binding:
    """Raises `InputError`. `defaults` is costly, and is called only if something is left out."""
    sizes, given = _split(signature, {} if shapes is None else shapes)
    for name, shape in (value_shapes or {}).items():
        if given.setdefault(name, shape) != shape:
            raise InputError(
                f"The value of {name} has the shape {shape_text(shape)}, "
                f"but the shape {shape_text(given[name])} was asked for."
            )
    ranks = {name: _rank(signature, name, sizes, given, defaults) for name in signature.unranked}
    signature = signature.with_ranks(ranks)
    labels = {*signature.free, *signature.derived}
    for name in sizes:
        if name not in labels:
            raise _unknown_dimension(signature, name)

    sources = dict.fromkeys(sizes, "as asked")
    for name, shape in given.items():
        _take_sizes(signature.inputs[name], shape, sizes, sources)
    _solve(signature, sizes)
    for name in checked(signature.free):
        if name not in sizes:
            sizes[name] = defaults().sizes.get(name, 1)
            _solve(signature, sizes)

    dimensions = {name: sizes[name] for name in signature.free}
    for label, expression in signature.derived.items():
        declared = expression.evaluate(dimensions)
        # An expression is only a label, which no runtime enforces and which callers do depart from.
        if label in sizes and sizes[label] != declared:
            dimensions[label] = sizes[label]
        elif declared is None or not 0 <= declared <= MAX_SIZE:
            operands = sizes_text({name: dimensions[name] for name in expression.names})
            raise InputError(f"With {operands}, the dimension {label} has no valid size.")
        else:
            sizes[label] = declared
    input_shapes = {
        name: tuple(sizes[axis] if isinstance(axis, str) else axis for axis in each.axes or ())
        for name, each in checked(signature.inputs.items())
    }
    return Binding(signature, dimensions, input_shapes)


def unknown_name(name: object, kind: str, known: Iterable[str]) -> InputError:
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    listing = f"Its {kind}s are {listed(names)}." if names else f"It has no {kind}s."
    return InputError(f"The model has no {kind} {name!r}.{hint} {listing}")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(names[:_NAMES_LISTED]) + more


def _split(signature: Signature, shapes: Shapes) -> tuple[dict[str, int], dict[str, Shape]]:
    """The sizes of dimensions, and the shapes of inputs."""
    if not isinstance(shapes, Mapping):
        raise InputError(f"Shapes are a mapping such as {{'batch': 4}}, not a {type(shapes).__name__}.")
    sizes, given = {}, {}
    for name, entry in checked(shapes.items()):
        if (
            isinstance(entry, str | bytes)
            or not isinstance(entry, Iterable)
            or getattr(entry, "ndim", 1) == 0
        ):
            sizes[name] = checked_size(name, entry)
        elif name in signature.inputs:
            given[name] = tuple(checked_size(f"Each size of {name}", size) for size in entry)
        elif name in signature.free:
            raise InputError(f"{name} is a dimension, which takes one size and not a shape.")
        else:
            raise unknown_name(name, "input", signature.inputs)
    return sizes, given


def checked_size(what: str, entry: Any, lowest: int = 0) -> int:
    try:
        size = operator.index(entry)
    except TypeError:
        size = -1
    if size < lowest or isinstance(entry, bool):
        raise InputError(f"{what} must be a whole number, {lowest} or more, not {entry!r}.")
    if size > MAX_SIZE:
        raise InputError(f"{what} is too large: a size must be below 2^62.")
    return size


def _rank(
    signature: Signature,
    name: str,
    sizes: Mapping[str, int],
    given: Mapping[str, Shape],
    defaults: Callable[[], Defaults],
) -> int:
    if name in given:
        if len(given[name]) > MAX_RANK:
            raise InputError(f"Input {name} has {len(given[name])} axes, and the limit is {MAX_RANK}.")
        return len(given[name])
    named = [axis + 1 for axis in range(MAX_RANK) if signature.axis_name(name, axis) in sizes]
    return max([*named, defaults().ranks[name]])


def _unknown_dimension(signature: Signature, name: str) -> InputError:
    if name in signature.inputs:
        return InputError(
            f"{name} is an input, {signature.inputs[name].describe()}: give its whole shape, "
            "or set a dimension by its name."
        )
    error = unknown_name(name, "dimension", signature.free)
    firsts = [each.axes[0] for each in signature.inputs.values() if each.axes]
    if name == "batch" and firsts and isinstance(firsts[0], int):
        return InputError(f"{error} A batch that was fixed at export is freed with --batch N.")
    return error


def _take_sizes(declared: Input, shape: Shape, sizes: dict[str, int], sources: dict[str, str]) -> None:
    axes = declared.axes or ()
    mismatch = f"Input {declared.name} must have the shape {shape_text(axes)}, but has {shape_text(shape)}"
    if len(shape) != len(axes):
        raise InputError(f"{mismatch}: its rank is {len(shape)} instead of {len(axes)}.")
    for axis, (label, size) in enumerate(zip(axes, shape, strict=True)):
        if isinstance(label, int):
            if size != label:
                raise InputError(f"{mismatch}: axis {axis} is fixed at {label}.")
        elif sizes.setdefault(label, size) != size:
            raise InputError(f"{mismatch}: {label} is {size} here and {sizes[label]} {sources[label]}.")
        else:
            sources.setdefault(label, f"in input {declared.name}")


def _solve(signature: Signature, sizes: dict[str, int]) -> None:
    """Works back from each derived size that was given to the one name in it that was not."""
    for label, expression in signature.derived.items():
        unknown = [name for name in expression.names if name not in sizes]
        if label in sizes and len(unknown) == 1:
            size = expression.solve(unknown[0], sizes[label], sizes)
            if size is not None:
                sizes[unknown[0]] = size
