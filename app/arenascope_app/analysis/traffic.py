"""The few requests that stand for a long traffic file where each has to be run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import Self, TypeVar

from arenascope import CancelledError
from arenascope_app.monitor.runtime import AnyModel, Values
from arenascope_app.monitor.spec import Shapes, format_spec

_MOST_HEAVY = 3

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class TrafficSample:
    requests: tuple[Shapes, ...]  # in the traffic's order; all of it, where it is short enough
    heavy: tuple[Shapes, ...]  # likewise: a few that no other request exceeds in every dimension

    @classmethod
    def of(cls, model: AnyModel, rows: Sequence[Shapes], values: Values, most: int, cancel: Event) -> Self:
        """Of more than `most` rows: the outermost shapes, and rows at even distances."""
        first_rows: dict[tuple[int, ...], int] = {}
        seen: set[object] = set()
        for index, shapes in enumerate(rows):
            if id(shapes) in seen:  # the equal rows of a file are one object
                continue
            if cancel.is_set():
                raise CancelledError("The search was cancelled.")
            if (spec := format_spec(shapes)) not in seen:
                first_rows.setdefault(
                    tuple(model.resolve(shapes, values=values, cancel=cancel).values()), index
                )
            seen |= {id(shapes), spec}
        outermost = _outermost(list(first_rows))
        largest = max(outermost, key=lambda sizes: math.prod(size + 1 for size in sizes))

        def rows_of(count: int) -> set[int]:
            return {first_rows[sizes] for sizes in (largest, *spread(outermost, count - 1))}

        heavy, chosen = rows_of(min(_MOST_HEAVY, most)), set(range(min(len(rows), most)))
        if len(rows) > most:
            chosen = heavy | rows_of(max((most - len(heavy)) // 2, 1))
            chosen |= set(spread(range(len(rows)), most - len(chosen)))
        return cls(*(tuple(rows[index] for index in sorted(indices)) for indices in (chosen, heavy)))


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """At most `count` of them at even distances, from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[step * (len(items) - 1) // max(count - 1, 1)] for step in range(count)]


def _outermost(shapes: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    kept: list[tuple[int, ...]] = []
    for sizes in sorted(shapes, reverse=True):  # whatever exceeds a shape comes before it
        if not any(all(a >= b for a, b in zip(other, sizes, strict=False)) for other in reversed(kept)):
            kept.append(sizes)
    return kept
