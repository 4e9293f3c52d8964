"""One run, from feeds to outputs: find or make its schedule, make room, and run it segment by segment."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arenascope import planning
from arenascope.errors import InputError
from arenascope.execution.admission import Admission, Request
from arenascope.execution.cancel import Checkpoint
from arenascope.execution.engine import Engine, RunState
from arenascope.execution.plan_cache import CachedPlan, PlanCache, same_values
from arenascope.inputs.binding import Binding, Shapes
from arenascope.inputs.feeds import GivenValues, Values
from arenascope.ir.dtype import Array
from arenascope.ir.segment import Segment
from arenascope.model import Model
from arenascope.plan import Plan

Key = tuple[tuple[str, tuple[int, ...], np.dtype[Any]], ...]


class Runner:
    def __init__(
        self, model: Model, optimize: bool, engine: Engine, admission: Admission, block_bytes: int
    ) -> None:
        self._planner = model._planner
        self._optimize = optimize
        self._engine = engine
        self._admission = admission
        self._block_bytes = block_bytes
        self._plans = PlanCache()
        self._output_names = [output.name for output in model.outputs]
        # Feeds of a cached shape and type need no second check, unless their values have a range to keep.
        self._checks_values = any(each.dtype.bits < 8 for each in self._planner.signature.inputs.values())

    def foresee(
        self, shapes: Shapes | None, values: Values | None, check: Checkpoint
    ) -> tuple[Binding, planning.Schedule]:
        """The schedule of a run with generated inputs, as far as it is known without running."""
        binding, given = self._planner.bind(shapes, values)
        return binding, self._planner.schedule(binding, given, self._optimize, self._block_bytes, check)

    def run(
        self, feeds: Mapping[str, Array], memory_limit: int | None, state: RunState
    ) -> tuple[dict[str, Array], Plan]:
        plain = type(feeds) is dict and all(type(array) is np.ndarray for array in feeds.values())
        if self._checks_values or not plain:
            feeds = self._planner.check_feeds(feeds)[1]
        key = tuple([(name, array.shape, array.dtype) for name, array in feeds.items()])
        candidates = self._plans.find(key, feeds)
        binding = candidates[0].binding if candidates else self._planner.check_feeds(feeds)[0]
        request = Request(binding.dimensions, {}, memory_limit, state.check)
        state.check()

        # Replay cached segments for as long as some schedule expects the read-backs that they give.
        answers: list[Array] = []
        while candidates:
            cached, index = candidates[0], len(answers)
            known = request._replace(values=cached.schedule.values_read)
            results = self._execute(cached.schedule.segments[index], feeds, known, state)
            if index == len(cached.schedule.readbacks):
                self._plans.touch(cached)
                break
            answers.append(results[0])
            candidates = [c for c in candidates if same_values(c.schedule.readbacks[index], results[0])]
        else:
            cached = self._plan(key, binding, feeds, answers, request, state)
            known = request._replace(values=cached.schedule.values_read)
            results = self._execute(cached.schedule.segments[-1], feeds, known, state)
        return dict(zip(self._output_names, results, strict=True)), cached.plan

    def _plan(
        self,
        key: Key,
        binding: Binding,
        feeds: Mapping[str, Array],
        answers: Sequence[Array],
        request: Request,
        state: RunState,
    ) -> CachedPlan:
        """Runs every segment but the last. Those with `answers` have run already: planning is repeatable."""
        given = iter(answers)
        executed: list[Segment] = []
        resumed = time.perf_counter()

        def execute(segment: Segment) -> Array:
            nonlocal resumed
            state.plan_ms += (time.perf_counter() - resumed) * 1000
            answer = next(given, None)
            if answer is None:
                executed.append(segment)
                answer = self._execute(segment, feeds, request, state)[0]
            resumed = time.perf_counter()
            return answer

        prepared = self._planner.prepared(self._optimize)
        try:
            schedule = planning.schedule(
                prepared,
                binding.shapes,
                values=feeds,
                block_bytes=self._block_bytes,
                execute=execute,
                checkpoint=state.check,
            )
        except BaseException as error:
            self._engine.recover()
            self._engine.forget(executed)
            # Once data has had its say, the dimensions are not to blame.
            if isinstance(error, InputError) and not executed and not answers:
                values = GivenValues(self._planner.signature, feeds)
                raise self._planner.explain(error, binding, self._optimize, values) from None
            raise
        cached = CachedPlan(key, binding, schedule, schedule.to_plan(binding.dimensions))
        for evicted in self._plans.add(cached):
            self._engine.forget(evicted.schedule.segments)
        state.plan_ms += (time.perf_counter() - resumed) * 1000
        return cached

    def _execute(
        self, segment: Segment, feeds: Mapping[str, Array], request: Request, state: RunState
    ) -> list[Array]:
        grows = segment.required_bytes > self._engine.arena.capacity
        host_bytes = sum([result.nbytes for result in segment.results])
        if grows:
            host_bytes += sum(storage.nbytes for storage in segment.carried)
        self._admission.admit((segment,), request)
        self._admission.admit_host(host_bytes, segment.required_bytes, "its results", request)
        if not segment.carried and request.memory_limit is not None:
            grows |= self._engine.held_bytes > request.memory_limit  # the limit was lowered
        if grows:
            self._engine.grow(segment, state.check)
        return self._engine.run(segment, feeds, state)
