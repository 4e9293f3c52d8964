"""A memory budget, and the part of it that is kept free."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

from arenascope import InputError, format_bytes
from arenascope_app.monitor.spec import excerpt, parse_size

Headroom = int | Fraction
"""Bytes, or a share of the budget."""

_PERCENT = re.compile(r"([0-9]{1,2}(?:\.[0-9]{1,6})?)\s*%", re.A)


@dataclass(frozen=True)
class Budget:
    nbytes: int
    headroom: Headroom = 0
    reserved: int = 0  # for other models

    def __post_init__(self) -> None:
        if self.headroom and self.headroom_bytes >= self.nbytes:
            raise InputError(
                f"A headroom of {format_bytes(self.headroom_bytes)} leaves nothing of the budget of "
                f"{format_bytes(self.nbytes)}. Give less headroom, or a share such as 10%."
            )

    @property
    def headroom_bytes(self) -> int:
        return self.headroom if isinstance(self.headroom, int) else math.ceil(self.headroom * self.nbytes)

    @property
    def room(self) -> int:
        """What a run may take."""
        return max(self.nbytes - self.headroom_bytes - self.reserved, 0)

    @property
    def text(self) -> str:
        kept = f" less {format_bytes(self.headroom_bytes)} of headroom" if self.headroom else ""
        taken = f" beside {format_bytes(self.reserved)} of other models" if self.reserved else ""
        return format_bytes(self.nbytes) + kept + taken


def parse_headroom(text: str) -> Headroom:
    """Read `10%` or a SIZE."""
    if "%" not in text:
        return parse_size(text)
    if match := _PERCENT.fullmatch(text.strip()):
        return Fraction(match[1]) / 100
    raise InputError(f"Cannot read the headroom {excerpt(text)}. Write a share below 100%, such as 10%.")
