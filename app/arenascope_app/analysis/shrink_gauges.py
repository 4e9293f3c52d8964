"""What a file takes for the user's requests, on the runtime that it is meant for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from arenascope import InputError, Model, OutOfMemoryError, Plan
from arenascope_app.analysis import tuning_candidates
from arenascope_app.analysis.needs import Origin
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.traffic import TrafficSample
from arenascope_app.analysis.tuning_candidates import Candidate
from arenascope_app.analysis.tuning_trials import Bench
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.spec import Shapes
from arenascope_app.ort.errors import ChildLostError

_REPEATS = 2  # of the heaviest requests: the default settings take more at a shape's second run


@dataclass(frozen=True)
class Figure:
    origin: Origin
    total_bytes: int
    held_bytes: int  # for runs, above what loading took
    time: float | None = None  # only its ratio to another figure's means anything


class Gauge(Protocol):
    """A candidate without a model of its own is of the bench's."""

    def __init__(self, bench: Bench, sample: TrafficSample) -> None: ...

    def figure(self, candidate: Candidate) -> Figure:
        """Raises OutOfMemoryError or ChildLostError for one that cannot be had."""

    def unrun(self, candidate: Candidate) -> Figure | None:
        """For one that is too large to run."""

    def settings(self, candidate: Candidate, heaviest: Shapes) -> list[Candidate]:
        """The same file under settings that may hold less."""

    def time_ratio(self, before: Candidate, after: Candidate) -> float | None:
        """With more care than two figures' times have, where that is possible."""


class RunningGauge:
    def __init__(self, bench: Bench, sample: TrafficSample) -> None:
        self._bench, self._sample = bench, sample

    def figure(self, candidate: Candidate) -> Figure:
        bench, heavy = self._bench, self._sample.heavy
        least = max(plan.total_bytes for plan in _plans(bench, candidate, heavy, fused=True))
        if bench.memory_limit is not None and least > bench.memory_limit:
            raise OutOfMemoryError("It needs more than this computer has free.", shortage="host")
        ran = bench.replay(candidate, self._sample.requests, f"Measuring {candidate.title}", heavy * _REPEATS)
        measured = replace(ran.measured, arena_bytes=ran.repeated_arena_bytes)
        origin = Origin(candidate.target, "measured", ran.version)
        return Figure(origin, measured.total_bytes, measured.held_bytes, ran.repeated_ms)

    def unrun(self, candidate: Candidate) -> Figure | None:
        bench = self._bench
        with suppress(InputError, OutOfMemoryError, ChildLostError):
            spaces = (
                ShapeSpace(
                    candidate.model or bench.model, shapes, candidate.target, bench.values, bench.cancel
                )
                for shapes in self._sample.heavy
            )
            need = max((space.need() for space in spaces), key=lambda need: need.total_bytes)
            loaded = need.parts.context + need.parts.weights if need.parts else 0
            return Figure(need.origin, need.total_bytes, need.total_bytes - loaded)
        return None

    def settings(self, candidate: Candidate, heaviest: Shapes) -> list[Candidate]:
        warm_up = tuning_candidates.warm_up_at(self._bench.model, heaviest, self._bench.values)
        found = [each for each in tuning_candidates.exact_regions(candidate.target, warm_up) if each.warm_up]
        if len(self._sample.requests) == 1 or not found:  # then the first request is its own warm-up
            found = [tuning_candidates.scout(candidate.target), *found[1:]]
        return [replace(each, model=candidate.model) for each in found]

    def time_ratio(self, before: Candidate, after: Candidate) -> float | None:
        with suppress(OutOfMemoryError, ChildLostError):  # the two may not fit at once
            first, second = self._bench.race(before, after, self._sample.requests, float("inf"))
            return second / first
        return None


class PlanningGauge:
    def __init__(self, bench: Bench, sample: TrafficSample) -> None:
        self._bench, self._sample = bench, sample

    def figure(self, candidate: Candidate) -> Figure:
        requests, fused = self._sample.requests, candidate.target.optimize
        plans = _plans(self._bench, candidate, requests, fused=fused)
        if partial := next(filter(None, (plan.partial_from for plan in plans)), None):
            raise InputError(f"From node {partial} on, the memory depends on the data, so no plan tells it.")
        originals = _plans(self._bench, replace(candidate, model=None), requests, fused=fused)
        time = sum(map(Plan.time_against, plans, originals))
        most = max(plans, key=lambda plan: plan.total_bytes)
        return Figure(Origin(candidate.target, "planned"), most.total_bytes, most.arena_bytes, time)

    def unrun(self, candidate: Candidate) -> Figure | None:
        return None

    def settings(self, candidate: Candidate, heaviest: Shapes) -> list[Candidate]:
        return []

    def time_ratio(self, before: Candidate, after: Candidate) -> float | None:
        return None


def _plans(bench: Bench, candidate: Candidate, requests: Sequence[Shapes], *, fused: bool) -> list[Plan]:
    model = candidate.model or bench.model
    assert isinstance(model, Model)
    sizes = (bench.model.resolve(shapes, values=bench.values) for shapes in requests)
    return [model.plan(each, optimize=fused, values=bench.values, cancel=bench.cancel) for each in sizes]


GAUGES: dict[str, type[Gauge]] = {OUR_RUNTIME: PlanningGauge, ONNX_RUNTIME: RunningGauge}
