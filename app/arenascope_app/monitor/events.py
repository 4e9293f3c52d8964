"""What the worker reports. Every event is frozen, so it can cross threads."""

from dataclasses import dataclass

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
