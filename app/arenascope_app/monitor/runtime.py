"""All that the worker knows of a runtime. `runtimes.py` picks the implementation for a target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any, Protocol

from arenascope import Dimension, Plan, TensorInfo
from arenascope_app.monitor.history_file import NodeUse
from arenascope_app.monitor.spec import Shapes
from arenascope_app.prediction import Prediction

Values = Mapping[str, Any]  # input name -> ndarray, number or list
Cells = Mapping[str, Any]  # by the name of a field of Snapshot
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


@dataclass(frozen=True, slots=True)
class RunResult:
    wall_ms: float
    cells: Cells = field(default_factory=dict)  # what only a run's row has, beyond `Runtime.info`
    plan: Plan | None = None
    step_ms: tuple[float, ...] | None = None  # of each of the plan's steps, in a profiled run
    nodes: tuple[NodeUse, ...] = ()  # memory by node, largest first, from a runtime that has no plan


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

    def open(self, model: AnyModel, memory_limit: int | None, progress: Progress, cancel: Event) -> None:
        """Start the session. If this raises, nothing is left to close."""

    def set_limit(self, memory_limit: int | None) -> None:
        """For the runs from now on."""

    def prepare(self, shapes: Shapes, values: Values, cancel: Event, seed: int = 0) -> Any:
        """The inputs for `run`, which may get them many times. Refuses first what cannot fit."""

    def run(self, inputs: Any, cancel: Event, *, profile: bool) -> RunResult: ...

    def outputs(self, inputs: Any, cancel: Event) -> Values:
        """The results of a run that is not measured."""

    def trim(self) -> None:
        """Give back what the arena does not use."""

    def info(self) -> Cells:
        """The session's counters, its process's memory and its device. Answers after a failure too."""

    def close(self) -> None: ...
