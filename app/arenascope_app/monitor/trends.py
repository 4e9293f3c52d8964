"""Whether a figure keeps rising: one test for exact counters, and one for noisy readings."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

MIN_SAMPLES = 8
_PARTS = 4
# The history itself takes about 190 bytes a run in the same process, and the window a little more.
_LEAST_BYTES_PER_RUN = 1024


@dataclass
class Rises:
    """The new highs of an exact counter that nothing explains. Positions are rows of the history."""

    count: int = 0
    steps: int = 0  # one jump shows once in every shape of a cycle, and is one step
    first_row: int = 0
    last_row: int = 0
    last_step_row: int = 0
    gain: float = 0
    gain_from_row: int = 0
    swing: float = 0  # of a counter that also falls: a gain within this may be only its ups and downs

    def add(self, row: int, compared_row: int, amount: float) -> None:
        """Record that the counter at `row` is `amount` above what it was at `compared_row`."""
        if not self.count:
            self.first_row, self.gain_from_row = row, compared_row
        if not self.count or compared_row >= self.last_step_row:
            self.steps += 1
            self.last_step_row = row
            self.gain += amount
        self.count += 1
        self.last_row = row

    @property
    def per_run(self) -> float:
        return self.gain / (self.last_step_row - self.gain_from_row)

    def course(self, last_row: int) -> Literal["rising", "unclear", "over"]:
        """Where things stand at `last_row`, judged by the pace of the rises so far."""
        if not self.count:
            return "over"
        span, quiet = self.last_row - self.first_row, last_row - self.last_row
        pace = (self.last_step_row - self.first_row) / max(self.steps - 1, 1)
        dense = self.count >= 3 and self.steps >= 2 and 2 * self.count > span
        if (dense or self.steps >= 4) and quiet <= 2 * pace and self.gain > self.swing:
            return "rising"
        return "over" if quiet >= max(2, 3 * pace, span / 2) else "unclear"


@dataclass(frozen=True)
class Drift:
    """How the floor of a noisy reading moved between two rows."""

    first_row: int
    last_row: int
    gain: float
    per_run: float
    rising: bool


def drift(rows: NDArray[np.intp], readings: NDArray[np.float64], least_gain: int) -> Drift | None:
    """The course of readings taken at one shape, or None if there are too few.

    Noise and garbage push a reading up but seldom down, so each quarter counts by its lowest. A warm-up or a
    cache that fills flattens out and a single allocation is one jump, so every quarter has to add its share.
    """
    if len(rows) < MIN_SAMPLES:
        return None
    warm = slice(len(rows) // 4, None)
    row_parts, parts = np.array_split(rows[warm], _PARTS), np.array_split(readings[warm], _PARTS)
    steps = np.diff([part.min() for part in parts])
    gain = float(steps.sum())
    per_run = gain / int(row_parts[-1][0] - row_parts[0][0])
    rising = gain >= least_gain and per_run >= _LEAST_BYTES_PER_RUN and steps.min() >= gain / 8
    return Drift(int(row_parts[0][0]), int(rows[-1]), gain, per_run, bool(rising))
