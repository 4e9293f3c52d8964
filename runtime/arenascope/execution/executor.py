"""One run, from feeds to outputs: get its schedule, make room, and run it segment by segment."""

import time
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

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
from arenascope.planning import Planner, Run, Schedule, Target
from arenascope.planning.cache import RecentSchedules
from arenascope.planning.kept import Cache
from arenascope.sizing.sizer import Sizer

_BINDINGS_KEPT = 256


class States(NamedTuple):
    """The cache of a run. `begin` is called once a segment has been admitted."""

    layout: Cache = Cache()
    begin: Callable[[], None] | None = None


class Work(NamedTuple):
    """`binding` is for a refusal, where the sizes are the caller's own."""

    planner: Planner
    run: Run
    target: Target
    feeds: Mapping[str, Array]
    claim: MemoryClaim
    states: States
    binding: Binding | None = None


class Executor:
    def __init__(self, sizer: Sizer, engine: Engine, admission: Admission) -> None:
        self.sizer, self.admission = sizer, admission
        self._signature = sizer.resolver.signature
        self._engine = engine
        self.residence = Residence(sizer.target)
        self._recent = RecentSchedules()  # those that the engine keeps commands for
        self._plans: dict[Schedule, Plan] = {}
        self._bindings: dict[Hashable, Binding] = {}
        # Feeds of a known shape and type need no second check, unless their values have a range to keep.
        self._checks_values = any(each.dtype.bits < 8 for each in self._signature.inputs.values())

    def run(
        self,
        binding: Binding,
        feeds: Mapping[str, Array],
        memory_limit: int | None,
        state: RunState,
        states: States,
    ) -> tuple[list[Array], Plan, Schedule]:
        """Of `checked` feeds."""
        claim = MemoryClaim(binding.dimensions, {}, memory_limit)
        target = self.residence.target(self.admission.budget(memory_limit), binding.shapes)
        work = Work(self.sizer.planner, Run(binding.shapes, feeds), target, feeds, claim, states, binding)
        results, schedule = self.carry_out(work, state)
        self.residence.note(schedule, target)
        self.admission.last_run = self._plans[schedule]
        return results, self._plans[schedule], schedule

    def carry_out(self, work: Work, state: RunState) -> tuple[list[Array], Schedule]:
        schedule = self._run_up_to_last_segment(work, state)
        for evicted in self._recent.use(schedule):
            self._engine.forget(evicted.segments)
            del self._plans[evicted]
        if schedule not in self._plans:
            self._plans[schedule] = schedule.to_plan(work.claim.dimensions)
        work = work._replace(claim=work.claim._replace(values=schedule.values_read))
        return self._execute(schedule.segments[-1], work, state), schedule

    def checked(self, feeds: Mapping[str, Array]) -> tuple[Binding, Mapping[str, Array]]:
        plain = type(feeds) is dict and all(type(array) is np.ndarray for array in feeds.values())
        if self._checks_values or not plain:
            return check_feeds(self._signature, feeds)
        key = tuple([(name, array.shape, array.dtype) for name, array in feeds.items()])
        if key not in self._bindings:
            if len(self._bindings) >= _BINDINGS_KEPT:
                self._bindings.clear()
            self._bindings[key] = check_feeds(self._signature, feeds)[0]
        return self._bindings[key], feeds

    def _run_up_to_last_segment(self, work: Work, state: RunState) -> Schedule:
        executed: list[Segment] = []
        planning_seconds, resumed = 0.0, time.perf_counter()

        def execute(segment: Segment) -> Array:
            nonlocal planning_seconds, resumed
            planning_seconds += time.perf_counter() - resumed
            executed.append(segment)
            answer = self._execute(segment, work, state)[0]
            resumed = time.perf_counter()
            return answer

        try:
            schedule = work.planner.plan(work.run, work.target, execute)
        except BaseException as error:
            self._engine.recover()
            self._engine.forget(executed)
            # Once data has had its say, the dimensions are not to blame.
            if isinstance(error, InputError) and not executed and work.binding:
                case = Case(work.binding, GivenValues(self._signature, work.feeds))
                raise self.sizer.explain(error, case) from None
            raise
        if schedule not in self._plans:
            state.plan_ms += (planning_seconds + time.perf_counter() - resumed) * 1000
        return schedule

    def _execute(self, segment: Segment, work: Work, state: RunState) -> list[Array]:
        engine, claim, states = self._engine, work.claim, work.states
        moves = segment.streamed != engine.weights.streamed
        grows = (
            segment.required_bytes > engine.arena.capacity
            or segment.waiting_bytes > engine.host_arena.capacity
        )
        host_bytes = sum([result.nbytes for result in segment.results])
        host_bytes += self.admission.host_growth(segment, moves=moves)
        if grows:
            host_bytes += sum(storage.nbytes for storage in segment.carried)
        self.admission.admit((segment,), claim, states.layout)
        self.admission.admit_host(host_bytes, segment.required_bytes, "its results", claim)
        if states.begin:
            states.begin()
        if moves:
            engine.move_weights(segment)
            grows |= not segment.carried
        if not segment.carried and claim.memory_limit is not None and engine.held_bytes > claim.memory_limit:
            engine.grow(segment)  # the limit was lowered
        elif grows:
            engine.grow(segment, at_least=engine.arena.capacity)
        return engine.run(segment, work.feeds, state)
