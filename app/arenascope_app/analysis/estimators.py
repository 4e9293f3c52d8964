"""How each runtime's need is known before anything runs. Our plan says which shapes a model takes for all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event
from typing import ClassVar, Protocol

from arenascope import Model, Plan
from arenascope_app.analysis.needs import MustMeasureError, Need, Origin
from arenascope_app.monitor.runtime import Values
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.prediction import Setup, UnpredictableError, predictor_for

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


class OrtPredictor:
    remembers: ClassVar[bool] = True

    def __init__(self, model: Model, target: Target, values: Values | None, cancel: Event | None) -> None:
        setup = Setup(
            provider=target.provider, python=target.python, options=target.options, optimize=target.optimize
        )
        with _or_measure():
            self._predictor = predictor_for(model, setup, values, cancel)
        self._cancel, scope = cancel, self._predictor.scope
        self.origin = Origin(target, "predicted", scope.version, scope)
        self.cost: Callable[[Plan], int] | None = self._cost

    @staticmethod
    def plans_fused(target: Target) -> bool:
        return False  # it reads the shapes of the file's own tensors

    def need(self, plan: Plan) -> Need:
        with _or_measure():
            return Need.of(self._predictor.predict(plan.input_shapes, self._cancel), self.origin)

    def session(self) -> Session:
        session = self._predictor.session()

        def run(plan: Plan) -> Need:
            with _or_measure():
                return Need.of(session.run(plan.input_shapes, self._cancel), self.origin)

        return run

    def mixed_bytes(self, need: Need) -> int | None:
        with _or_measure():
            return self._predictor.mixed_bytes(need.dimensions, cancel=self._cancel)

    def _cost(self, plan: Plan) -> int:
        with _or_measure():
            return self._predictor.cost(plan, self._cancel)


ESTIMATORS: dict[str, type[Estimator]] = {OUR_RUNTIME: Planner, ONNX_RUNTIME: OrtPredictor}


@contextmanager
def _or_measure() -> Iterator[None]:
    try:
        yield
    except UnpredictableError as error:
        raise MustMeasureError(f"ONNX Runtime's memory cannot be predicted: {error.reason}.") from None
