"""A plan's tensors as arrays, so that questions about tens of thousands of them are answered at once."""

import numpy as np
from numpy.typing import NDArray

from arenascope import Plan

KINDS = ("cache", "input", "output", "intermediate", "scratch")

Indices = NDArray[np.intp]


class Occupancy:
    """Where and when each tensor lies in the arena. An index is a place in `tensors`, largest first."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tensors = sorted(plan.tensors, key=lambda tensor: -tensor.nbytes)
        self.step_count = len(plan.steps)
        self.peak_step = plan.peak_step
        # Floats, since a shape that no device could run may pass 2^63 bytes. They are only drawn.
        spans = [(t.first_step, t.last_step + 1, t.offset, t.offset + t.nbytes) for t in self.tensors]
        self.start, self.stop, self.low, self.high = np.array(spans, np.float64).reshape(-1, 4).T
        self.kind = np.array([KINDS.index(tensor.kind) for tensor in self.tensors], np.intp)
        changes = np.zeros((len(KINDS), self.step_count + 1))
        np.add.at(changes, (self.kind, self.start.astype(np.intp)), self.high - self.low)
        np.add.at(changes, (self.kind, self.stop.astype(np.intp)), self.low - self.high)
        self.live_by_kind = changes.cumsum(axis=1)[:, :-1]
        self._words = [
            f"{t.name} {t.producer} {t.last_reader} {t.dtype} {t.kind}".casefold() for t in self.tensors
        ]

    def alive_at(self, step: int) -> Indices:
        return np.flatnonzero((self.start <= step) & (step < self.stop))

    def find(self, step: float, offset: float, *, reach: tuple[float, float] = (0, 0)) -> int | None:
        """The tensor at this point, or else the largest within `reach` steps and bytes of it."""
        for steps, nbytes in ((0.0, 0.0), reach):
            during = (self.start - steps <= step) & (step < self.stop + steps)
            found = np.flatnonzero(during & (self.low - nbytes <= offset) & (offset < self.high + nbytes))
            if len(found):
                return int(found[0])
        return None

    def search(self, text: str) -> Indices:
        """The tensors whose name, producer, last reader, type and kind together hold every word of `text`."""
        found: range | list[int] = range(len(self.tensors))
        for word in text.casefold().split():
            found = [index for index in found if word in self._words[index]]
        return np.array(found, np.intp)
