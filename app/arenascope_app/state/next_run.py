"""The open model, the inputs of its next run, and their plan."""

from collections.abc import Mapping
from dataclasses import replace
from threading import Event
from typing import Any

from psygnal import Signal

import arenascope
from arenascope_app.analysis.space import CONTEXT
from arenascope_app.monitor.failures import Failure, describe
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.target import Target
from arenascope_app.ort.errors import UnavailableError
from arenascope_app.ort.settings import CPU
from arenascope_app.prediction import Prediction, UnpredictableError
from arenascope_app.state.background import Background


class NextRun:
    model_changed = Signal()  # `inputs_changed` follows
    inputs_changed = Signal()  # `shapes`, `values` or `target`
    plan_changed = Signal()  # the plan, the prediction or their failures, some time after `inputs_changed`

    def __init__(self, target: Target, background: Background) -> None:
        self._planner = background
        self.target = target
        self._fit_within: int | None = None
        self.model: AnyModel | None = None
        self.shapes: dict[str, int] = {}
        """Dimensions that an array in `values` fixes are left out."""
        self.values: dict[str, Any] = {}
        self.plan: arenascope.Plan | None = None
        """While `planning`, it is still that of the inputs before."""
        self.plan_failure: Failure | None = None
        """Why the model refuses these inputs."""
        self.prediction: Prediction | None = None
        """In place of `plan`, for a runtime that has none."""
        self.why_unpredicted = ""
        self._may_calibrate: set[Target] = set()

    @property
    def plannable(self) -> arenascope.Model | None:
        """The model, unless only another runtime can read it."""
        return self.model if isinstance(self.model, arenascope.Model) else None

    @property
    def fixed_batch(self) -> int | None:
        """The model's batch, while that is still as it was fixed at export."""
        model = self.plannable
        return model.fixed_batch if model and model.batch is None and model.base is model else None

    @property
    def has_plans(self) -> bool:
        return runtime_for(self.target).has_plans

    @property
    def awaits_consent(self) -> bool:
        """Predicting runs the model on the GPU, where a session's figures may be the whole card's."""
        on_gpu = self.target.provider not in (None, CPU)
        return on_gpu and self.plannable is not None and self.target not in self._may_calibrate

    @property
    def planning(self) -> bool:
        return self._planner.busy

    def set_model(
        self,
        model: AnyModel,
        shapes: Mapping[str, int] | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        """With the inputs that it had before, if any."""
        self.model, self.values = model, dict(values or {})
        defaults = {dimension.name: dimension.default for dimension in model.dimensions}
        self.shapes = dict(shapes or {}) if shapes or values else defaults
        self._forget()
        self.model_changed.emit()
        self._take_inputs()

    def set_target(self, target: Target, memory_limit: int | None) -> None:
        fit_within = memory_limit if target.make_fit else None
        if (target, fit_within) != (self.target, self._fit_within):
            modes: dict[str, Any] = {"optimize": target.optimize, "make_fit": target.make_fit}
            if target.on_any_adapter != replace(self.target, adapter=None, **modes):
                self._forget()  # or one runtime's figures would stand under another's name
            self.target, self._fit_within = target, fit_within
            self._take_inputs()

    def set_shapes(self, shapes: Mapping[str, int]) -> None:
        """Changes the dimensions that `shapes` names, where the model has them."""
        merged = {name: shapes.get(name, size) for name, size in self.shapes.items()}
        if CONTEXT in shapes.keys() - merged.keys() and merged.keys() >= {"prompt", "new"}:
            merged["prompt"] = shapes[CONTEXT] - merged["new"]
        if merged != self.shapes:
            self.shapes = merged
            self._take_inputs()

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Replaces the input values. An array's shape takes the place of the dimensions that it has."""
        assert self.model is not None
        self.values = dict(values)
        fixed = {
            dimension
            for tensor in self.model.inputs
            if getattr(values.get(tensor.name), "ndim", 0) or isinstance(values.get(tensor.name), list)
            for dimension in tensor.shape or ()
        }
        self.shapes = {
            dimension.name: self.shapes.get(dimension.name, dimension.default)
            for dimension in self.model.dimensions
            if dimension.name not in fixed
        }
        self._take_inputs()

    def consent_to_predict(self) -> None:
        self._may_calibrate.add(self.target)
        self._take_inputs()

    def _forget(self) -> None:
        self.plan = self.plan_failure = self.prediction = None
        self.why_unpredicted = ""

    def _take_inputs(self) -> None:
        model, shapes, values, runtime = self.model, self.shapes, self.values, runtime_for(self.target)
        predicts, limit = not self.awaits_consent, self._fit_within

        def foresee(cancel: Event) -> arenascope.Plan | Prediction | str | None:
            assert model is not None
            if runtime.has_plans:
                return runtime.plan(model, shapes, values, cancel, limit)
            model.resolve(shapes, values=values, cancel=cancel)
            try:
                return runtime.predict(model, shapes, values, cancel) if predicts else None
            except UnpredictableError as error:
                return f"No prediction: {error.reason}."
            except UnavailableError:
                return "ONNX Runtime is not available."
            except (arenascope.ModelError, arenascope.SessionError) as error:
                return str(error)

        if model is not None:
            self._planner.start(foresee, self._take_outcome, self._take_refusal)
        self.inputs_changed.emit()

    def _take_outcome(self, outcome: arenascope.Plan | Prediction | str | None) -> None:
        self._forget()
        match outcome:
            case arenascope.Plan():
                self.plan = outcome
            case Prediction():
                self.prediction = outcome
            case str():
                self.why_unpredicted = outcome
        self.plan_changed.emit()

    def _take_refusal(self, error: Exception) -> None:
        self._forget()
        self.plan_failure = describe(error)
        self.plan_changed.emit()
