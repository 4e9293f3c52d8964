"""What the worker reports. Every event is frozen, so it can cross threads."""

from dataclasses import dataclass

import arenascope
from arenascope_app.monitor.failures import Failure
from arenascope_app.monitor.requests import Request, SessionOptions
from arenascope_app.monitor.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class ModelOpened:
    """Sent before the session is tried, so that planning works without one.

    `model.dimensions` and `model.weights(optimize=options.optimize)` have been computed by then.
    """

    model: arenascope.Model
    options: SessionOptions


@dataclass(frozen=True, slots=True)
class SessionOpened:
    """Followed by the session's `load` snapshot."""

    session: int
    adapter: arenascope.Adapter
    options: SessionOptions


@dataclass(frozen=True, slots=True)
class Recorded:
    """A new row for the history. `plan` comes with a run, and `step_ms` with a profiled one."""

    snapshot: Snapshot
    job: int
    plan: arenascope.Plan | None = None
    step_ms: tuple[float, ...] | None = None


@dataclass(frozen=True, slots=True)
class Failed:
    """Something to tell the user. After a failed run or session, this follows the `failed` row."""

    failure: Failure
    job: int
    request: Request


@dataclass(frozen=True, slots=True)
class Finished:
    """A job is over. `ok` is false if any part of it failed or was cancelled."""

    job: int
    request: Request
    ok: bool


Event = ModelOpened | SessionOpened | Recorded | Failed | Finished
