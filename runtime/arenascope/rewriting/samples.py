"""The sizes at which a rewrite must hold, if it is to pass for holding at all of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from arenascope.axes import Values, inputs_of
from arenascope.errors import InputError, ModelError
from arenascope.inputs.resolver import Resolver
from arenascope.passes import Prepared
from arenascope.planning.weighing import values_of

Candidates = Callable[[int], Sequence[int]]
"""Sizes for the n-th dimension, the most telling first. No two dimensions get the same."""

_PRIMES = (3, 5, 7, 11, 13, 17, 19, 23)


def _prime(index: int) -> int:
    return _PRIMES[index % len(_PRIMES)]


def _round(index: int, beside: int = 0) -> list[int]:
    """Halved again and again, these stay even. Those beside them stay odd, rounded up or down."""
    return [_prime(index) * power + beside for power in (256, 64, 16, 4)]


_KINDS: tuple[Candidates, ...] = (
    lambda index: [_prime(index) * power for power in (1, 4, 32, 64)],
    _round,
    lambda index: _round(index, 1),
    lambda index: _round(index, -1),
    # Shows where a size stops growing, as behind a Slice with a fixed end.
    lambda index: [_prime(index) * power for power in (16_384, 1024, 256, 64)],
)


class Samples(NamedTuple):
    values: list[Values]  # the first is at the sizes that were asked for
    all_moved: bool  # each dimension, so that a size which is the same in all samples is fixed


def samples_of(prepared: Prepared, resolver: Resolver, sizes: Mapping[str, int]) -> Samples:
    def values_at(tried: Mapping[str, int]) -> Values:
        return values_of(prepared, inputs_of(prepared.graph, resolver.case(tried).binding.shapes))

    first = values_at(sizes)
    free = {name: sizes[name] for name in resolver.signature.free}

    def traced(tried: Mapping[str, int]) -> Values | None:
        with suppress(InputError, ModelError):
            values = values_at(tried)
            return values if values.keys() >= first.keys() else None
        return None

    found = {tuple(free.values()): first}
    for candidates in _KINDS:
        tried, values = free, first
        for index, name in enumerate(free):
            if tried[name] == free[name]:
                changed = (tried | change for change in _changes(free, name, candidates(index)))
                tried, values = next(((each, v) for each in changed if (v := traced(each))), (tried, values))
        found[tuple(tried.values())] = values
    return Samples(list(found.values()), all(len(set(each)) > 1 for each in zip(*found, strict=True)))


def _changes(free: Mapping[str, int], name: str, sizes: Sequence[int]) -> Iterator[dict[str, int]]:
    """Dimensions of different names may have to agree."""
    equal = [other for other in free if free[other] == free[name]]
    for group in dict.fromkeys([(name,), tuple(equal)]):
        yield from (dict.fromkeys(group, size) for size in sizes)
