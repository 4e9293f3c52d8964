"""How each runtime's need is known before anything runs. Our plan says which shapes a model takes for all."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Event
from typing import ClassVar, Protocol, cast

from arenascope import Model, OutOfMemoryError, Plan
from arenascope_app.analysis.needs import MustMeasureError, Need, Origin
from arenascope_app.monitor.runtime import Values
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.spec import Shapes
from arenascope_app.monitor.target import Target
from arenascope_app.prediction import Routines, UnpredictableError, predicted

_MOST_SHARING = 256

Session = Callable[[Plan], Need]
"""Is told one session's runs in their order, and answers with what it takes at each."""


class Estimator(Protocol):
    remembers: ClassVar[bool]
    """Whether earlier runs change what a run takes. Then a shape's need is that of its third run."""

    origin: Origin
    cost: Callable[[Plan], int] | None  # for `Model.fit`, where it is not the plan's own total

    def __init__(self, model: Model, target: Target, values: Values | None, cancel: Event | None) -> None: ...

    @staticmethod
    def plans_fused(target: Target) -> bool:
        """The mode of the plans that it wants."""

    def need(self, plan: Plan) -> Need:
        """Of a fresh session at the plan's shapes."""

    def session(self) -> Session: ...

    def mixed_bytes(self, need: Need) -> int | None:
        """What smaller shapes in the same session may add; None where they cannot."""

    def shared_bytes(self, members: "Sharing") -> int:
        """The total of models that take turns in one arena."""


Sharing = Sequence[tuple[Estimator, Plan, int]]
"""For each model, with the number of its instances."""


class Planner:
    remembers: ClassVar[bool] = False

    def __init__(self, model: Model, target: Target, values: Values | None, cancel: Event | None) -> None:
        self.origin = Origin(target, "planned")
        self.cost: Callable[[Plan], int] | None = None

    @staticmethod
    def plans_fused(target: Target) -> bool:
        return target.optimize

    def need(self, plan: Plan) -> Need:
        return Need.of(plan, self.origin)

    def session(self) -> Session:
        return self.need

    def mixed_bytes(self, need: Need) -> int | None:
        return None

    def shared_bytes(self, members: Sharing) -> int:
        own = sum((plan.constant_bytes + plan.cache_arena_bytes) * count for _, plan, count in members)
        return own + max(plan.arena_bytes - plan.cache_arena_bytes for _, plan, _ in members)


class OrtPredictor:
    remembers: ClassVar[bool] = True

    def __init__(self, model: Model, target: Target, values: Values | None, cancel: Event | None) -> None:
        with _or_measure():
            self._routines = Routines(model, target.setup, values, cancel)
        self._predictor, self._generates = self._routines.first, bool(model.stages)
        self._cancel, scope = cancel, replace(self._predictor.scope, generates=self._generates)
        self.origin = Origin(target, "predicted", scope.version, scope)
        self.cost: Callable[[Plan], int] | None = self._cost

    @staticmethod
    def plans_fused(target: Target) -> bool:
        return False  # it reads the shapes of the file's own tensors

    def need(self, plan: Plan) -> Need:
        with _or_measure():
            return Need.of(self._routines.predict(_shapes_of(plan), self._cancel), self.origin)

    def session(self) -> Session:
        if self._generates:
            raise MustMeasureError("ONNX Runtime's memory cannot be predicted for a mix of generations.")
        session = self._predictor.session()

        def run(plan: Plan) -> Need:
            with _or_measure():
                return Need.of(session.run(plan.input_shapes, self._cancel), self.origin)

        return run

    def mixed_bytes(self, need: Need) -> int | None:
        with _or_measure():
            return (
                None if self._generates else self._predictor.mixed_bytes(need.dimensions, cancel=self._cancel)
            )

    def shared_bytes(self, members: Sharing) -> int:
        with _or_measure():
            if sum(count for _, _, count in members) > _MOST_SHARING:
                raise UnpredictableError(f"more than {_MOST_SHARING} sessions in one arena are not played")
            routines = [
                cast(OrtPredictor, each)._routines.at(_shapes_of(plan), self._cancel)
                for each, plan, _ in members
            ]
            repeated = [
                routine
                for routine, (_, _, count) in zip(routines, members, strict=True)
                for _ in range(count)
            ]
            return predicted(repeated, self._cancel, share_arena=True).total_bytes

    def _cost(self, plan: Plan) -> int:
        with _or_measure():
            if not self._generates:
                return self._predictor.cost(plan, self._cancel)
            try:
                return self._routines.predict(plan.dimensions, self._cancel).high_bytes
            except OutOfMemoryError:
                return sys.maxsize


def _shapes_of(plan: Plan) -> Shapes:
    return plan.dimensions if plan.generation else plan.input_shapes


ESTIMATORS: dict[str, type[Estimator]] = {OUR_RUNTIME: Planner, ONNX_RUNTIME: OrtPredictor}


@contextmanager
def _or_measure() -> Iterator[None]:
    try:
        yield
    except UnpredictableError as error:
        raise MustMeasureError(f"ONNX Runtime's memory cannot be predicted: {error.reason}.") from None
