"""What the worker reports. Every event is frozen, so it can cross threads."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import arenascope
from arenascope_app.monitor.failures import Failure
from arenascope_app.monitor.history_file import NodeUse
from arenascope_app.monitor.requests import SessionOptions, WorkerRequest
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.target import Target


@dataclass(frozen=True, slots=True)
class ModelOpened:
    """Sent before the session is tried, so that planning works without one. Its dimensions are known."""

    model: AnyModel
    options: SessionOptions
    name: str = ""  # where it is not the model's own
    kept: tuple[AnyModel, ...] = ()  # the others that stay open
    replaced: AnyModel | None = None  # the one whose place among them it takes


class Holding(NamedTuple):
    """A model's bytes or, with no `model`, those of the arena that all share."""

    model: AnyModel | None
    nbytes: int


@dataclass(frozen=True, slots=True)
class Recorded:
    """A new row for the history. A run brings the details of its `RunResult`."""

    snapshot: Snapshot
    job: int
    target: Target
    aside: bool  # of a request with a target of its own, which leaves the chosen one as it is
    plan: arenascope.Plan | None = None
    step_ms: tuple[float, ...] | None = None
    nodes: tuple[NodeUse, ...] = ()
    tokens: Any = None
    model: AnyModel | None = None
    card: tuple[Holding, ...] = ()  # what each open model has now, if there are several


@dataclass(frozen=True, slots=True)
class Failed:
    """Something to tell the user. After a failed run or session, this follows the `failed` row."""

    failure: Failure
    job: int
    request: WorkerRequest


@dataclass(frozen=True, slots=True)
class Finished:
    """A job is over. `ok` is false if any part of it failed or was cancelled."""

    job: int
    request: WorkerRequest
    ok: bool


Event = ModelOpened | Recorded | Failed | Finished
