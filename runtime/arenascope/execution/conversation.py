"""Runs that share the cache: those of a model that keeps its state, and whole generations."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from arenascope.conversation.generation import GenerationPlanner, Script, first_piece
from arenascope.conversation.keeping import KeepingPlanner
from arenascope.conversation.programs import SIZES
from arenascope.conversation.stages import first_states, source_of, tokens_of
from arenascope.errors import SessionError
from arenascope.execution.admission import MemoryClaim
from arenascope.execution.engine import Engine, RunState
from arenascope.execution.executor import Executor, States, Work
from arenascope.execution.recording import RecordedSegment
from arenascope.inputs.feeds import GivenValues
from arenascope.inputs.resolver import Case
from arenascope.ir.dtype import Array
from arenascope.ir.segment import Segment
from arenascope.ir.tensor import Shape
from arenascope.plan import Plan
from arenascope.planning import Planner, Run, Target
from arenascope.planning.kept import Cache
from arenascope.planning.stepping import Stepping

OnToken = Callable[[Array], object]


class Conversation:
    """The states that earlier runs of a `KeepingPlanner`'s model have left in the cache."""

    def __init__(self, executor: Executor, engine: Engine, planner: KeepingPlanner) -> None:
        self._executor, self._engine, self._planner = executor, engine, planner
        self._shapes: dict[str, Shape] = {}
        self._layout: Cache | None = None

    def run(
        self, feeds: Mapping[str, Array], memory_limit: int | None, state: RunState
    ) -> tuple[list[Array], Plan]:
        """Feeds that have a state begin a new conversation. States that are left out then start as zeros."""
        sizer, engine, states = self._executor.sizer, self._engine, self._planner.pairs
        given = GivenValues(sizer.resolver.signature, feeds).shapes
        begins = engine.cache.layout is not self._layout or any(name in given for name in states)
        if not begins and not engine.cache.is_intact:
            raise SessionError("The last run broke off, and its state is lost. Call new_conversation first.")
        shapes = sizer.resolver.case(given).binding.shapes if begins else self._shapes
        inputs = sizer.resolver.signature.inputs
        zeros = {
            name: np.broadcast_to(np.zeros((), inputs[name].dtype.numpy), shapes[name]) for name in states
        }
        binding, feeds = self._executor.checked({**zeros, **feeds})

        layout = self._planner.cache(binding.shapes, sizer.target) if begins else engine.cache.layout

        def begin() -> None:
            nonlocal begins
            if begins:
                self._layout = layout
                engine.begin_conversation(layout, feeds)
            begins = engine.cache.is_intact = False

        results, plan, schedule = self._executor.run(
            binding, feeds, memory_limit, state, States(layout, begin)
        )
        self._shapes = {name: schedule.state_shapes.get(name, binding.shapes[name]) for name in states}
        engine.cache.is_intact = True
        return results, plan


class _Ready(NamedTuple):
    segment: Segment
    recording: RecordedSegment


class Generating:
    """One generation, in the memory that its plan has set aside beforehand."""

    def __init__(self, executor: Executor, engine: Engine, memory_limit: int | None, state: RunState) -> None:
        assert isinstance(executor.sizer.planner, GenerationPlanner)
        self._executor, self._engine, self._planner = executor, engine, executor.sizer.planner
        self._claim, self._state = MemoryClaim({}, {}, memory_limit), state

    def run(self, inputs: Mapping[str, Array], on_token: OnToken | None) -> tuple[Array, Plan]:
        started = time.perf_counter()
        binding, inputs = self._executor.checked(inputs)
        self._claim = self._claim._replace(dimensions=binding.dimensions)
        admission = self._executor.admission
        sizer = self._executor.sizer.within(admission.budget(self._claim.memory_limit))
        schedule = sizer.schedule(Case(binding, GivenValues(binding.signature, None)))
        script = self._planner.script(binding.shapes, sizer.target)
        self._state.plan_ms += (time.perf_counter() - started) * 1000
        certain = schedule.without_bound().segments
        admission.admit(certain, self._claim, schedule.cache)
        largest = max(certain, key=lambda each: each.required_bytes)
        array_bytes = admission.host_growth(largest, moves=largest.streamed != self._engine.weights.streamed)
        admission.admit_host(array_bytes, schedule.required_bytes, "its streamed weights", self._claim)
        self._engine.set_aside(script.cache, replace(largest, carried=()), admission.room(self._claim))

        columns = []
        for tokens in self._tokens(script, inputs, binding.dimensions["new"]):
            columns.append(tokens[:, 0])
            if on_token:
                on_token(tokens[:, 0].copy())
        admission.last_run = schedule.to_plan(binding.dimensions)
        return np.stack(columns, axis=1), admission.last_run

    def _tokens(self, script: Script, inputs: Mapping[str, Array], new: int) -> Iterator[Array]:
        prompt = inputs[self._planner.prompt]
        length = prompt.shape[1]
        first = first_piece(length, script.piece)
        for stage, run, _ in script.openings:
            declared = source_of(stage).resolver.signature.inputs
            feeds = {
                name: np.zeros(shape) for name, shape in first_states(stage, (len(prompt), first)).items()
            }
            feeds |= {tokens_of(stage): prompt[:, :first]} if stage.logits else inputs
            feeds = {
                name: np.asarray(x, declared[name].dtype.numpy)
                for name, x in feeds.items()
                if name in declared
            }
            results = self._planned(self._planner.planners[stage], run, script.target, _with_sizes(feeds))
        tokens = results[0]
        if script.pieces:
            pasts = range(first, length, script.piece)
            *_, tokens = self._steps(script.pieces, pasts, lambda past: prompt[:, past : past + script.piece])
        yield tokens
        steps = self._steps(script.decoding, range(length, length + new - 1), lambda _: tokens)
        for _ in range(new - 1):
            yield (tokens := next(steps))

    def _steps(self, stepping: Stepping, pasts: range, tokens_at: Callable[[int], Array]) -> Iterator[Array]:
        """While the device is at one run, the host gets the next one ready."""
        stage = self._planner.stages[-1]
        name = tokens_of(stage)
        dtype = source_of(stage).resolver.signature.inputs[name].dtype.numpy
        ready: dict[int, _Ready | None] = {}

        def get_ready(past: int) -> None:
            if past in pasts:
                ready[past] = self._ready(stepping, past)

        for past in pasts:
            feeds = _with_sizes({name: np.asarray(tokens_at(past), dtype)})
            if found := ready.pop(past) if past in ready else self._ready(stepping, past):
                meanwhile = partial(get_ready, past + pasts.step)
                yield self._engine.run(found.segment, feeds, self._state, found.recording, meanwhile)[0]
            else:
                yield self._planned(stepping.planner, stepping.run_at(past), stepping.target, feeds)[0]

    def _planned(self, planner: Planner, run: Run, target: Target, feeds: Mapping[str, Array]) -> list[Array]:
        work = Work(planner, run, target, feeds, self._claim, States(self._engine.cache.layout))
        return self._executor.carry_out(work, self._state)[0]

    def _ready(self, stepping: Stepping, past: int) -> _Ready | None:
        started = time.perf_counter()
        segment, ready = stepping.segment(past), None
        if segment and segment.required_bytes <= self._engine.arena.capacity:
            ready = _Ready(segment, self._engine.at_size(segment, past))
        self._state.plan_ms += (time.perf_counter() - started) * 1000
        return ready


def _with_sizes(feeds: Mapping[str, Array]) -> dict[str, Array]:
    return {**feeds, SIZES: np.empty(0, bool)}
