"""The open model, the inputs of its next run, and their plan."""

from collections.abc import Mapping
from typing import Any

from psygnal import Signal

import arenascope
from arenascope_app.monitor.failures import Failure, describe
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.target import Target
from arenascope_app.state.background import Background


class NextRun:
    model_changed = Signal()  # `inputs_changed` follows
    inputs_changed = Signal()  # `shapes`, `values` or `target`
    plan_changed = Signal()  # `plan` or `plan_failure`, some time after `inputs_changed`

    def __init__(self, target: Target, background: Background) -> None:
        self._planner = background
        self.target = target
        self.model: AnyModel | None = None
        self.shapes: dict[str, int] = {}
        """Dimensions that an array in `values` fixes are left out."""
        self.values: dict[str, Any] = {}
        self.plan: arenascope.Plan | None = None
        """While `planning`, it is still that of the inputs before."""
        self.plan_failure: Failure | None = None

    @property
    def plannable(self) -> arenascope.Model | None:
        """The model, unless only another runtime can read it."""
        return self.model if isinstance(self.model, arenascope.Model) else None

    @property
    def fixed_batch(self) -> int | None:
        """The model's batch, while that is still as it was fixed at export."""
        model = self.plannable
        return model.fixed_batch if model and model.batch is None else None

    @property
    def planning(self) -> bool:
        return self._planner.busy

    def set_model(self, model: AnyModel) -> None:
        self.model, self.values = model, {}
        self.shapes = {dimension.name: dimension.default for dimension in model.dimensions}
        self.plan = self.plan_failure = None
        self.model_changed.emit()
        self._take_inputs()

    def set_target(self, target: Target) -> None:
        if target != self.target:
            self.target = target
            self._take_inputs()

    def set_shapes(self, shapes: Mapping[str, int]) -> None:
        """Changes the dimensions that `shapes` names, where the model has them."""
        merged = {name: shapes.get(name, size) for name, size in self.shapes.items()}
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

    def _take_inputs(self) -> None:
        model, shapes, values, runtime = self.model, self.shapes, self.values, runtime_for(self.target)
        if model is not None:
            self._planner.start(
                lambda cancel: runtime.plan(model, shapes, values, cancel),
                lambda plan: self._set_plan(plan, None),
                lambda error: self._set_plan(None, describe(error)),
            )
        self.inputs_changed.emit()

    def _set_plan(self, plan: arenascope.Plan | None, failure: Failure | None) -> None:
        self.plan, self.plan_failure = plan, failure
        self.plan_changed.emit()
