"""What a run needs on some runtime, whose figure that is, and how it is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from arenascope import InputError, Plan, format_bytes
from arenascope_app.monitor.target import Basis, Target
from arenascope_app.prediction import Parts, Prediction
from arenascope_app.prediction.answer import Scope

UPPER_BOUND = "Sizes depend on the data, so this is an upper bound: the most that any data can need."

PARTS = {
    "context": ("Context", "The provider's own memory on the GPU, with its libraries."),
    "weights": ("Weights", "Inside and outside the arena. No shape changes them."),
    "tensors": ("Tensors", "The most that are alive at once, with the kernels' scratch."),
    "pattern_block": (
        "Pattern's block",
        "From a shape's second run on, all its tensors are asked for as one new block.",
    ),
    "rounding": ("Rounding", "The rest of the arena: gaps, and what it took beyond the request."),
}
"""The name and meaning of each field of `Parts`."""


_PHASES = {"encoder": "The encoder", "prompt": "The prompt", "decoding": "The last token"}


def split_of(total: int, **parts: int) -> dict[str, int]:
    """An estimate for a GPU has the cache on the host, so no part may take more than is left."""
    split: dict[str, int] = {}
    for name, nbytes in parts.items():
        split[name] = min(nbytes, total - sum(split.values()))
    return {**split, "rest": total - sum(split.values())}


class MustMeasureError(InputError):
    """Only running the model can answer. The front end says how to ask for that."""


@dataclass(frozen=True)
class Origin:
    """Stands beside every figure."""

    target: Target
    basis: Basis
    version: str = ""  # of a runtime that is not ours
    scope: Scope | None = None  # of a prediction

    @property
    def is_estimate(self) -> bool:
        return self.scope is not None and self.scope.is_estimate

    @property
    def text(self) -> str:
        """Such as `ONNX Runtime 1.32.0, CPU, predicted`."""
        runtime = f"{self.target.runtime} {self.version}".strip()
        return ", ".join((runtime, *self.target.traits, self.basis + " as an estimate" * self.is_estimate))


@dataclass(frozen=True)
class Need:
    """The memory of a session at one shape. A `partial` one covers only the start of the run."""

    origin: Origin
    dimensions: Mapping[str, int]
    constant_bytes: int
    required_bytes: int
    arena_bytes: int
    fixed_bytes: int = 0
    partial: bool = False
    upper_bound: bool = False  # no data can need more, and most needs less
    is_whole_process: bool = False  # the arena could not be read, and `arena_bytes` is all the process has
    cache_bytes: int = 0  # part of the arena
    # What the figures come from, if from either.
    plan: Plan | None = field(default=None, compare=False)
    prediction: Prediction | None = field(default=None, compare=False)

    @classmethod
    def of(cls, source: Plan | Prediction, origin: Origin) -> "Need":
        sizes = source.constant_bytes, source.required_bytes, source.arena_bytes
        need = cls(origin, source.dimensions, *sizes, cache_bytes=source.cache_bytes)
        if isinstance(source, Prediction):
            return replace(need, fixed_bytes=source.fixed_bytes, prediction=source)
        return replace(need, partial=source.partial, upper_bound=source.upper_bound, plan=source)

    @property
    def total_bytes(self) -> int:
        """What a budget applies to."""
        return self.constant_bytes + self.arena_bytes + self.fixed_bytes

    @property
    def own_bytes(self) -> int:
        """What the model keeps to itself where it shares an arena."""
        return self.constant_bytes + (self.plan.cache_arena_bytes if self.plan else 0)

    @property
    def split(self) -> dict[str, int] | None:
        """A generation's total as weights, cache, logits and the rest."""
        if self.plan and self.plan.generation:
            weights, logits = self.constant_bytes, self.plan.generation.logits_bytes
        elif self.prediction and self.prediction.logits_bytes:
            weights, logits = self.prediction.parts.weights, self.prediction.logits_bytes
        else:
            return None
        return split_of(self.total_bytes, weights=weights, cache=self.cache_bytes, logits=logits)

    @property
    def bytes_per_token(self) -> int | None:
        """What the cache of one conversation grows by."""
        if self.plan:
            return self.plan.generation.bytes_per_token if self.plan.generation else None
        return (self.prediction and self.prediction.bytes_per_token) or None

    @property
    def generation_text(self) -> str:
        if not self.split:
            return ""
        text = f"Each token adds {format_bytes(self.bytes_per_token or 0)} to a conversation's cache."
        if not (self.plan and (generation := self.plan.generation)):
            return text
        pieces = f" The prompt goes in {generation.prompt_pieces:,} pieces." * (generation.prompt_pieces > 1)
        return f"{text} {_PHASES[generation.phase]} needs most.{pieces}"

    @property
    def parts(self) -> Parts | None:
        """In the same terms for every runtime, so that two can be compared."""
        if self.plan is None:
            return self.prediction.parts if self.prediction else None
        tensors = max(self.plan.live_bytes)
        return Parts(0, self.constant_bytes, tensors, 0, self.arena_bytes - tensors)

    @property
    def trust(self) -> str:
        """How far a prediction can be trusted, and what it holds for."""
        if (prediction := self.prediction) is None:
            return ""
        return f"This is {prediction.accuracy}. It holds for {prediction.scope.conditions}."

    @property
    def text(self) -> str:
        """Such as `at most 1 MiB (16 B weights, 1 MiB arena)`."""
        bound = "at least " if self.partial else "at most " if self.upper_bound else ""
        fixed = f"{format_bytes(self.fixed_bytes)} context, " if self.fixed_bytes else ""
        weights = "weights outside the arena" if self.origin.version else "weights"
        parts = (
            f"{fixed}{format_bytes(self.constant_bytes)} {weights}, {format_bytes(self.arena_bytes)} arena"
        )
        if split := self.split:
            parts = ", ".join(f"{format_bytes(nbytes)} {name}" for name, nbytes in split.items())
        elif self.cache_bytes:
            parts += f" with {format_bytes(self.cache_bytes)} of cache"
        parts = "the whole process" if self.is_whole_process else parts
        return f"{bound}{format_bytes(self.total_bytes)} ({parts})"
