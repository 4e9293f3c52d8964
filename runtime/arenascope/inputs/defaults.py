"""Finds default sizes at which a model plans, starting from guesses and following its refusals."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from arenascope.errors import Error, ShapeError
from arenascope.inputs.binding import Defaults
from arenascope.inputs.guesses import guess_rank, guess_size
from arenascope.inputs.signature import Signature
from arenascope.inputs.uses import GraphIndex
from arenascope.limits import MAX_RANK

Sizes = dict[str, int]
Probe = Callable[[Defaults], tuple[Error, int] | None]
"""Plans at the given sizes. None if that works; else the error, and how far into the graph it arose."""

COMMON_SIZES = (
    1,
    2,
    4,
    8,
    16,
    32,
    64,
    128,
    256,
    512,
    1024,
    3,
    224,
    28,
    299,
    384,
    640,
    80,
    2048,
    4096,
    16_000,
)

_RANKS = (2, 4, 3, 1, 5, 0)
_MAX_PROBES = 500
_MAX_HINTED = 1 << 24


def find_defaults(signature: Signature, index: GraphIndex, probe: Probe) -> Defaults:
    """Sizes that `probe` accepts, or the first guess if none are found."""
    starts = first_guesses(signature, index)
    if len(starts) == 1 and not starts[0].sizes:
        return starts[0]
    return _search(starts, probe) or starts[0]


def first_guesses(signature: Signature, index: GraphIndex) -> list[Defaults]:
    """One guess, or one for each likely rank where an input's is unknown."""
    known = {name: guess_rank(index, name) for name in signature.unranked}
    starts = []
    for common_rank in _RANKS if None in known.values() else _RANKS[:1]:
        ranks = {name: common_rank if rank is None else min(rank, MAX_RANK) for name, rank in known.items()}
        ranked = signature.with_ranks(ranks)
        starts.append(Defaults({name: guess_size(ranked, name) for name in ranked.free}, ranks))
    return starts


def _search(starts: list[Defaults], probe: Probe) -> Defaults | None:
    """Tries next the changes to whichever sizes got furthest through the graph, the oldest first."""
    order = itertools.count()
    queue: list[tuple[float, int, Iterator[Defaults]]] = [(-math.inf, next(order), iter(starts))]
    tried: set[tuple[tuple[str, int], ...]] = set()
    while queue and len(tried) < _MAX_PROBES:
        candidate = next(queue[0][2], None)
        if candidate is None:
            heapq.heappop(queue)
            continue
        key = (*candidate.sizes.items(), *candidate.ranks.items())
        if key in tried:
            continue
        tried.add(key)
        refusal = probe(candidate)
        if refusal is None:
            return candidate
        error, progress = refusal
        # A change that the error itself suggests comes before blind ones, which mends one node in steps.
        for bonus, changes in ((0.5, _hinted(candidate.sizes, error)), (0.0, _blind(candidate.sizes))):
            heapq.heappush(queue, (-progress - bonus, next(order), _changed(candidate, changes)))
    return None


def _changed(base: Defaults, changes: Iterator[Sizes]) -> Iterator[Defaults]:
    return (Defaults({**base.sizes, **change}, base.ranks) for change in changes)


def _hinted(sizes: Mapping[str, int], error: Error) -> Iterator[Sizes]:
    """Changes that would make the two sizes in the error agree."""
    if not isinstance(error, ShapeError) or error.found is None or error.expected is None:
        return
    pairs = [(int(error.found), int(error.expected)), (int(error.expected), int(error.found))]
    groups = _groups(sizes)
    for found, expected in pairs:
        if 0 <= expected <= _MAX_HINTED:
            yield from (dict.fromkeys(group, expected) for group in groups if sizes[group[0]] == found)
    found, expected = pairs[0]
    if found <= 0 or expected <= 0:
        return
    for group in groups:
        # The size may be a product of the group's dimensions, as after flattening an image.
        size = sizes[group[0]] * (expected / found) ** (1 / len(group))
        if 1 <= size <= _MAX_HINTED and math.isclose(size, round(size)):
            yield dict.fromkeys(group, round(size))


def _blind(sizes: Mapping[str, int]) -> Iterator[Sizes]:
    groups = _groups(sizes)
    for factor in (2, 4):
        yield from (
            dict.fromkeys(group, max(sizes[group[0]], 1) * factor)
            for group in groups
            if sizes[group[0]] < 512
        )
    for size in COMMON_SIZES:
        yield from (dict.fromkeys(group, size) for group in groups)


def _groups(sizes: Mapping[str, int]) -> list[list[str]]:
    """The dimensions of equal size together, such as height and width, then each alone. The batch is last."""
    equal = defaultdict(list)
    for name, size in sorted(sizes.items(), key=lambda item: -item[1]):
        equal[size].append(name)
    together = [names for names in equal.values() if len(names) > 1]
    return together + [[name] for names in equal.values() for name in names]
