"""What is planned and run, and the words that say whose figures come of it."""

from dataclasses import dataclass, replace
from typing import Literal

from arenascope import Adapter, Plan
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME, UNKNOWN_RUNTIME, Snapshot
from arenascope_app.ort.settings import full_name, short_name
from arenascope_app.prediction import Setup

Basis = Literal["planned", "predicted", "measured"]


@dataclass(frozen=True, kw_only=True)
class Target:
    """Everything but the model and its inputs that a figure depends on. Keys sessions and histories."""

    runtime: str = OUR_RUNTIME
    optimize: bool = True
    adapter: Adapter | int | str | None = None  # found already, or as the user asked for it
    make_fit: bool = False  # ours only: slice and stream to keep within a budget or limit
    provider: str | None = None  # this and the next two are ONNX Runtime's; it becomes a full name
    python: str | None = None  # the interpreter that has it, if not ours
    options: tuple[tuple[str, str], ...] = ()  # as `ort.settings` reads them

    def __post_init__(self) -> None:
        if self.runtime == ONNX_RUNTIME:  # so that one target has one spelling
            object.__setattr__(self, "provider", full_name(self.provider))
            object.__setattr__(self, "options", tuple(sorted(dict(self.options).items())))

    @classmethod
    def of_plan(cls, plan: Plan) -> "Target":
        return cls(optimize=plan.optimized, make_fit=plan.budget_bytes is not None)

    @property
    def settings(self) -> str:
        """The options as `KEY=VALUE`, with spaces between."""
        return " ".join(f"{key}={value}" for key, value in self.options)

    @property
    def setup(self) -> Setup:
        """For a prediction."""
        return Setup(provider=self.provider, python=self.python, options=self.options, optimize=self.optimize)

    @property
    def found_adapter(self) -> Adapter | None:
        """Plans keep to its block size. Without one they need no device."""
        return self.adapter if isinstance(self.adapter, Adapter) else None

    @property
    def on_any_adapter(self) -> "Target":
        return replace(self, adapter=None)

    @property
    def traits(self) -> tuple[str, ...]:
        """What sets this target apart from its runtime's plain one, in words."""
        return _traits(self.provider or "", self.settings, self.optimize, self.make_fit)

    @property
    def title(self) -> str:
        """Such as `Arenascope, as written`."""
        return ", ".join((self.runtime, *self.traits))

    def whose(self, basis: Basis) -> str:
        """The words that stand beside a figure, such as `Arenascope, planned`."""
        return f"{self.title}, {basis}"

    def name_of(self, model: str) -> str:
        """What a model's history on this target is called."""
        runtime = () if self.runtime == OUR_RUNTIME else (self.runtime,)
        return ", ".join((model, *runtime, *self.traits))


def recorded_title(snapshot: Snapshot) -> str:
    """`Target.title` for a row, which also knows the version, and may not know the provider."""
    provider = snapshot.provider or (
        snapshot.adapter if short_name(snapshot.adapter) != snapshot.adapter else ""
    )
    runtime = f"{snapshot.runtime} {snapshot.runtime_version}".strip()
    if runtime == UNKNOWN_RUNTIME:
        runtime = "An unknown runtime"
    traits = _traits(provider, snapshot.settings, snapshot.optimize is not False, bool(snapshot.make_fit))
    return ", ".join((runtime, *traits))


def _traits(provider: str, settings: str, optimize: bool, make_fit: bool) -> tuple[str, ...]:
    modes = "" if optimize else "as written", "made to fit" if make_fit else ""
    return tuple(filter(None, (short_name(provider), settings, *modes)))
