"""What a session under `make_fit` plans for, so that mixed traffic does not move weights to and fro."""

from collections.abc import Mapping
from dataclasses import replace

from arenascope.ir.tensor import Shape
from arenascope.planning import Schedule, Target
from arenascope.units import MIB

PATIENCE = 32
"""Runs in a row that must leave room before weights return to the device. It doubles each time."""

_WORTH_RETURNING = 8  # the room must hold this share of the streamed weights


class Residence:
    """Weights that one run sent to the host stay there for the next, whatever its shapes."""

    def __init__(self, plain: Target) -> None:
        self._plain = plain
        self.reset()

    def reset(self, budget_bytes: int | None = None) -> None:
        self._target = replace(self._plain, budget_bytes=budget_bytes)
        self._cause: tuple[Mapping[str, Shape], Target] | None = None  # the run that sent the latest there
        self._roomy_runs = 0
        self._patience = PATIENCE

    def target(self, budget_bytes: int | None, shapes: Mapping[str, Shape]) -> Target:
        if budget_bytes != self._target.budget_bytes:
            self.reset(budget_bytes)
        # That run's own plan already streams just these, and need not be made again.
        return self._cause[1] if self._cause and self._cause[0] == shapes else self._target

    def note(self, schedule: Schedule, target: Target) -> None:
        """A run that has finished."""
        if target.budget_bytes is None:
            return
        streamed = schedule.segments[-1].streamed
        if streamed != self._target.streamed:
            self._target = replace(self._target, streamed=streamed)
            by_shapes_alone = len(schedule.segments) == 1 and not schedule.values_read
            self._cause = (schedule.input_shapes, target) if by_shapes_alone else None
        room = target.budget_bytes - schedule.total_bytes
        roomy = target.streamed and room >= max(MIB, schedule.streamed_bytes // _WORTH_RETURNING)
        self._roomy_runs = self._roomy_runs + 1 if roomy else 0
        if self._roomy_runs >= self._patience:
            patience = self._patience
            self.reset(target.budget_bytes)
            self._patience = 2 * patience
