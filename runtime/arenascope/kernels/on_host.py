"""Carries out small steps with numpy while planning, and reads their results, also under a trace.

There the `data` of a storage may be a symbol. A short list of sizes also keeps its elements as `terms`, so
that the shape arithmetic which every layer repeats becomes a few lines of the trace.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from arenascope.ir.dtype import Array, DType
from arenascope.ir.step import Step
from arenascope.ir.symbolic import Symbol, current_trace, is_symbol, replayed
from arenascope.ir.tensor import Shape, Storage, Tensor, strided
from arenascope.kernels.elementwise import POSITIONS, Apply, Elementwise, Expression

_MOST_TERMS = 16
_SIZE_TYPES = (DType.int64, DType.int32, DType.bool)
_ON_TERMS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")},
    "min": min,
    "max": max,
    "where": lambda condition, chosen, otherwise: chosen if condition else otherwise,
}


class _NoTermsError(Exception):
    pass


def evaluate(step: Step) -> None:
    """Its operands must be known."""
    if current_trace() is None:
        for tensor in step.writes:
            if tensor.storage.data is None:
                tensor.storage.data = _zeros(tensor.storage)
        step.evaluate(Tensor.numpy)
    elif not (type(step) is Elementwise and _followed(step)):
        data = {tensor.storage: tensor.storage.data for tensor in step.reads + step.writes}
        for tensor, array in zip(step.writes, replayed(_evaluated, step, data), strict=True):
            tensor.storage.data = array


def is_better_dispatched(step: Step) -> bool:
    """Under a steady trace the host is to work out sizes for each run, and no masks or rotary angles."""
    if not ((trace := current_trace()) and trace.steady):
        return False
    if any(is_symbol(x.size) for x in step.reads + step.writes):
        return True
    numbers = step.program[1] if isinstance(step, Elementwise) else ()
    varies = any(is_symbol(each) for x in step.reads for each in (x.storage.data, x.offset))
    return (
        (varies or any(map(is_symbol, numbers))) and step.writes[0].dtype.is_float and step.writes[0].size > 1
    )


def flat_array(values: Any, dtype: DType) -> tuple[Array, Shape] | None:
    """Of a number or a list of numbers, if a symbol is among them."""
    items = list(values) if isinstance(values, tuple | list) else [values]
    if not any(map(is_symbol, items)):
        return None
    return _of_terms(items, dtype), () if is_symbol(values) else (len(items),)


def joined(parts: Sequence[Tensor], axis: int) -> Array:
    """The flat concatenation of known tensors."""
    if parts[0].rank == 1 and any(is_symbol(part.storage.data) for part in parts):
        try:
            return _of_terms([term for part in parts for term in _terms(part)], parts[0].dtype)
        except _NoTermsError:
            pass
    return replayed(_concatenated, [contents(part) for part in parts], axis)


def contents(tensor: Tensor) -> Array:
    """Like `Tensor.numpy`, for a function that is `replayed`."""
    if not tensor.size:
        return tensor.numpy()
    return replayed(strided, tensor.storage.data, tensor.shape, tensor.strides, tensor.offset)


def elements(tensor: Tensor) -> list[Any]:
    """Those of a known tensor, in order, as Python numbers."""
    if current_trace() is not None and tensor.size:
        try:
            return _terms(tensor)
        except _NoTermsError:
            return list(replayed(_listed, contents(tensor), int(tensor.size)))
    return list(tensor.numpy().reshape(-1).tolist())


def first_element(tensor: Tensor) -> Any:
    data = tensor.storage.data
    assert data is not None
    if is_symbol(data) or is_symbol(tensor.offset):
        return elements(Tensor(tensor.storage, (), None, tensor.offset))[0]
    return data.item(tensor.offset)


def extremes(tensor: Tensor) -> tuple[int, int]:
    """Of known integers."""
    return replayed(_extremes, contents(tensor.unbroadcast()))


def _zeros(storage: Storage) -> Array:
    return np.zeros(prod(storage.shape), storage.dtype.numpy)


def _evaluated(step: Step, data: Mapping[Storage, Array | None]) -> tuple[Array, ...]:
    written = {x.storage: data[x.storage] for x in step.writes}
    arrays: dict[Storage, Any] = {
        **data,
        **{s: _zeros(s) if a is None else a.copy() for s, a in written.items()},
    }
    with np.errstate(all="ignore"):
        step.evaluate(lambda x: x.over(arrays[x.storage]) if x.size else x.numpy())
    return tuple([arrays[tensor.storage] for tensor in step.writes])


def _concatenated(parts: Sequence[Array], axis: int) -> Array:
    return np.concatenate(parts, axis).reshape(-1)


def _listed(array: Array, count: int) -> tuple[Any, ...]:
    return tuple(array.reshape(count).tolist())


def _extremes(array: Array) -> tuple[int, int]:
    return int(array.min()), int(array.max())


def _array(items: Sequence[Any], dtype: DType) -> Array:
    return np.array(items).astype(dtype.numpy)


def _of_terms(terms: list[Any], dtype: DType) -> Array:
    array: Any = replayed(_array, tuple(terms), dtype)
    if type(array) is Symbol and dtype in (DType.int64, DType.int32):
        lowest, highest = dtype.limits
        array.terms = terms if all(lowest <= term <= highest for term in terms) else None
    return array  # type: ignore[no-any-return]


def _terms(tensor: Tensor) -> list[Any]:
    data: Any = tensor.storage.data
    if any(map(is_symbol, (tensor.size, tensor.offset, *tensor.strides))) or tensor.size > _MOST_TERMS:
        raise _NoTermsError
    if tensor.storage is POSITIONS or (type(data) is Symbol and data.terms is None):
        raise _NoTermsError
    if type(data) is not Symbol:
        return list(tensor.numpy().reshape(-1).tolist())
    assert data.terms is not None
    return [data.terms[at] for at in tensor.over(np.arange(len(data.terms))).flat]


def _followed(step: Elementwise) -> bool:
    """Whether it is integer arithmetic on terms, which is then done."""
    out = step.out
    varies = any(is_symbol(x.storage.data) for x in step.reads) or any(map(is_symbol, step.program[1]))
    if not varies or is_symbol(out.size) or not out.is_whole:
        return False
    if any(x.dtype not in _SIZE_TYPES for x in (out, *step.reads)):
        return False
    try:
        out.storage.data = _of_terms(_computed(step.expression, out.size), out.dtype)
    except _NoTermsError:
        return False
    return True


def _computed(part: Expression, count: int) -> list[Any]:
    if isinstance(part, Tensor):
        return _terms(part)
    if not isinstance(part, Apply):
        if not isinstance(part, int):
            raise _NoTermsError
        return [part] * count
    if part.operation not in _ON_TERMS:
        raise _NoTermsError
    return list(map(_ON_TERMS[part.operation], *[_computed(each, count) for each in part.arguments]))
