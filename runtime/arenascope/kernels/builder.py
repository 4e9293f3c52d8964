"""The builder that operators are written against. It collects steps, or evaluates small ones at once."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from arenascope.cancellation import check_cancelled, checked
from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import BY_NUMPY, HALVES, Array, DType
from arenascope.ir.step import Step
from arenascope.ir.symbolic import current_trace
from arenascope.ir.tensor import (
    Bounds,
    Kind,
    Shape,
    Storage,
    Tensor,
    TensorList,
    broadcast_shapes,
    dense_strides,
)
from arenascope.kernels import on_host
from arenascope.kernels.bounds import FOLLOWED, is_uniform, result_bounds
from arenascope.kernels.checks import require_type
from arenascope.kernels.elementwise import POSITIONS, Apply, Elementwise, Expression, Number, Reinterpretation
from arenascope.kernels.operations import OPERATIONS, ROUNDINGS, Domain, domain_of

HOST_ELEMENTS = 4096
"""A result of shapes and constants alone is evaluated with numpy up to this size, and dispatched above it."""

Operand = Tensor | Number


class NeedsDeviceError(Exception):
    """A value that depends on data was asked for where nothing can run."""


class UnrepeatableError(Exception):
    """Steps that were made to be played many times would have to differ from one time to the next."""


def no_read_back(tensor: Tensor) -> Array:
    raise NeedsDeviceError


class Builder:
    """`read_back` gives the value of a tensor that depends on data, ending a segment if need be."""

    def __init__(self, read_back: Callable[[Tensor], Array], host_elements: float = HOST_ELEMENTS) -> None:
        self.steps: list[Step] = []
        self.host_steps: list[str] = []
        self.nodes: tuple[str, ...] = ()  # the node being lowered, and the name for what it makes
        self.label = ""
        self.read_sizing: Callable[[Sequence[Tensor]], list[Array | None]] | None = None
        self._read_back = read_back
        self._host_elements = host_elements
        self._on_device: set[Storage] = set()  # touched by a step that is dispatched
        self._draws = itertools.count()
        self._made: list[Tensor] = []
        self._kept: list[Iterable[Tensor]] = []
        self._aside = False
        self._filled: dict[Storage, Shape] = {}  # of a cache: the part at its start that holds data

    # Making tensors

    def constant(self, value: Any, dtype: DType | None = None) -> Tensor:
        """A value that follows from shapes and attributes. It is never a weight."""
        if dtype and current_trace() and (varying := on_host.flat_array(value, dtype)):
            return self._known(*varying, dtype)
        array = np.array(value, dtype.numpy if dtype else None, order="C")
        return self._known(array.reshape(-1), array.shape, dtype or BY_NUMPY[array.dtype])

    def _known(self, flat: Array, shape: Shape, dtype: DType) -> Tensor:
        storage = Storage(self.label, dtype, shape)
        storage.data = flat
        return Tensor(storage, shape)

    def full(self, shape: Shape, value: Number, dtype: DType) -> Tensor:
        """One value, broadcast: it takes memory only if a step needs it laid out."""
        return self.constant(value, dtype).expand(_checked(shape))

    def empty(self, shape: Shape, dtype: DType, kind: Kind = Kind.INTERMEDIATE) -> Tensor:
        """Room for a step to write. Every element must be written before anything reads the tensor."""
        tensor = Tensor(Storage(self.label, dtype, _checked(shape), kind), shape)
        self._made.append(tensor)
        return tensor

    def on_device(self, shape: Shape, dtype: DType) -> Tensor:
        """Like `empty`, but no part of it is computed on the host."""
        tensor = self.empty(shape, dtype)
        self._on_device.add(tensor.storage)
        return tensor

    def scratch(self, shape: Shape, dtype: DType) -> Tensor:
        return self.empty(shape, dtype, Kind.SCRATCH)

    def arange(self, count: int) -> Tensor:
        """0, 1, ... as int64."""
        out = self.empty((count,), DType.int64)
        out.storage.bounds = (0, count - 1)
        self.emit(Elementwise(out=out, expression=Tensor(POSITIONS, (count,)), domain=Domain.INT))
        return out

    def emit(self, step: Step) -> None:
        """Add a step, or carry it out with numpy now if its operands are known and its results small."""
        check_cancelled()
        writes, reads = step.writes, step.reads
        if not any(tensor.size for tensor in writes):
            return
        if (
            step.evaluable
            and all(tensor.storage.data is not None or not tensor.size for tensor in reads)
            and not on_host.is_better_dispatched(step)
            and all(self._may_live_on_host(tensor.storage) for tensor in writes)
        ):
            on_host.evaluate(step)
            return
        for tensor in writes:
            if tensor.storage.data is not None:
                self._move_to_device(tensor.storage)
        step.nodes = self.nodes
        self._on_device.update([tensor.storage for tensor in writes + reads])
        self.steps.append(step)

    def _may_live_on_host(self, storage: Storage) -> bool:
        if storage.kind is Kind.CACHE or storage in self._on_device:
            return False
        return prod(storage.shape) <= self._host_elements

    def _move_to_device(self, storage: Storage) -> None:
        """A dispatch is about to add to what the host began."""
        assert storage not in self._on_device, "a tensor must be complete before a step reads it"
        begun = self.constant(Tensor(storage, storage.shape).numpy(), storage.dtype)
        storage.data = None
        self._on_device.add(storage)
        self.assign(Tensor(storage, storage.shape), begun)

    # Reading values

    def value(self, tensor: Tensor) -> Array:
        """The elements, not to be changed. Free for constants and shapes; anything else costs a read-back."""
        if tensor.known or not tensor.size:
            return tensor.numpy()
        if tensor.storage.weight is not None:
            return tensor.over(np.ascontiguousarray(tensor.storage.weight.read()).reshape(-1))
        self._require_once()
        return self._read_back(tensor)

    def is_free(self, tensor: Tensor) -> bool:
        """Whether its value takes no read-back."""
        return tensor.known or not tensor.size or tensor.storage.weight is not None

    def sizing_values(self, *tensors: Tensor) -> list[Array | None]:
        """The values that decide a count. Where a plan for any data gives None, go on with the largest count.

        The operator must then declare its `growth`.
        """
        if self.read_sizing is None or all(map(self.is_free, tensors)):
            return [self.value(tensor) for tensor in tensors]
        self._require_once()
        return self.read_sizing(tensors)

    def ints(self, tensor: Tensor) -> list[int]:
        items = on_host.elements(tensor) if tensor.known else self.value(tensor).reshape(-1).tolist()
        return items if tensor.dtype.is_integer else [int(item) for item in items]

    def item(self, tensor: Tensor) -> Any:
        """The only element, as a Python number."""
        if tensor.size != 1:
            raise ShapeError(
                f"a single value is needed, not {list(tensor.shape)}", found=tensor.size, expected=1
            )
        return on_host.first_element(tensor) if tensor.known else self.value(tensor).item()

    def bounds(self, operand: Operand) -> Bounds | None:
        """Those of integers or bools, where they are known without running."""
        if not isinstance(operand, Tensor):
            return (operand, operand) if isinstance(operand, int) else None
        if operand.dtype.is_float or not operand.size:
            return None
        if operand.known:
            return on_host.extremes(operand)
        bounds = operand.storage.bounds
        if bounds and (is_uniform(bounds) or operand.unbroadcast().nbytes == operand.storage.nbytes):
            return bounds
        return None

    def note_bounds(self, out: Tensor, bounds: Bounds | None) -> None:
        """For a whole tensor that no later step changes. Values that would wrap around are not followed."""
        if bounds and not out.dtype.is_float and not out.known:
            lowest, highest = out.dtype.limits
            out.storage.bounds = bounds if lowest <= bounds[0] and bounds[1] <= highest else None

    def next_draw(self) -> int:
        """A number that differs for each random tensor of a plan."""
        self._require_once()
        return next(self._draws)

    def note_host_step(self) -> None:
        """Declare that this node computes on the host by design, so that plans and snapshots say so."""
        self._require_once()
        self.host_steps.append(self.nodes[0])

    # Elementwise arithmetic and copies

    def map(self, operation: str, *operands: Operand) -> Tensor:
        """Apply one of `OPERATIONS` with broadcasting. Tensors share one type, which numbers take on."""
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        typed = [o for o in operands[operation == "where" :] if isinstance(o, Tensor)]
        dtype = typed[0].dtype
        if any(tensor.dtype is not dtype for tensor in typed):
            raise ModelError(f"its operands mix {' and '.join(str(tensor.dtype) for tensor in typed)}")
        shape = broadcast_shapes(*[tensor.shape for tensor in tensors])
        # Where all operands repeat along an axis, so does the result.
        distinct = [o.unbroadcast() if isinstance(o, Tensor) else o for o in operands]
        computed = broadcast_shapes(*[o.shape for o in distinct if isinstance(o, Tensor)])
        out = self.empty(computed, DType.bool if OPERATIONS[operation].predicate else dtype)
        expression = Apply(operation, tuple([as_argument(operand, computed) for operand in distinct]))
        domain = domain_of(dtype)
        self.emit(Elementwise(out=out, expression=expression, domain=domain))
        if out.size and not out.known:
            if domain not in OPERATIONS[operation].domains:
                raise ModelError(f"{operation} is not supported for {dtype} tensors")
            if operation in FOLLOWED and not dtype.is_float:
                crossed = out.size == prod([o.size for o in distinct if isinstance(o, Tensor)])
                operand_bounds = [self.bounds(each) for each in distinct]
                self.note_bounds(out, result_bounds(operation, operand_bounds, crossed=crossed))
        return out.expand(shape)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        if x.dtype is dtype:
            return x
        if dtype is DType.bool:
            return self.map("ne", x, 0)
        source = x.unbroadcast()
        out = self.empty(source.shape, dtype)
        domains = (domain_of(x.dtype), domain_of(dtype))
        domain = (
            Domain.DOUBLE if Domain.DOUBLE in domains else Domain.FLOAT if Domain.FLOAT in domains else None
        )
        expression: Expression = source
        if dtype in HALVES and domain is Domain.FLOAT:
            expression = Apply(ROUNDINGS[dtype], (source,))  # stated, so that it survives fusion
        if x.dtype is DType.bool or domain is None:
            domain = domains[1]
        self.emit(Elementwise(out=out, expression=expression, domain=domain))
        self.note_bounds(out, None if out.known else self.bounds(source))
        return out.expand(x.shape)

    def reinterpret(self, x: Tensor, dtype: DType) -> Tensor:
        """The same bits as another type of the same width."""
        out = self.empty(x.shape, dtype)
        self.emit(Reinterpretation(out=out, expression=x, domain=Domain.INT))
        return out

    def assign(self, target: Tensor, source: Operand) -> None:
        """Write `source`, broadcast, into a view of a tensor that the caller has made with `empty`."""
        if isinstance(source, Tensor):
            require_type(target.dtype, source)
        expression = as_argument(source, target.shape)
        self.emit(Elementwise(out=target, expression=expression, domain=domain_of(target.dtype)))

    def copy(self, x: Tensor) -> Tensor:
        """A contiguous tensor of the caller's own, which it may go on to change."""
        out = self.empty(x.shape, x.dtype)
        self.assign(out, x)
        return out

    def contiguous(self, x: Tensor) -> Tensor:
        """`x` in order, starting on a whole byte."""
        if x.is_contiguous and x.offset * x.dtype.bits % 8 == 0:
            return x
        out = self.copy(x)
        self.note_bounds(out, None if out.known else self.bounds(x))
        return out

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """A view where strides allow one, else a copy."""
        shape = _checked(tuple(shape))
        if prod(shape) != x.size:
            raise ShapeError(
                f"{list(x.shape)} cannot be reshaped to {list(shape)}", found=x.size, expected=prod(shape)
            )
        if (viewed := x.view(shape)) is not None:
            return viewed
        laid_out = self.contiguous(x)
        return Tensor(laid_out.storage, shape, None, laid_out.offset)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        # As in ONNX Runtime, an empty part need not match the others.
        filled = [part for part in parts if part.size] or list(parts)
        first = filled[0]
        if len(filled) == 1:
            return first
        axis %= first.rank
        for part in checked(filled):
            pairs = enumerate(zip(part.shape, first.shape, strict=False))
            clash = next((sizes for index, sizes in pairs if index != axis and sizes[0] != sizes[1]), None)
            if clash or part.rank != first.rank:
                message = f"{list(first.shape)} and {list(part.shape)} cannot be joined along axis {axis}"
                raise ShapeError(message, found=clash and clash[0], expected=clash and clash[1])
        shape = (*first.shape[:axis], sum([part.shape[axis] for part in filled]), *first.shape[axis + 1 :])
        if all(p.known and p.dtype is first.dtype for p in filled) and prod(shape) <= self._host_elements:
            return self._known(on_host.joined(filled, axis), shape, first.dtype)
        grown = self.grown_cache(first, shape)
        out = grown or self.on_device(shape, first.dtype)
        start = first.shape[axis] if grown else 0
        for part in filled[1:] if grown else filled:
            self.assign(out.narrow(axis, start, part.shape[axis]), part)
            start += part.shape[axis]
        return out

    # Caches

    def cached(self, storage: Storage, shape: Shape) -> Tensor:
        """The start of a cache, which now holds data."""
        self._filled[storage] = shape
        return Tensor(storage, shape, dense_strides(storage.shape))

    def is_cached(self, x: Tensor) -> bool:
        """Whether it is all that a cache holds."""
        if x.storage.kind is not Kind.CACHE or x.shape != self._filled.get(x.storage):
            return False
        return x.same_elements(self.cached(x.storage, x.shape))

    def grown_cache(self, x: Tensor, shape: Shape) -> Tensor | None:
        """`x` with further positions for the caller to write, if it is a cache that has room for them."""
        if self._aside or not self.is_cached(x):
            return None
        has_room = all(size <= room for size, room in zip(shape, x.storage.shape, strict=True))
        return self.cached(x.storage, shape) if has_room else None

    # Steps to be repeated

    @contextmanager
    def aside(self) -> Iterator[list[Step]]:
        """Collects steps apart from the plan. Whatever cannot be repeated raises `UnrepeatableError`."""
        before = self.steps, self._aside, self.nodes, self.label
        self.steps, self._aside = [], True
        try:
            yield self.steps
        finally:
            self.steps, self._aside, self.nodes, self.label = before

    def _require_once(self) -> None:
        if self._aside:
            raise UnrepeatableError

    # What must survive a read-back

    def begin(self, nodes: tuple[str, ...], label: str) -> None:
        """Start on a node. What the one before it made and did not hand on is no longer needed."""
        self.nodes, self.label, self._made = nodes, label, []

    @contextmanager
    def keeping(self, tensors: Iterable[Tensor]) -> Iterator[None]:
        """Whatever the collection holds at the time of a read-back stays in the arena."""
        self._kept.append(tensors)
        try:
            yield
        finally:
            self._kept.pop()

    def needed(self) -> set[Storage]:
        held = [tensor for tensors in (*self._kept, self._made) for tensor in checked(tensors)]
        held += [item for tensor in held if isinstance(tensor, TensorList) for item in tensor.items]
        return {tensor.storage for tensor in checked(held)}


def _checked(shape: Shape) -> Shape:
    if shape and min(shape) < 0:
        raise ShapeError(f"the result would have the negative size {list(shape)}")
    return shape


def as_argument(operand: Operand, shape: Shape) -> Expression:
    """A single known value becomes an immediate, and takes no memory."""
    if not isinstance(operand, Tensor):
        return operand
    expanded = operand.expand(shape)
    if operand.known and operand.size and (not any(operand.strides) or operand.size == 1):
        number: Number = on_host.first_element(operand)
        return number
    return expanded
