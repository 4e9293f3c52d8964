"""Predicts what takes more than one run or one session: a generation, and models that share an arena."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from threading import Event
from typing import NamedTuple

from arenascope import CancelledError, Model, OutOfMemoryError, Plan, Stage
from arenascope_app.ort.generation import StageRun, grown, prompt_of, stage_run, states_after
from arenascope_app.ort.model_file import files_of
from arenascope_app.prediction.answer import Parts, Prediction
from arenascope_app.prediction.arena import Arena, ArenaFullError, Chunk
from arenascope_app.prediction.errors import UnpredictableError
from arenascope_app.prediction.estimate import on_cuda
from arenascope_app.prediction.pattern import pattern_key
from arenascope_app.prediction.predictor import RUNS, Predictor, Shapes
from arenascope_app.prediction.replay import Replay
from arenascope_app.prediction.script import Run
from arenascope_app.prediction.setup import Setup
from arenascope_app.prediction.store import Values, predictor_for

MOST_STEPS_PLAYED = 160
"""Of a generation. Of more, that many are played, evenly spread."""


class Turn(NamedTuple):
    predictor: Predictor
    run: Run
    held_for: float = 0  # further turns, for which the caller keeps its outputs


class Routine(NamedTuple):
    """What one model does for one request."""

    turns: Sequence[Turn]
    dimensions: Mapping[str, int]
    largest: Plan  # of its runs
    cache_bytes: int = 0
    bytes_per_token: int = 0
    logits_bytes: int = 0
    is_thinned: bool = False


class Routines:
    """Those of one model, whose first use calibrates each of its files."""

    def __init__(self, model: Model, setup: Setup, values: Values | None, cancel: Event | None) -> None:
        if model.keeps_state:
            raise UnpredictableError("runs that keep their state are not modelled, other than a generation")
        self._model, self._values = model, values
        self._predictors: dict[Stage | None, Predictor] = {}
        if not model.stages:
            self._predictors[None] = predictor_for(model, setup, values, cancel)
        files = {each.path: each for each in files_of(model)}
        inputs = {each.name: (1, 1) for each in model.inputs}
        for stage in model.stages:
            switches = stage_run(stage, inputs, 1, 0, {}).switches
            self._predictors[stage] = predictor_for(files[stage.path], setup, switches, cancel)
        self.first = next(iter(self._predictors.values()))

    def predict(self, shapes: Shapes | None, cancel: Event | None) -> Prediction:
        if self._model.stages:
            return predicted([self.at(shapes, cancel)], cancel)
        return self.first.predict(shapes, cancel)

    def at(self, shapes: Shapes | None, cancel: Event | None) -> Routine:
        if not self._model.stages:
            plan = self.first.plan(shapes, cancel)
            return Routine([Turn(self.first, self.first.run_at(plan, cancel))], plan.dimensions, plan)
        whole = self._model.plan(shapes, optimize=False, values=self._values, cancel=cancel)
        *openings, decoding = self._model.stages
        inputs, states, turns, plans = whole.input_shapes, dict[str, tuple[int, ...]](), [], []
        prompt, steps = prompt_of(inputs)[1], whole.dimensions["new"] - 1
        # What an encoder's output leads to is kept to the end.
        held_for = math.inf if len(openings) > 1 else 1
        for stage in openings:
            opening = self._predictors[stage]
            plans.append(opening.plan(stage_run(stage, inputs, prompt, 0, states).shapes, cancel))
            states |= states_after(stage, plans[-1])
            turns.append(Turn(opening, opening.run_at(plans[-1], cancel), held_for))
        logits = next(each for each in plans[-1].tensors if each.name == decoding.logits)
        pasts = _spread(range(prompt, prompt + steps))
        predictor = self._predictors[decoding]

        def run_at(past: int) -> StageRun:
            return stage_run(decoding, inputs, 1, past, grown(states, whole, past))

        turns += [Turn(predictor, run, 1) for run in _runs(predictor, run_at, pasts, cancel)]
        plans += [predictor.plan(run_at(prompt + steps - 1).shapes, cancel)] if steps else []
        assert whole.generation is not None
        per_token = whole.generation.bytes_per_token
        cache_bytes = whole.cache_bytes - per_token * logits.shape[0]  # none for the last token
        largest = max(plans, key=lambda plan: plan.required_bytes)
        return Routine(
            turns, whole.dimensions, largest, cache_bytes, per_token, logits.nbytes, steps > len(pasts)
        )


def _spread(pasts: range) -> list[int]:
    count = min(len(pasts), MOST_STEPS_PLAYED)
    return [pasts[at * (len(pasts) - 1) // max(count - 1, 1)] for at in range(count)]


def _runs(
    predictor: Predictor, run_at: Callable[[int], StageRun], pasts: Sequence[int], cancel: Event | None
) -> Iterator[Run]:
    """Where the sizes rise in a straight line, as a rule they do, only a few of the runs are planned."""

    def planned(past: int) -> Run:
        return predictor.run_at(predictor.plan(run_at(past).shapes, cancel), cancel)

    if len(pasts) > 4:
        yield planned(pasts[0])
        pasts = pasts[1:]
        low, middle, high = (planned(pasts[at]) for at in (0, len(pasts) // 2, -1))

        def between(past: int) -> Run:
            part, span = past - pasts[0], pasts[-1] - pasts[0]
            nbytes = [a + (b - a) * part // span for a, b in zip(low.nbytes, high.nbytes, strict=True)]
            return high._replace(nbytes=nbytes, key=pattern_key(run_at(past).shapes.values()))

        if (
            low.script is middle.script is high.script
            and between(pasts[len(pasts) // 2]).nbytes == middle.nbytes
        ):
            yield from map(between, pasts)
            return
    yield from map(planned, pasts)


def predicted(routines: Sequence[Routine], cancel: Event | None, *, share_arena: bool = False) -> Prediction:
    """A fresh process that has loaded all the models, and then done each one's routine three times."""
    first = routines[0].turns[0].predictor
    files = {
        (at, turn.predictor.model): turn.predictor for at, each in enumerate(routines) for turn in each.turns
    }
    if first.scope.is_estimate and len(files) > 1:
        raise UnpredictableError("for several models, CUDA cannot be estimated without a GPU")
    try:
        held, in_use, inside = _played(routines, cancel, share_arena=share_arena)
    except ArenaFullError:
        message = "Out of memory: this does not fit into what the settings allow ONNX Runtime's arena."
        raise OutOfMemoryError(message, shortage="arena") from None
    outside = sum(predictor.calibration.constant_bytes for predictor in files.values())
    fixed = max(predictor.calibration.fixed_bytes for predictor in files.values())
    total = outside + fixed + held
    prediction = Prediction(
        scope=replace(first.scope, generates=any(each.cache_bytes for each in routines)),
        dimensions=routines[0].dimensions,
        arena_bytes=held,
        required_bytes=in_use,
        constant_bytes=outside,
        fixed_bytes=fixed,
        parts=Parts(fixed, outside + inside, in_use - inside, 0, held - in_use),
        low_bytes=total,
        high_bytes=total,
        cache_bytes=sum(each.cache_bytes for each in routines),
        bytes_per_token=routines[0].bytes_per_token,
        logits_bytes=sum(each.logits_bytes for each in routines),
        is_thinned=any(each.is_thinned for each in routines),
    )
    if first.scope.is_estimate:
        return on_cuda(prediction, routines[0].largest, first.model.operators)
    return prediction


def _played(routines: Sequence[Routine], cancel: Event | None, *, share_arena: bool) -> tuple[int, int, int]:
    """The most that the arenas hold, the most of that in use, and the weights in them."""
    arenas: dict[object, Arena] = {}
    replays: dict[tuple[int, Predictor], Replay] = {}
    for at, routine in enumerate(routines):
        for predictor in dict.fromkeys(turn.predictor for turn in routine.turns):
            habits, file = predictor.calibration.habits, (at, predictor.model)
            is_loaded = any((number, other.model) == file for number, other in replays)  # a merged export
            arena = arenas.setdefault(None if share_arena else file, Arena(habits.rules))
            replays[at, predictor] = Replay(
                replace(habits, loading=(), kept=()) if is_loaded else habits, arena
            )
    inside = sum(arena.in_use_bytes for arena in arenas.values())
    most_held = most_in_use = 0
    for at, routine in enumerate(routines):
        outputs: list[tuple[float, Arena, list[Chunk]]] = []
        for number, turn in [*enumerate(routine.turns)] * RUNS:
            if cancel is not None and cancel.is_set():
                raise CancelledError("Cancelled.")
            outputs = _released(outputs, number - 1 if number else math.inf)
            replay, returned = replays[at, turn.predictor], list[Chunk]()
            figures = replay.run(turn.run, returned if turn.held_for else None)
            outputs.append((number + turn.held_for, replay.arena, returned))
            others = [arena for arena in arenas.values() if arena is not replay.arena]
            most_held = max(most_held, figures.most_held_bytes + sum(each.held_bytes for each in others))
            most_in_use = max(most_in_use, figures.required_bytes + sum(each.in_use_bytes for each in others))
    return most_held, most_in_use, inside


def _released(
    outputs: list[tuple[float, Arena, list[Chunk]]], done: float
) -> list[tuple[float, Arena, list[Chunk]]]:
    for last, arena, chunks in outputs:
        for chunk in chunks if last <= done else ():
            arena.give_back(chunk)
    return [each for each in outputs if each[0] > done]
