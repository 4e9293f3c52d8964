"""One run, from feeds to outputs: get its schedule, make room, and run it segment by segment."""

import time
from collections.abc import Hashable, Mapping

import numpy as np

from arenascope.errors import InputError
from arenascope.execution.admission import Admission, MemoryClaim
from arenascope.execution.engine import Engine, RunState
from arenascope.execution.residence import Residence
from arenascope.inputs.binding import Binding
from arenascope.inputs.feeds import GivenValues, check_feeds
from arenascope.inputs.resolver import Case
from arenascope.ir.dtype import Array
from arenascope.ir.segment import Segment
from arenascope.plan import Plan
from arenascope.planning import Run, Schedule, Target
from arenascope.planning.cache import RecentSchedules
from arenascope.sizing.sizer import Sizer

_BINDINGS_KEPT = 256


class Executor:
    def __init__(self, sizer: Sizer, engine: Engine, admission: Admission) -> None:
        self._sizer = sizer
        self._signature = sizer.resolver.signature
        self._engine = engine
        self._admission = admission
        self.residence = Residence(sizer.target)
        self._recent = RecentSchedules()  # those that the engine keeps commands for
        self._plans: dict[Schedule, Plan] = {}
        self._bindings: dict[Hashable, Binding] = {}
        # Feeds of a known shape and type need no second check, unless their values have a range to keep.
        self._checks_values = any(each.dtype.bits < 8 for each in self._signature.inputs.values())

    def run(
        self, feeds: Mapping[str, Array], memory_limit: int | None, state: RunState
    ) -> tuple[list[Array], Plan]:
        binding, feeds = self._checked(feeds)
        claim = MemoryClaim(binding.dimensions, {}, memory_limit)
        target = self.residence.target(self._admission.budget(memory_limit), binding.shapes)
        schedule = self._run_up_to_last_segment(binding, feeds, target, claim, state)
        for evicted in self._recent.use(schedule):
            self._engine.forget(evicted.segments)
            del self._plans[evicted]
        if schedule not in self._plans:
            self._plans[schedule] = schedule.to_plan(binding.dimensions)
        results = self._execute(
            schedule.segments[-1], feeds, claim._replace(values=schedule.values_read), state
        )
        self.residence.note(schedule, target)
        self._admission.last_run = self._plans[schedule]
        return results, self._plans[schedule]

    def _checked(self, feeds: Mapping[str, Array]) -> tuple[Binding, Mapping[str, Array]]:
        plain = type(feeds) is dict and all(type(array) is np.ndarray for array in feeds.values())
        if self._checks_values or not plain:
            return check_feeds(self._signature, feeds)
        key = tuple([(name, array.shape, array.dtype) for name, array in feeds.items()])
        if key not in self._bindings:
            if len(self._bindings) >= _BINDINGS_KEPT:
                self._bindings.clear()
            self._bindings[key] = check_feeds(self._signature, feeds)[0]
        return self._bindings[key], feeds

    def _run_up_to_last_segment(
        self,
        binding: Binding,
        feeds: Mapping[str, Array],
        target: Target,
        claim: MemoryClaim,
        state: RunState,
    ) -> Schedule:
        executed: list[Segment] = []
        planning_seconds, resumed = 0.0, time.perf_counter()

        def execute(segment: Segment) -> Array:
            nonlocal planning_seconds, resumed
            planning_seconds += time.perf_counter() - resumed
            executed.append(segment)
            answer = self._execute(segment, feeds, claim, state)[0]
            resumed = time.perf_counter()
            return answer

        try:
            schedule = self._sizer.planner.plan(Run(binding.shapes, feeds), target, execute)
        except BaseException as error:
            self._engine.recover()
            self._engine.forget(executed)
            # Once data has had its say, the dimensions are not to blame.
            if isinstance(error, InputError) and not executed:
                raise self._sizer.explain(error, Case(binding, GivenValues(self._signature, feeds))) from None
            raise
        if schedule not in self._plans:
            state.plan_ms += (planning_seconds + time.perf_counter() - resumed) * 1000
        return schedule

    def _execute(
        self, segment: Segment, feeds: Mapping[str, Array], claim: MemoryClaim, state: RunState
    ) -> list[Array]:
        engine = self._engine
        moves = segment.streamed != engine.weights.streamed
        grows = (
            segment.required_bytes > engine.arena.capacity
            or segment.waiting_bytes > engine.host_arena.capacity
        )
        host_bytes = sum([result.nbytes for result in segment.results])
        host_bytes += self._admission.host_growth(segment, moves=moves)
        if grows:
            host_bytes += sum(storage.nbytes for storage in segment.carried)
        self._admission.admit((segment,), claim)
        self._admission.admit_host(host_bytes, segment.required_bytes, "its results", claim)
        if moves:
            engine.move_weights(segment)
            grows |= not segment.carried
        if not segment.carried and claim.memory_limit is not None and engine.held_bytes > claim.memory_limit:
            engine.grow(segment)  # the limit was lowered
        elif grows:
            engine.grow(segment, at_least=engine.arena.capacity)
        return engine.run(segment, feeds, state)
