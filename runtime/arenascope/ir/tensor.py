"""Tensors while a plan is built: strided views of storages that have no address yet."""

import math
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache

import numpy as np

from arenascope.errors import ShapeError
from arenascope.ir.dtype import Array, DType
from arenascope.ir.symbolic import current_trace, plain
from arenascope.ir.weight import Weight

Shape = tuple[int, ...]
Bounds = tuple[int, int]  # the lowest and the highest element


class Kind(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    INTERMEDIATE = "intermediate"
    SCRATCH = "scratch"
    WEIGHT = "weight"
    CACHE = "cache"  # it outlasts the run, in a place of its own


class Storage:
    """A run of bytes: in the arena, among the weights, or so far only on the host.

    `data` holds the elements, flat, where they follow from shapes and constants alone. If a dispatch reads
    such a storage and it is no weight, the plan copies it into the arena first. `bounds` is known of some
    integers that have no `data`, and serves only to refuse an index before a run. One that is `on_host` lies
    in a second arena, in the host's memory, which steps reach across the bus.
    """

    __slots__ = ("bounds", "data", "dtype", "kind", "name", "nbytes", "on_host", "shape", "weight")

    def __init__(self, name: str, dtype: DType, shape: Shape, kind: Kind = Kind.INTERMEDIATE) -> None:
        self.name = name
        self.dtype = dtype
        self.shape = shape
        self.kind = kind
        self.nbytes = dtype.nbytes(math.prod(shape))
        self.data: Array | None = None
        self.weight: Weight | None = None
        self.bounds: Bounds | None = None
        self.on_host = False

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name} {self.dtype}{list(self.shape)}>"


def dense_strides(shape: Shape) -> Shape:
    """A lookup would pin a trace to the sizes."""
    return _dense_strides.__wrapped__(shape) if current_trace() else _dense_strides(shape)


@lru_cache(maxsize=1024)
def _dense_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


class Tensor:
    """An immutable view of a storage. Strides and offset count elements; a stride of 0 broadcasts."""

    __slots__ = ("_dense", "dtype", "offset", "shape", "size", "storage", "strides")

    def __init__(self, storage: Storage, shape: Shape, strides: Shape | None = None, offset: int = 0) -> None:
        self.storage = storage
        self.dtype = storage.dtype
        self.shape = shape
        self.strides = dense_strides(shape) if strides is None else strides
        self._dense = strides is None
        self.offset = offset
        self.size = math.prod(shape)

    def __repr__(self) -> str:
        return f"<view {list(self.shape)} by {list(self.strides)} at {self.offset} of {self.storage}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.dtype.nbytes(self.size)

    @property
    def known(self) -> bool:
        """Whether the elements are at hand on the host."""
        return self.storage.data is not None

    @property
    def is_contiguous(self) -> bool:
        if self._dense:
            return True
        expected = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if size != 1 and stride != expected:
                return self.size == 0
            expected *= size
        return True

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its storage, in order."""
        return self.offset == 0 and self.nbytes == self.storage.nbytes and self.is_contiguous

    def same_elements(self, other: "Tensor") -> bool:
        """Whether both visit the same positions of their storages in the same order."""
        if self.offset != other.offset or self.size != other.size:
            return False
        if self.is_contiguous or other.is_contiguous:
            return self.is_contiguous and other.is_contiguous
        return coalesce(self.shape, [self.strides]) == coalesce(other.shape, [other.strides])

    def over(self, flat: Array) -> Array:
        """This view of `flat`, a host array that stands for the storage."""
        if self.size == 0:
            return np.empty(self.shape, flat.dtype)
        return strided(flat, self.shape, self.strides, self.offset)

    def numpy(self) -> Array:
        """The elements of a `known` or empty tensor."""
        if self.size == 0:
            return np.empty(self.shape, self.dtype.numpy)
        assert self.storage.data is not None
        return self.over(plain(self.storage.data))

    def permute(self, order: Sequence[int]) -> "Tensor":
        shape = tuple([self.shape[axis] for axis in order])
        return Tensor(self.storage, shape, tuple([self.strides[axis] for axis in order]), self.offset)

    def move_axis(self, source: int, destination: int) -> "Tensor":
        order = list(range(self.rank))
        order.insert(destination % self.rank, order.pop(source))
        return self.permute(order)

    def narrow(self, axis: int, start: int, count: int, step: int = 1) -> "Tensor":
        """`count` elements along `axis`. Only elementwise steps can read a view with a negative `step`."""
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis] if count else self.offset
        shape[axis] = count
        strides[axis] *= step if count > 1 else 1
        return Tensor(self.storage, tuple(shape), tuple(strides), offset)

    def select(self, axis: int, index: int) -> "Tensor":
        """The slice at `index`, without that axis."""
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + index * strides[axis]
        del shape[axis], strides[axis]
        return Tensor(self.storage, tuple(shape), tuple(strides), offset)

    def unsqueeze(self, axis: int) -> "Tensor":
        axis %= self.rank + 1
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        return Tensor(self.storage, shape, (*self.strides[:axis], 0, *self.strides[axis:]), self.offset)

    def expand(self, shape: Shape) -> "Tensor":
        """Broadcast to exactly `shape`."""
        if shape == self.shape:
            return self
        extra = len(shape) - len(self.shape)
        if extra < 0:
            raise ShapeError(f"{list(self.shape)} cannot be broadcast to {list(shape)}")
        strides = [0] * extra
        for size, stride, wanted in zip(self.shape, self.strides, shape[extra:], strict=True):
            if size != wanted and size != 1:
                message = f"{list(self.shape)} cannot be broadcast to {list(shape)}"
                raise ShapeError(message, found=wanted, expected=size)
            strides.append(stride if size != 1 else 0)
        return Tensor(self.storage, shape, tuple(strides), self.offset)

    def unbroadcast(self) -> "Tensor":
        """The view with every broadcast axis cut down to one element."""
        if 0 not in self.strides or not self.size:
            return self
        shape = tuple([size if stride else 1 for size, stride in zip(self.shape, self.strides, strict=True)])
        return self if shape == self.shape else Tensor(self.storage, shape, self.strides, self.offset)

    def view(self, shape: Shape) -> "Tensor | None":
        """The same elements in another `shape` of equal size, or None where that would take a copy."""
        if shape == self.shape:
            return self
        if self.is_contiguous:
            return Tensor(self.storage, shape, None, self.offset)
        sizes, (steps,) = coalesce(self.shape, [self.strides])
        runs = list(zip(sizes, steps, strict=True))
        strides = []
        left, stride = 1, 1
        for size in reversed(shape):
            if left == 1 and size != 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left //= size
            stride *= size
        return Tensor(self.storage, shape, tuple(reversed(strides)), self.offset)


class TensorList(Tensor):
    """An ONNX sequence. It travels between nodes as a tensor does, and has no elements of its own."""

    __slots__ = ("_shared", "count")

    def __init__(self, items: Sequence[Tensor]) -> None:
        super().__init__(Storage("sequence", DType.bool, (0,)), (0,))
        self.storage.data = np.empty(0, bool)
        self._shared = list(items)  # with the lists that are made by appending to this one
        self.count = len(items)

    @property
    def items(self) -> list[Tensor]:
        return self._shared[: self.count]

    def item(self, index: int) -> Tensor:
        return self._shared[index]

    def appended(self, item: Tensor) -> "TensorList":
        """Copies nothing the first time, so that a loop can fill a long sequence."""
        longer = TensorList(())
        longer._shared = self._shared if len(self._shared) == self.count else self.items
        longer._shared.append(item)
        longer.count = self.count + 1
        return longer


def strided(flat: Array, shape: Shape, strides: Shape, offset: int) -> Array:
    item = flat.itemsize
    return np.ndarray(shape, flat.dtype, flat, offset * item, [stride * item for stride in strides])


def coalesce(shape: Shape, strides: Sequence[Shape]) -> tuple[list[int], list[list[int]]]:
    """The fewest axes that walk several views of one `shape` together, and each view's strides along them."""
    sizes: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if sizes and all(done[-1] == view[axis] * size for done, view in zip(merged, strides, strict=True)):
            sizes[-1] *= size
            for done, view in zip(merged, strides, strict=True):
                done[-1] = view[axis]
        else:
            sizes.append(size)
            for done, view in zip(merged, strides, strict=True):
                done.append(view[axis])
    return sizes, merged


def broadcast_shapes(*shapes: Shape) -> Shape:
    """numpy's rule, for sizes of any magnitude."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape == result or not shape:
            continue
        merged = [1] * (len(shape) - len(result)) + list(result)
        for axis, size in enumerate(shape, len(merged) - len(shape)):
            if merged[axis] == 1:
                merged[axis] = size
            elif size not in (1, merged[axis]):
                message = f"{list(result)} and {list(shape)} cannot be broadcast together"
                raise ShapeError(message, found=merged[axis], expected=size)
        result = tuple(merged)
    return result
