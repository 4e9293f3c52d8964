"""What a graph takes while nothing is sliced, and a rough model of a GPU's time for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arenascope.ir.step import Step

# Only their proportions matter. They are about those of a large card on PCIe 4.
BUS_BYTES_A_SECOND = 32e9
DEVICE_BYTES_A_SECOND = 1.5e12
LAUNCH_SECONDS = 5e-6
_PRODUCTS_A_SECOND = 15e12
_RESULTS_THAT_FILL_A_DEVICE = 300_000


class Stay(NamedTuple):
    """A storage in the arena, from step `first` to step `last`."""

    nbytes: int
    first: int
    last: int


class Effort(NamedTuple):
    """Slices share out the `seconds`. Each pays the `overhead`, and fetches the weights that are streamed."""

    seconds: float
    overhead: float
    weight_bytes: float

    @classmethod
    def of(cls, step: Step) -> "Effort":
        views = [x.unbroadcast() for x in (*step.reads, *step.writes) if x is not step.table]
        each = step.products / _PRODUCTS_A_SECOND
        moving = sum(x.nbytes for x in views) / DEVICE_BYTES_A_SECOND
        return cls(
            max(step.writes[0].size * each, moving),
            LAUNCH_SECONDS + _RESULTS_THAT_FILL_A_DEVICE * each,
            sum(x.nbytes for x in views if x.storage.weight is not None),
        )


@dataclass(frozen=True)
class Load:
    """Steps are in the order of the ground's nodes: those of node `at` begin with `starts[at]`."""

    starts: Sequence[int]
    born: Sequence[Sequence[Stay]]  # by node
    live: NDArray[np.float64]  # bytes, by step
    efforts: Sequence[Effort]  # by node
