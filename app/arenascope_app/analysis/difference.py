"""Why two runtimes need different amounts for one shape, in bytes."""

from dataclasses import asdict, dataclass
from typing import NamedTuple

from arenascope import format_bytes
from arenascope_app.analysis.needs import PARTS, Need


class Part(NamedTuple):
    name: str
    meaning: str
    first_bytes: int
    second_bytes: int

    @property
    def change_bytes(self) -> int:
        return self.second_bytes - self.first_bytes


@dataclass(frozen=True)
class Difference:
    first: Need
    second: Need

    @property
    def parts(self) -> tuple[Part, ...]:
        """They add up to `total`."""
        assert self.first.parts is not None and self.second.parts is not None
        first, second = asdict(self.first.parts), asdict(self.second.parts)
        return tuple(Part(*words, first[key], second[key]) for key, words in PARTS.items())

    @property
    def total(self) -> Part:
        return Part("Total", "What a budget applies to.", self.first.total_bytes, self.second.total_bytes)

    @property
    def text(self) -> str:
        change = self.total.change_bytes
        cause = max(self.parts, key=lambda part: part.change_bytes * (1 if change > 0 else -1))
        return (
            f"{self.second.origin.target.runtime} needs {format_bytes(abs(change))} "
            f"{'more' if change > 0 else 'less'}. The largest part of that: {cause.name.lower()}."
        )
