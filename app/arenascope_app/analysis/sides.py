"""One side of a comparison, and what only its model can tell: the size that fits, and the outputs."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Event

import numpy as np

import arenascope
from arenascope import InputError, Model
from arenascope_app.analysis.agreement import Outputs, difference
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.other_card import fit_any_card
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.monitor.history import History
from arenascope_app.monitor.runtime import AnyModel, Inputs, Values
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.spec import Shapes
from arenascope_app.monitor.target import Target, recorded_title
from arenascope_app.monitor.verdict import Verdict

_CURVE_POINTS = 6


@dataclass(frozen=True)
class ModelFile:
    """A model that can be read again, for as long as its file stays what it was."""

    path: Path
    stamp: tuple[int, int] | None
    batch: int | None  # where a fixed one was freed
    dimensions: tuple[str, ...]
    loaded: AnyModel | None = field(default=None, compare=False)

    @classmethod
    def of(cls, model: AnyModel | None) -> "ModelFile | None":
        if model is None or model.path is None:
            return None
        dimensions: tuple[str, ...] = ()
        with suppress(InputError):  # an input of unknown rank has no default
            dimensions = tuple(dimension.name for dimension in model.dimensions)
        batch = model.batch if isinstance(model, Model) else None
        return cls(model.path, _stamp(model.path), batch, dimensions)

    def load(self, target: Target, cancel: Event) -> AnyModel:
        if self.stamp is None or _stamp(self.path) != self.stamp:
            raise InputError(f"{self.path.name} has changed or gone since its runs. Open and run it again.")
        if self.loaded is not None:
            return self.loaded
        freed = arenascope.load(self.path, batch=self.batch, cancel=cancel) if self.batch else None
        return runtime_for(target).load(self.path, freed, cancel)


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


@dataclass(frozen=True, eq=False)
class Side:
    """A history, and where it was recorded here, the model and target that made it."""

    name: str
    history: History
    verdict: Verdict
    model: ModelFile | None = None
    target: Target = field(default_factory=Target)
    notes: tuple[str, ...] = ()  # of the reader of its file

    @cached_property
    def last(self) -> Snapshot:
        runs = self.history.rows("run")
        return self.history[int(runs[-1]) if len(runs) else -1]

    @property
    def device(self) -> str:
        row = self.last
        if row.adapter.endswith("ExecutionProvider"):  # all that is known, and `recorded_title` has it
            return ""
        return row.adapter + ", a software adapter" * (row.adapter_kind == "software")

    @property
    def whose(self) -> str:
        return f"{recorded_title(self.last)}, measured" + (f" on {self.device}" if self.device else "")


@dataclass(frozen=True)
class Limit:
    """A side's fit, and its need at some sizes up to there."""

    answer: FitAnswer
    curve: tuple[tuple[int, int], ...]  # the size, and the total

    @property
    def size(self) -> int | None:
        return self.answer.value(self.answer.leading)


def find_limit(
    side: Side, budget: Budget, varied: tuple[str, ...], shapes: Shapes, values: Values, cancel: Event
) -> Limit:
    assert side.model is not None
    model = side.model.load(side.target, cancel)
    target = side.target
    space = ShapeSpace(model, shapes, target, _values_for(model, values), cancel, room=budget.room)
    answer = fit_any_card(space, budget, varied)
    if (top := answer.leading) is None:
        return Limit(answer, ())
    size = top.dimensions[answer.dimension]
    curve = {size: top.total_bytes}
    space = space.on(answer.origin.target).around(top.dimensions).linking(varied)
    if len(varied) == 1 and not target.make_fit and (steps := space.steps(answer.dimension)):
        for point in range(_CURVE_POINTS):
            value = steps.at(steps.index_at_least(max(1, size * point // _CURVE_POINTS)))
            if plan := space.try_plan({answer.dimension: value}):
                curve[value] = space.need_of(plan).total_bytes
    return Limit(answer, tuple(sorted(curve.items())))


@dataclass(frozen=True)
class Sample:
    """One run of the first side, which the others repeat."""

    inputs: Inputs
    outputs: Outputs


def take_sample(side: Side, shapes: Shapes, values: Values, cancel: Event) -> Sample:
    assert side.model is not None
    model = side.model.load(side.target, cancel)
    inputs = Inputs.of(model, shapes, _values_for(model, values), 0)
    return Sample(inputs, _outputs(side, model, inputs, cancel))


def output_difference(side: Side, sample: Sample, cancel: Event) -> float:
    assert side.model is not None
    model = side.model.load(side.target, cancel)
    if {each.name for each in model.inputs} != set(sample.inputs.feeds):
        raise InputError("Its inputs have other names than the first side's.")
    feeds = {each.name: _as_type(sample.inputs.feeds[each.name], each.dtype) for each in model.inputs}
    found = _outputs(side, model, Inputs(feeds, sample.inputs.new_tokens), cancel)
    if not (names := found.keys() & sample.outputs.keys()):
        raise InputError("Its outputs have other names than the first side's.")
    if any(found[name].shape != sample.outputs[name].shape for name in names):
        raise InputError("Its outputs have other shapes than the first side's.")
    return difference({name: sample.outputs[name] for name in names}, found)


def _as_type(array: np.ndarray, dtype: str) -> np.ndarray:
    """A float16 export may want its inputs in float16 too."""
    return (
        array.astype(dtype, copy=False) if dtype.startswith(("float", "bfloat", "int32", "int64")) else array
    )


def _outputs(side: Side, model: AnyModel, inputs: Inputs, cancel: Event) -> Outputs:
    with closing(runtime_for(side.target)) as runtime:
        runtime.open(model, side.last.memory_limit, lambda *_: None, cancel)
        return runtime.outputs(inputs, cancel)


def _values_for(model: AnyModel, values: Values) -> Mapping[str, object]:
    return {each.name: values[each.name] for each in model.inputs if each.name in values}
