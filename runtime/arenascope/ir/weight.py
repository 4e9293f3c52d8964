"""Constants of a model, whose contents are read only on demand."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from arenascope.ir.dtype import BY_NUMPY, Array, DType, device_bytes


class Weight(ABC):
    """A constant tensor. Two names that share one `Weight` object are uploaded once."""

    def __init__(self, name: str, dtype: DType, shape: tuple[int, ...]) -> None:
        self.name = name
        self.dtype = dtype
        self.shape = shape
        self.size = math.prod(shape)
        self.nbytes = dtype.nbytes(self.size)
        self.read_cost = self.size  # the largest array, in elements, that `read` handles

    @abstractmethod
    def read(self) -> Array:
        """The whole contents, which the caller must not change. Raises `ModelError` if they are gone."""

    def chunks(self, max_bytes: int) -> Iterator[NDArray[np.uint8]]:
        """The device bytes in order, at most `max_bytes` at a time."""
        raw = device_bytes(self.read(), self.dtype)
        for start in range(0, raw.size, max_bytes):
            yield raw[start : start + max_bytes]

    def problem(self) -> str | None:
        """Why the contents cannot be read (a missing data file, say), found without reading them."""
        return None


class ArrayWeight(Weight):
    """A constant that is held in memory."""

    def __init__(self, name: str, array: Array, dtype: DType | None = None) -> None:
        super().__init__(name, dtype or BY_NUMPY[array.dtype], array.shape)
        self._array = array

    def read(self) -> Array:
        return self._array


class DerivedWeight(Weight):
    """A constant that is computed from others each time it is read, so that planning never pays for it."""

    def __init__(
        self,
        name: str,
        dtype: DType,
        shape: tuple[int, ...],
        sources: tuple[Weight, ...],
        compute: Callable[[], Array],
    ) -> None:
        super().__init__(name, dtype, shape)
        self.read_cost = max([self.size, *(source.read_cost for source in sources)])
        self._sources = sources
        self._compute = compute

    def read(self) -> Array:
        return self._compute()

    def problem(self) -> str | None:
        return next(filter(None, (source.problem() for source in self._sources)), None)
