"""All that the worker knows of a runtime. `runtimes.py` picks the implementation for a target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any, Protocol

from arenascope import Dimension, Model, Plan, Stage, TensorInfo
from arenascope_app.monitor.history_file import NodeUse
from arenascope_app.monitor.spec import Shapes
from arenascope_app.prediction import Prediction

Values = Mapping[str, Any]  # input name -> ndarray, number or list
Cells = Mapping[str, Any]  # by the name of a field of Snapshot
Report = Callable[[Cells], None]  # for a row of a generation that is under way
Progress = Callable[[int, int], None]  # bytes done, and in all


class AnyModel(Protocol):
    """A model that some runtime can run. Only an `arenascope.Model` also has weights and plans."""

    @property
    def name(self) -> str: ...
    @property
    def path(self) -> Path | None: ...
    @property
    def warnings(self) -> tuple[str, ...]: ...
    @property
    def inputs(self) -> tuple[TensorInfo, ...]: ...
    @property
    def outputs(self) -> tuple[TensorInfo, ...]: ...
    @property
    def dimensions(self) -> tuple[Dimension, ...]: ...

    def resolve(
        self, shapes: Shapes | None = None, *, values: Values | None = None, cancel: Event | None = None
    ) -> dict[str, int]:
        """The size of every dimension in this run."""

    def make_inputs(
        self, shapes: Shapes | None = None, seed: int = 0, *, values: Values | None = None
    ) -> dict[str, Any]: ...


def stages_of(model: AnyModel | None) -> tuple[Stage, ...]:
    """There are none unless the model generates."""
    return model.stages if isinstance(model, Model) else ()


def kept_state(model: AnyModel | None) -> Mapping[str, str]:
    return model.state if isinstance(model, Model) and model.keeps_state else {}


@dataclass(eq=False)
class Inputs:
    feeds: Mapping[str, Any]
    new_tokens: int = 0  # of a generation
    has_run: bool = False

    @classmethod
    def of(cls, model: AnyModel, shapes: Shapes, values: Values, seed: int) -> "Inputs":
        new_tokens = model.resolve(shapes, values=values)["new"] if stages_of(model) else 0
        return cls(model.make_inputs(shapes, seed, values=values), new_tokens)

    def for_next_run(self, model: AnyModel) -> dict[str, Any]:
        left_out, self.has_run = kept_state(model) if self.has_run else {}, True
        return {name: array for name, array in self.feeds.items() if name not in left_out}


@dataclass(frozen=True, slots=True)
class RunResult:
    wall_ms: float
    cells: Cells = field(default_factory=dict)  # what only a run's row has, beyond `Runtime.info`
    plan: Plan | None = None
    step_ms: tuple[float, ...] | None = None  # of each of the plan's steps, in a profiled run
    nodes: tuple[NodeUse, ...] = ()  # memory by node, largest first, from a runtime that has no plan
    tokens: Any = None  # the array of a generation's new tokens


class Runtime(Protocol):
    """One target's session of one model, for one thread. `load`, `plan` and `predict` need none open."""

    @property
    def in_process(self) -> bool:
        """Whether the session lives in this process, whose memory it would share with a second one."""

    @property
    def has_plans(self) -> bool:
        """Whether `plan` can answer, and runs bring their steps."""

    @property
    def is_open(self) -> bool:
        """Turns false when the session dies. The worker then closes it and runs the rest in a new one."""

    def load(self, path: Path, model: AnyModel | None, cancel: Event) -> AnyModel:
        """The model at `path`, with its dimensions found. `model` is what was read of it before, if any."""

    def plan(
        self, model: AnyModel, shapes: Shapes, values: Values, cancel: Event, memory_limit: int | None = None
    ) -> Plan | None:
        """The steps and tensors of a run, or None where this runtime cannot say them beforehand."""

    def predict(self, model: AnyModel, shapes: Shapes, values: Values, cancel: Event) -> Prediction | None:
        """The totals of a runtime that has no plans. Raises UnpredictableError rather than guess."""

    def open(
        self,
        model: AnyModel,
        memory_limit: int | None,
        progress: Progress,
        cancel: Event,
        sharing: "Sequence[Runtime] | None" = None,
    ) -> None:
        """Start the session. If this raises, nothing is left to close.

        With `sharing` it takes turns in one arena with those sessions, and with any that join it later.
        """

    def set_limit(self, memory_limit: int | None) -> None:
        """For the runs from now on."""

    def prepare(self, shapes: Shapes, values: Values, cancel: Event, seed: int = 0) -> Inputs:
        """The inputs for `run`, which may get them many times. Refuses first what cannot fit."""

    def run(
        self, inputs: Inputs, cancel: Event, *, profile: bool, report: Report = lambda _: None
    ) -> RunResult:
        """For a model that keeps its state, further runs of the same inputs go on with the conversation."""

    def outputs(self, inputs: Inputs, cancel: Event) -> Values:
        """The results of a run that is not measured."""

    def trim(self) -> None:
        """Give back what the arena does not use."""

    def info(self) -> Cells:
        """The session's counters, its process's memory and its device. Answers after a failure too."""

    @property
    def cache_arena_bytes(self) -> int:
        """The part of its arena that it never shares."""

    def close(self) -> None: ...
