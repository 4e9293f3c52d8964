"""What the worker can be asked to do. Requests are plain frozen values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from arenascope import format_bytes
from arenascope_app.monitor.runtime import AnyModel, Values
from arenascope_app.monitor.spec import Shapes, format_spec
from arenascope_app.monitor.target import Target
from arenascope_resources import REFERENCE_BATCHES

SOAK_RUNS = 200


@dataclass(frozen=True)
class SessionOptions:
    target: Target = field(default_factory=Target)
    memory_limit: int | None = None  # for all open models together
    share_arena: bool = False


@dataclass(frozen=True)
class OpenModel:
    """Load a model and start a session. If loading fails the old model stays, and later runs are dropped."""

    path: Path
    options: SessionOptions = SessionOptions()
    model: AnyModel | None = None  # where the caller has loaded `path` already
    beside: bool = False  # the other open models stay
    replaces: AnyModel | None = None  # but for this one
    name: str = ""  # that tells it from them

    @property
    def title(self) -> str:
        return f"Open {self.path.name}"


@dataclass(frozen=True)
class CloseModel:
    model: AnyModel
    title = "Close model"


@dataclass(frozen=True)
class NewSession:
    """Replace the session. Without `options` the last ones are kept."""

    options: SessionOptions | None = None
    title = "New session"


@dataclass(frozen=True)
class SetLimit:
    """Change the memory limit, and trim the arena if the session holds more than that."""

    memory_limit: int | None

    @property
    def title(self) -> str:
        return (
            "No memory limit" if self.memory_limit is None else f"Limit to {format_bytes(self.memory_limit)}"
        )


@dataclass(frozen=True)
class Trim:
    model: AnyModel | None = None
    title = "Trim"


@dataclass(frozen=True, kw_only=True)
class Runs:
    """What the requests that run the model have in common."""

    values: Values = field(default_factory=dict)
    model: AnyModel | None = None  # of the open ones; by default the last
    repeats: int = 1  # of each shape, back to back, with the same inputs
    profile: bool = False  # time each step on the GPU
    memory_limit: int | None = None  # for this request only
    target: Target | None = None  # for this request only, in a session that ends with it
    seed: int = 0  # of the generated inputs
    fresh_session: bool = False  # replace a session that has run before
    is_trial: bool = False  # whoever asked expects that it may not fit, and tells the user what came of it

    def shape_list(self) -> Iterator[Shapes]:
        raise NotImplementedError

    @property
    def total(self) -> int:
        raise NotImplementedError


@dataclass(frozen=True)
class Run(Runs):
    shapes: Shapes = field(default_factory=dict)

    def shape_list(self) -> Iterator[Shapes]:
        yield self.shapes

    @property
    def total(self) -> int:
        return self.repeats

    @property
    def title(self) -> str:
        return format_spec(self.shapes) or "Run"


@dataclass(frozen=True)
class Sweep(Runs):
    """Run each of `sizes` for one dimension, with the others as in `shapes`."""

    dimension: str
    sizes: tuple[int, ...]
    shapes: Shapes = field(default_factory=dict)

    def shape_list(self) -> Iterator[Shapes]:
        return ({**self.shapes, self.dimension: size} for size in self.sizes)

    @property
    def total(self) -> int:
        return len(self.sizes) * self.repeats

    @property
    def title(self) -> str:
        span = f" from {self.sizes[0]} to {self.sizes[-1]}" if self.sizes else ""
        return f"Sweep {self.dimension}{span}"


@dataclass(frozen=True)
class Replay(Runs):
    """Run a list of shapes, such as the rows of a shapes file."""

    rows: tuple[Shapes, ...]
    title: str = "Replay"
    notes: tuple[str, ...] = ()  # for the user, about the file that the rows came from

    def shape_list(self) -> Iterator[Shapes]:
        return iter(self.rows)

    @property
    def total(self) -> int:
        return len(self.rows) * self.repeats


@dataclass(frozen=True)
class Soak:
    """Cycle through shapes to gather evidence for the verdict.

    Without `rows` these are the runs that the session made last, with their values, or else the default run.
    """

    rows: tuple[Shapes, ...] = ()
    total: int = SOAK_RUNS
    values: Values = field(default_factory=dict)
    model: AnyModel | None = None
    title = "Soak"


RunRequest = Run | Sweep | Replay | Soak
WorkerRequest = OpenModel | CloseModel | NewSession | SetLimit | Trim | RunRequest

REFERENCE_CASE = Replay(tuple({"batch": batch} for batch in REFERENCE_BATCHES), "Reference case")
"""The runs that make `linear.onnx` grow its arena once and keep it."""
