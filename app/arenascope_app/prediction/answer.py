"""A prediction: its figures, what they hold for, and how far they can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass

from arenascope import format_bytes


@dataclass(frozen=True, slots=True)
class Parts:
    """Where the total goes. They add up to it."""

    context: int  # the provider's own, with its libraries
    weights: int  # inside and outside the arena
    tensors: int  # the most that are alive at once, with the kernels' scratch
    pattern_block: int  # what the arena grows by when later runs ask for their tensors as one block
    rounding: int  # the rest of the arena's regions


@dataclass(frozen=True, slots=True)
class Scope:
    """What a prediction holds for."""

    version: str
    provider: str  # such as CPU or CUDA
    options: tuple[tuple[str, str], ...]
    is_estimate: bool  # for a GPU that is not at hand, from small runs on the CPU
    error: float | None  # the share by which such predictions are known to miss; an estimate has its range
    generates: bool = False

    @property
    def conditions(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.options) or "default settings"
        return (
            f"ONNX Runtime {self.version}, {self.provider} provider, {settings}; one caller at a time, "
            f"who releases each run's outputs {'after' if self.generates else 'before'} the next"
        )


@dataclass(frozen=True, slots=True)
class Prediction:
    """A fresh session once the shape has run three times, or a session after one run of a sequence."""

    scope: Scope
    dimensions: Mapping[str, int]
    arena_bytes: int  # the most that the arena holds
    required_bytes: int  # the most of it that is in use after a node, as a profile shows it
    constant_bytes: int  # the weights outside the arena
    fixed_bytes: int
    parts: Parts
    low_bytes: int  # a range for the total, which is the total itself where every size has an exact law
    high_bytes: int
    doubtful: tuple[str, ...] = ()  # the operators whose scratch was extrapolated
    cache_bytes: int = 0  # this and the next three are a generation's
    bytes_per_token: int = 0
    logits_bytes: int = 0
    is_thinned: bool = False  # only some of its steps were played

    @property
    def total_bytes(self) -> int:
        """What a budget applies to. For an estimate it is the top of the range."""
        return self.constant_bytes + self.arena_bytes + self.fixed_bytes

    @property
    def accuracy(self) -> str:
        """The words that stand beside the figure."""
        spread = f"{format_bytes(self.low_bytes)} to {format_bytes(self.high_bytes)}"
        if self.scope.is_estimate:
            return f"an estimate made without a GPU: {spread}"
        usual = f"predicted, as a rule within {self.scope.error:.0%}"
        if self.is_thinned:
            return "predicted from a sample of its steps, so the arena may take a region more or less"
        if self.low_bytes == self.high_bytes:
            return usual
        return f"{usual}; the scratch of {', '.join(self.doubtful)} is extrapolated, which allows {spread}"
