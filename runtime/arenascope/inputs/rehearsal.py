"""Takes a trial plan past the read-backs whose answers follow from generated inputs, as a mask's sum."""

import numpy as np

from arenascope.ir.dtype import Array
from arenascope.ir.segment import Segment
from arenascope.kernels.bounds import is_uniform
from arenascope.kernels.builder import HOST_ELEMENTS


class UnforeseeableError(Exception):
    """The trial has gone as far as it can, and met no refusal."""


def foreseen_result(segment: Segment) -> Array:
    (result,) = segment.results
    bounds = result.storage.bounds
    if not (bounds and is_uniform(bounds)) or result.size > HOST_ELEMENTS:
        raise UnforeseeableError
    return np.full(result.shape, bounds[0], result.dtype.numpy)


def supposed_result(count: int, segment: Segment) -> Array:
    """Goes on past a count that depends on the data too, by supposing that it is `count`."""
    (result,) = segment.results
    try:
        return foreseen_result(segment)
    except UnforeseeableError:
        if result.size != 1 or not result.dtype.is_integer:
            raise
    return np.full(result.shape, count, result.dtype.numpy)
