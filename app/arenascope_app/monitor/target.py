"""What is planned and run, and the words that say whose figures come of it."""

from dataclasses import dataclass, replace
from typing import Literal

from arenascope import Adapter
from arenascope_app.monitor.snapshot import OUR_RUNTIME

Basis = Literal["planned", "predicted", "measured"]


@dataclass(frozen=True, kw_only=True)
class Target:
    """Everything but the model and its inputs that a figure depends on. Keys sessions and histories."""

    runtime: str = OUR_RUNTIME
    optimize: bool = True
    adapter: Adapter | int | str | None = None  # found already, or as the user asked for it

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
        return () if self.optimize else ("as written",)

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
