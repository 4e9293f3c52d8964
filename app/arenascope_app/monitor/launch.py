"""What the command line hands to the window."""

from dataclasses import dataclass, field
from pathlib import Path

from arenascope_app.monitor.requests import OpenModel, RunRequest, SessionOptions


@dataclass(frozen=True)
class LaunchOptions:
    path: Path | None = None  # opened as if it were dropped: a model, a history or a profile
    session: SessionOptions = field(default_factory=SessionOptions)  # None in it means "as remembered"
    runs: tuple[RunRequest, ...] = ()  # enqueued after the model
    csv: Path | None = None  # snapshots are written here as they come
    loaded: tuple[OpenModel, ...] = ()  # the models that the caller has made of `path`, and any others
    runtime_given: bool = False  # or else the one that was chosen last takes the place of the session's
