"""One shape, run under a memory limit through the worker's requests, and what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from arenascope import CancelledError
from arenascope_app.analysis.estimators import ESTIMATORS
from arenascope_app.analysis.needs import Need, Origin
from arenascope_app.monitor.events import Event, Failed, Recorded
from arenascope_app.monitor.failures import Failure
from arenascope_app.monitor.requests import Run, WorkerRequest
from arenascope_app.monitor.runtime import Values
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.target import Target
from arenascope_app.ort.settings import CUDA

_SETTLING_RUNS = 3

CarryOut = Callable[[WorkerRequest], Sequence[Event]]
"""Has a worker do one request, waits for it, and returns its events."""


@dataclass(frozen=True)
class Trial:
    """It has either a `need` and the `snapshot` after its last run, or a `failure`."""

    dimensions: Mapping[str, int]
    limit: int
    need: Need | None = None
    snapshot: Snapshot | None = None
    failure: Failure | None = None
    ms: float | None = None  # the median of the runs after the first

    @property
    def is_on_card(self) -> bool:
        """Whether it is known to have run in memory that is not the host's."""
        row = self.snapshot
        return row is not None and (row.adapter_kind == "discrete" or row.provider == CUDA)

    @property
    def ran_out(self) -> bool:
        return self.failure is not None and self.failure.kind == "memory"


@dataclass(frozen=True)
class Bench:
    """Where trials run: a worker that has the model open."""

    carry_out: CarryOut
    target: Target
    values: Values
    is_guest: bool = False  # the worker's own session is on another runtime

    def run(self, dimensions: Mapping[str, int], limit: int, seed: int = 0, timed_runs: int = 0) -> Trial:
        remembers = ESTIMATORS[self.target.runtime].remembers
        request = Run(
            dimensions,
            values=self.values,
            repeats=max(_SETTLING_RUNS if remembers else 1, 1 + timed_runs),
            memory_limit=limit,
            target=self.target if self.is_guest else None,
            seed=seed,
            fresh_session=remembers,
            is_trial=True,
        )
        events = self.carry_out(request)
        if failures := [event.failure for event in events if isinstance(event, Failed)]:
            return Trial(dimensions, limit, failure=failures[0])
        runs = [event for event in events if isinstance(event, Recorded) and event.snapshot.event == "run"]
        if len(runs) < request.total:
            raise CancelledError("The run was cancelled.")
        need = max((self._need(dimensions, run) for run in runs), key=lambda need: need.total_bytes)
        times = [run.snapshot.wall_ms or 0 for run in runs[1:]]
        return Trial(dimensions, limit, need, runs[-1].snapshot, ms=median(times) if times else None)

    def _need(self, dimensions: Mapping[str, int], run: Recorded) -> Need:
        row = run.snapshot
        origin = Origin(self.target, "measured", row.runtime_version)
        if run.plan is not None:  # that of this very run: the arena may still be as large as an earlier one's
            return Need.of(run.plan, origin)
        if row.arena_bytes is None:
            whole = row.driver_usage_bytes or row.host_bytes or 0
            return Need(origin, dimensions, 0, whole, whole, is_whole_process=True)
        required = row.required_bytes or row.peak_in_use_bytes or 0
        return Need(
            origin, dimensions, row.constant_bytes or 0, required, row.arena_bytes, row.fixed_bytes or 0
        )
