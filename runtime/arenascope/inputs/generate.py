"""Makes valid inputs at given sizes."""

import math
import operator
import zlib
from collections.abc import Iterator, Mapping

import numpy as np
import psutil

from arenascope.cancellation import checked
from arenascope.errors import InputError, OutOfMemoryError
from arenascope.inputs.binding import Binding
from arenascope.inputs.contents import choose, position_overflow
from arenascope.inputs.feeds import GivenValues
from arenascope.inputs.signature import sizes_text
from arenascope.inputs.sized import Contents, Exact, Normal, SizedInput, Uniform, filled
from arenascope.inputs.uses import GraphIndex
from arenascope.ir.dtype import Array, DType
from arenascope.ir.tensor import Bounds
from arenascope.units import MIB, format_bytes

_CHUNK_ELEMENTS = 1 << 20
_PLANNED_ELEMENTS = 1 << 16  # planning a huge shape must allocate nothing huge
_UNCHECKED_BYTES = 64 * MIB


class InputMaker:
    """The inputs of one run: the caller's values, and generated ones for the rest."""

    def __init__(self, index: GraphIndex, binding: Binding, given: GivenValues) -> None:
        self._binding = binding
        self._given = given
        self._inputs = {
            name: SizedInput(each, binding, index) for name, each in checked(binding.signature.inputs.items())
        }

    def make_all(self, seed: int) -> dict[str, Array]:
        try:
            seed = operator.index(seed) % 2**64
        except TypeError:
            raise InputError(f"The seed must be a whole number, not {seed!r}.") from None
        generated = [sized for name, sized in checked(self._inputs.items()) if name not in self._given.arrays]
        nbytes = sum(sized.size * sized.input.dtype.numpy.itemsize for sized in generated)
        if nbytes > _UNCHECKED_BYTES and nbytes > psutil.virtual_memory().available:
            raise self._host_shortage(nbytes)
        try:
            return {name: self.make(name, seed) for name in checked(self._inputs)}
        except MemoryError:
            raise self._host_shortage(nbytes) from None

    def make(self, name: str, seed: int = 0) -> Array:
        if name in self._given.arrays:
            return self._given.arrays[name]
        sized = self._inputs[name]
        if math.prod(filter(None, sized.shape)) >= 1 << 59:  # numpy refuses this even of an empty array
            raise InputError(f"Input {name} would be larger than any array can be.")
        array = np.empty(sized.shape, sized.input.dtype.numpy)
        if name in self._given.fills:
            array[...] = self._given.fills[name]
        elif array.size:
            # Each input has its own stream, so that setting one leaves the others as they were.
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            _fill(array, sized.input.dtype, choose(sized), rng)
        return array

    def is_settled(self, name: str) -> bool:
        """Whether the input's contents are the same for every seed, and small enough to make for a plan."""
        if name in self._given.arrays:
            return True
        sized = self._inputs.get(name)
        if sized is None or sized.size > _PLANNED_ELEMENTS:
            return False
        return name in self._given.fills or not sized.size or isinstance(choose(sized), Exact)

    def settled_values(self) -> Mapping[str, Array]:
        """The contents that a plan may rely on, each made only if it is asked for."""
        return _SettledValues(self, tuple(self._inputs))

    def bounds(self) -> dict[str, Bounds]:
        """Those of the integers and bools that are not given as arrays, where their rule states them."""
        found = {}
        for name, sized in checked(self._inputs.items()):
            if sized.input.dtype.is_float or not sized.size or name in self._given.arrays:
                continue
            contents = filled(self._given.fills[name].item()) if name in self._given.fills else choose(sized)
            if isinstance(contents, Exact) and contents.bounds:
                found[name] = contents.bounds
            elif isinstance(contents, Uniform) and contents.whole:
                found[name] = int(contents.low), int(contents.high) - 1
        return found

    def require_positions_in_tables(self) -> None:
        for name, sized in checked(self._inputs.items()):
            if name not in self._given and (overflow := position_overflow(sized)):
                raise InputError(overflow)

    def _host_shortage(self, nbytes: int) -> OutOfMemoryError:
        available = psutil.virtual_memory().available
        sizes = sizes_text(self._binding.dimensions)
        return OutOfMemoryError(
            f"Out of host memory: the inputs{f' for {sizes}' if sizes else ''} take {format_bytes(nbytes)}, "
            f"and this computer has {format_bytes(available)} free. Choose smaller sizes.",
            shortage="host",
            needed_bytes=nbytes,
            limit_bytes=available,
        )


class _SettledValues(Mapping[str, Array]):
    def __init__(self, maker: InputMaker, names: tuple[str, ...]) -> None:
        self._maker = maker
        self._names = names

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._maker.is_settled(name)

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(name)
        return self._maker.make(name)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._names)  # without looking at every input, as `__len__` must


def _fill(array: Array, dtype: DType, contents: Contents, rng: np.random.Generator) -> None:
    if isinstance(contents, Exact):
        values = np.asarray(contents.make())
        array[...] = np.clip(values.astype(np.float64), *_held_range(dtype))
        return
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK_ELEMENTS):
        chunk = flat[start : start + _CHUNK_ELEMENTS]
        chunk[...] = _random(chunk.size, dtype, contents, rng)


def _random(count: int, dtype: DType, contents: Uniform | Normal, rng: np.random.Generator) -> Array:
    if isinstance(contents, Normal):
        return rng.standard_normal(count, np.float32)
    if dtype.is_float and not contents.whole:
        return contents.low + (contents.high - contents.low) * rng.random(count, np.float32)
    lowest, highest = _held_range(dtype)
    low = int(min(max(math.ceil(contents.low), lowest), highest))
    high = int(min(max(math.ceil(contents.high) - 1, low), highest))
    return rng.integers(low, high, count, endpoint=True)


def _held_range(dtype: DType) -> tuple[float, float]:
    """The type's range, kept to what float64 holds exactly."""
    low, high = dtype.limits
    return max(low, -(2**53)), min(high, 2**53)
