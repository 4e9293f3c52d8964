"""Answers for large shapes, and for sequences of them, from a calibration."""

import random
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from threading import Event, Lock
from typing import Any

from arenascope import Model, OutOfMemoryError, Plan, format_bytes
from arenascope_app.prediction.answer import Parts, Prediction, Scope
from arenascope_app.prediction.arena import ArenaFullError, ArenaRules
from arenascope_app.prediction.calibration import calibrated, require_whole
from arenascope_app.prediction.estimate import on_cuda
from arenascope_app.prediction.records import Probe
from arenascope_app.prediction.replay import Figures, Replay
from arenascope_app.prediction.script import Run
from arenascope_app.prediction.shapes import ShapeFinder

Shapes = Mapping[str, Any]  # as `Model.plan` takes them

RUNS = 3
_MIXED_SHAPES = 16
_MIXED_ORDERS = 6


class Predictor:
    """Made by `predictor_for`. Threads may share it.

    Each call raises `UnpredictableError` rather than guess, `InputError` for shapes that the model refuses,
    and `OutOfMemoryError` where the run would fail at a limit in the settings, such as `gpu_mem_limit`.
    """

    def __init__(
        self,
        model: Model,
        values: Mapping[str, Any] | None,
        scope: Scope,
        rules: ArenaRules,
        probe: Callable[[Event | None], Probe],
        cancel: Event | None = None,
    ) -> None:
        self.scope = scope
        self.model, self._values, self._probe = model, values, probe
        self._lock = Lock()
        self.calibration = calibrated(probe(cancel), rules, ShapeFinder(model, values, cancel))

    def predict(self, shapes: Shapes | None = None, cancel: Event | None = None) -> Prediction:
        """A fresh session, once this shape has run three times."""
        return self.session().run(shapes, cancel, times=RUNS)

    def cost(self, plan: Plan, cancel: Event | None = None) -> int:
        """`high_bytes` at a plan's shapes, for `Model.fit`. It is quickest with `optimize=False`."""
        plan = self.plan(plan.input_shapes, cancel) if plan.optimized else plan
        try:
            return self.session().play(plan, self.run_at(plan, cancel), RUNS).high_bytes
        except OutOfMemoryError:
            return sys.maxsize

    def traffic(self, sequence: Iterable[Shapes], cancel: Event | None = None) -> list[Prediction]:
        """One session after each of these runs, in their order."""
        session = self.session()
        return [session.run(shapes, cancel) for shapes in sequence]

    def session(self) -> "PredictedSession":
        """A session that has just been loaded, for runs that are told one by one."""
        return PredictedSession(self)

    def mixed_bytes(self, limit: Shapes | None, vary: Sequence[str] = (), cancel: Event | None = None) -> int:
        """What smaller shapes may add to the total at `limit`: the worst of several orders, and no bound.

        `vary` names the dimensions that move, by default all. Regions that the small shapes leave behind are
        of no use to the large ones, and each shape's pattern asks for a block of its own size.
        """
        top = self.plan(limit, cancel)
        names = vary or [each.name for each in self.model.dimensions]
        plans = ShapeFinder(self.model, self._values, cancel).below(top.dimensions, names, _MIXED_SHAPES)
        cases = [(plan, self.run_at(plan, cancel)) for plan in [*plans, top]]
        cases.sort(key=lambda case: case[1].peak_bytes)
        alone = most = self.predict(limit, cancel).total_bytes
        dice = random.Random(0)
        orders = [[case for case in cases for _ in range(2)]]
        orders += [dice.sample(cases * 2, 2 * len(cases)) for _ in range(_MIXED_ORDERS)]
        for order in orders:
            session = self.session()
            with suppress(OutOfMemoryError):
                for plan, run in order:
                    most = max(most, session.play(plan, run).total_bytes)
        return most - alone

    def plan(self, shapes: Shapes | None, cancel: Event | None) -> Plan:
        return self.model.plan(shapes, optimize=False, values=self._values, cancel=cancel)

    def run_at(self, plan: Plan, cancel: Event | None) -> Run:
        if run := self.calibration.run_at(require_whole(plan)):
            return run
        with self._lock:
            finder = ShapeFinder(self.model, self._values, cancel)
            return self.calibration.extend(self._probe(cancel), finder, plan)


class PredictedSession:
    """For one thread. Its arena keeps what earlier runs made it take."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._calibration = predictor.calibration
        try:
            self._replay = Replay(self._calibration.habits)
        except ArenaFullError:
            raise self._shortage("The weights do not") from None
        self._doubted: dict[bool, Replay] = {}
        self._most_tensors = self._block_growth = 0
        self._largest: Plan | None = None

    def run(self, shapes: Shapes | None, cancel: Event | None = None, *, times: int = 1) -> Prediction:
        plan = self._predictor.plan(shapes, cancel)
        return self.play(plan, self._predictor.run_at(plan, cancel), times)

    def play(self, plan: Plan, run: Run, times: int = 1) -> Prediction:
        calibration, doubtful = self._calibration, run.script.doubtful
        if doubtful and not self._doubted:
            self._doubted = {upwards: Replay(calibration.habits) for upwards in (False, True)}
        try:
            figures = [self._replay.run(run) for _ in range(times)]
        except ArenaFullError:
            raise self._shortage("This run does not") from None
        held = max(each.most_held_bytes for each in figures)
        spread = [held, *self._held_in_doubt(run, times)]
        outside = calibration.constant_bytes + calibration.fixed_bytes
        prediction = Prediction(
            scope=self._predictor.scope,
            dimensions=plan.dimensions,
            arena_bytes=held,
            required_bytes=figures[-1].required_bytes,
            constant_bytes=calibration.constant_bytes,
            fixed_bytes=calibration.fixed_bytes,
            parts=self._parts(run, figures, held),
            low_bytes=outside + min(spread),
            high_bytes=outside + max(spread),
            doubtful=doubtful,
        )
        if not prediction.scope.is_estimate:
            return prediction
        self._largest = max(self._largest or plan, plan, key=lambda each: each.required_bytes)
        return on_cuda(prediction, self._largest, self._predictor.model.operators)

    def _held_in_doubt(self, run: Run, times: int) -> Iterable[int]:
        for upwards, replay in list(self._doubted.items()):
            doubted = run.doubted(upwards=upwards)
            try:
                yield max(replay.run(doubted).most_held_bytes for _ in range(times))
            except ArenaFullError:
                self._doubted[upwards] = Replay(self._calibration.habits)
                yield self._calibration.habits.rules.limit_bytes or 0

    def _parts(self, run: Run, figures: Sequence[Figures], held: int) -> Parts:
        self._most_tensors = max(self._most_tensors, run.peak_bytes)
        self._block_growth += sum(each.block_growth_bytes for each in figures)
        inside = self._replay.weight_bytes
        tensors = min(self._most_tensors, held - inside)
        block = min(self._block_growth, held - inside - tensors)
        weights = self._calibration.constant_bytes + inside
        return Parts(self._calibration.fixed_bytes, weights, tensors, block, held - inside - tensors - block)

    def _shortage(self, subject: str) -> OutOfMemoryError:
        limit = self._calibration.habits.rules.limit_bytes or 0
        return OutOfMemoryError(
            f"Out of memory: {subject} fit into the {format_bytes(limit)} that the settings allow "
            "ONNX Runtime's arena. Raise that limit, or use a smaller shape.",
            shortage="arena",
            limit_bytes=limit,
        )
