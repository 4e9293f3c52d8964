"""Finds default sizes at which a model plans, starting from guesses and following its refusals."""

import heapq
import itertools
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from arenascope.cancellation import checked
from arenascope.inputs.binding import Defaults
from arenascope.inputs.guesses import guess_rank, guess_size
from arenascope.inputs.signature import Signature
from arenascope.inputs.uses import GraphIndex
from arenascope.limits import MAX_RANK


@dataclass(frozen=True)
class Refusal:
    """How far into the graph a plan got, and the two sizes that disagreed there, if there are such."""

    progress: int
    sizes: tuple[int, ...]


Sizes = dict[str, int]
Probe = Callable[[Defaults], Refusal | None]
_Key = tuple[tuple[str, int], ...]

COMMON_SIZES = (*(2**power for power in range(11)), 3, 224, 28, 299, 384, 640, 80, 2048, 4096, 16_000)
"""In the order in which they are tried."""

_RANKS = (2, 4, 3, 1, 5, 0)
_MAX_PROBES = 500
_MAX_DOUBTFUL_PROBES = 12
_OTHER_BATCH = 2
_MAX_HINTED = 1 << 24
_MAX_BISECTED = 1 << 20
_BISECTED_NUDGE = 32  # moves a size of 0 too, and keeps a multiple of 32 one


def find_defaults(signature: Signature, index: GraphIndex, probe: Probe) -> Defaults:
    """Sizes that `probe` accepts, or the first guess if none are found."""
    starts = first_guesses(signature, index)
    if len(starts) == 1 and not starts[0].sizes:
        return starts[0]
    found = _Search(probe).run(starts)
    return _with_batches_of_one(signature.with_ranks(found.ranks), found, probe) if found else starts[0]


def mended(found: Defaults, probe: Probe) -> Defaults:
    """Follows the hints of a stricter `probe`, whose refusals are too doubtful to search blindly for."""
    return _Search(probe, _MAX_DOUBTFUL_PROBES, blind=False).run([found]) or found


def _with_batches_of_one(signature: Signature, found: Defaults, probe: Probe) -> Defaults:
    """A batch of 1 broadcasts against any size, so one on a later axis shows only when it grows."""
    inputs = [each.axes or () for each in signature.inputs.values()]
    batches = {axes[0] for axes in inputs if len(axes) > 1 and found.sizes.get(str(axes[0])) == 1}
    beside = {label for axes in inputs if batches.intersection(axes) for label in axes}
    others = {name: size for name, size in found.sizes.items() if size > 1 and name not in beside}
    grown = _changed(found, dict.fromkeys(map(str, batches), _OTHER_BATCH))
    refusal = probe(grown) if batches and others else None
    joined: Sizes = {}
    for name, size in others.items():
        if refusal is None or size not in refusal.sizes:
            continue
        trial = _changed(grown, {name: _OTHER_BATCH})
        if (after := probe(trial)) is None or after.progress > refusal.progress:
            grown, refusal, joined[name] = trial, after, 1
    settled = _changed(found, joined)
    return settled if joined and probe(settled) is None else found


def first_guesses(signature: Signature, index: GraphIndex) -> list[Defaults]:
    """One guess, or one for each likely rank where an input's is unknown."""
    known = {name: guess_rank(index, name) for name in checked(signature.unranked)}
    starts = []
    for common_rank in _RANKS if None in known.values() else _RANKS[:1]:
        ranks = {name: common_rank if rank is None else min(rank, MAX_RANK) for name, rank in known.items()}
        ranked = signature.with_ranks(ranks)
        starts.append(
            Defaults({name: guess_size(ranked, index, name) for name in checked(ranked.free)}, ranks)
        )
    return starts


class _Search:
    """Tries next the changes to whichever sizes got furthest through the graph, the oldest first."""

    def __init__(self, probe: Probe, most: int = _MAX_PROBES, *, blind: bool = True) -> None:
        self._probe = probe
        self._most = most
        self._blind = blind
        self._refusals: dict[_Key, Refusal | None] = {}

    def run(self, starts: list[Defaults]) -> Defaults | None:
        order = itertools.count()
        queue: list[tuple[float, int, Iterator[Defaults]]] = [(-math.inf, next(order), iter(starts))]
        expanded: set[_Key] = set()
        while queue and len(self._refusals) < self._most:
            candidate = next(queue[0][2], None)
            if candidate is None:
                heapq.heappop(queue)
            elif (refusal := self._refusal(candidate)) is None:
                return candidate
            elif _key(candidate) not in expanded:
                expanded.add(_key(candidate))
                changes = itertools.chain(
                    _hinted(candidate.sizes, refusal),
                    self._bisected(candidate, refusal) if self._blind else (),
                    _blind(candidate.sizes) if self._blind else (),
                )
                changed = map(partial(_changed, candidate), changes)
                heapq.heappush(queue, (-refusal.progress, next(order), changed))
        return None

    def _refusal(self, candidate: Defaults) -> Refusal | None:
        if (key := _key(candidate)) not in self._refusals:
            self._refusals[key] = self._probe(candidate)
        return self._refusals[key]

    def _bisected(self, base: Defaults, refusal: Refusal) -> Iterator[Sizes]:
        """For a size that grows with some dimensions in no simple way, as after unpadded convolutions."""
        for group in _groups(base.sizes) if refusal.sizes else ():

            def refusal_at(size: int, group: list[str] = group) -> Refusal | None:
                return self._refusal(_changed(base, dict.fromkeys(group, size)))

            # Of the two sizes that disagree, the one to reach is that which stays when the group moves.
            moved = refusal_at(2 * base.sizes[group[0]] + _BISECTED_NUDGE)
            if moved is None or moved.progress != refusal.progress:
                continue
            targets = set(moved.sizes) & set(refusal.sizes)
            if len(targets) == 1:
                reaches = partial(_reaches, refusal_at, refusal.progress, targets.pop())
                yield dict.fromkeys(group, bisect_left(range(_MAX_BISECTED), True, key=reaches))


def _reaches(refusal_at: Callable[[int], Refusal | None], progress: int, target: int, size: int) -> bool:
    refusal = refusal_at(size)
    if refusal is None or refusal.progress > progress:
        return True
    return refusal.progress == progress and max(refusal.sizes, default=0) > target


def _key(candidate: Defaults) -> _Key:
    return (*candidate.sizes.items(), *candidate.ranks.items())


def _changed(base: Defaults, change: Sizes) -> Defaults:
    return Defaults({**base.sizes, **change}, base.ranks)


def _hinted(sizes: Mapping[str, int], refusal: Refusal) -> Iterator[Sizes]:
    """Changes that would make the two sizes agree, if one is a dimension or a product of dimensions."""
    pairs = list(itertools.permutations(refusal.sizes, 2))
    groups = _groups(sizes)
    for found, expected in pairs:
        if 0 <= expected <= _MAX_HINTED:
            yield from (dict.fromkeys(group, expected) for group in groups if sizes[group[0]] == found)
    for (found, expected), group in itertools.product(pairs, groups):
        if found > 0 and 0 < expected < _MAX_HINTED * found:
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
