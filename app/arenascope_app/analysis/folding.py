"""Folds what repeats in every layer of a model into one row."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from arenascope import PlanTensor

_LEAST_FOLDED = 3
_NUMBER = re.compile(r"(?<=[./_])\d+(?=[./_]|$)")
_KEY_OR_VALUE = re.compile(r"(?<=[./_])(?:key|value)$")


class _Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> Hashable: ...


Item = TypeVar("Item", bound=_Named)


@dataclass(frozen=True)
class Fold(Generic[Item]):
    """Items of one type and shape, whose names differ only where `name` has a star."""

    name: str
    items: tuple[Item, ...]

    @property
    def first(self) -> Item:
        return self.items[0]

    @property
    def title(self) -> str:
        return self.name if len(self.items) == 1 else f"{self.name} ({len(self.items):,})"


def folded(items: Iterable[Item], trait: Callable[[Item], Hashable] = lambda _: None) -> list[Fold[Item]]:
    """In the order of their first items. Only those with the same `trait` go together."""
    items, groups = list(items), dict[Hashable, list[Item]]()
    keys = [(_KEY_OR_VALUE.sub("*", _NUMBER.sub("*", x.name)), x.dtype, x.shape, trait(x)) for x in items]
    for key, item in zip(keys, items, strict=True):
        groups.setdefault(key, []).append(item)
    folds = []
    for key, item in zip(keys, items, strict=True):
        if len(group := groups[key]) < _LEAST_FOLDED:
            folds.append(Fold(item.name, (item,)))
        elif item is group[0]:
            folds.append(Fold(_common_name([each.name for each in group]), tuple(group)))
    return folds


def _common_name(names: list[str]) -> str:
    pieces = zip(*[re.split(r"([./_])", name) for name in names], strict=False)
    return "".join([each[0] if len(set(each)) == 1 else "*" for each in pieces])


def folded_tensors(tensors: Iterable[PlanTensor]) -> list[Fold[PlanTensor]]:
    """The largest first."""
    return sorted(folded(tensors, lambda tensor: tensor.kind), key=lambda fold: -_bytes_of(fold))


def as_one(fold: Fold[PlanTensor]) -> PlanTensor:
    """For a row of a table: its shape is that of each, and its bytes are those of all."""
    if len(fold.items) == 1:
        return fold.first
    steps = min(each.first_step for each in fold.items), max(each.last_step for each in fold.items)
    return replace(
        fold.first, name=fold.title, nbytes=_bytes_of(fold), first_step=steps[0], last_step=steps[1]
    )


def _bytes_of(fold: Fold[PlanTensor]) -> int:
    return fold.first.nbytes * len(fold.items)
