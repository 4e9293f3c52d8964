"""The ways to run the nodes between two boundaries, and what each holds on the device."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from arenascope.cancellation import check_cancelled, checked
from arenascope.ir.tensor import Storage, TensorList
from arenascope.slicing.ground import Ground
from arenascope.slicing.load import Effort, Load
from arenascope.slicing.stretch import Stretch
from arenascope.slicing.trail import Trail

Names = frozenset[str]

_MOST_BOUNDARIES = 160
_NEAR = 6  # boundaries that every trail goes back over; every second goes twice as far, and so on


@dataclass(frozen=True, slots=True)
class Option:
    """Slices of the stretch from boundary `first`, along `axis` of `seed`."""

    first: int
    seed: str
    axis: int
    extent: int
    unit: int
    halo: float
    lasting: Names  # alive while the slices run
    operands: Names
    results: Names
    read_whole: Names
    cut_bytes: float  # the peak of what is cut, as if in one slice
    whole_bytes: float  # the peak of what the other nodes make
    effort: Effort  # of the nodes that are cut


class Options:
    """`outside` storages are already counted, by the stretch around this graph."""

    def __init__(self, ground: Ground, load: Load, outside: Collection[Storage] = ()) -> None:
        self.ground, self.load = ground, load
        self._storages = {
            name: x.storage
            for name in checked(ground.last_read)
            if (x := ground.values.get(name)) and not (x.known or x.storage.weight or x.storage in outside)
        }
        self.boundaries = self._boundaries()
        self.alive = [self._alive_at(at) for at in checked(self.boundaries)]
        self.read = [
            frozenset(name for names in ground.reads[start:end] for name in names if name in self._storages)
            for start, end in pairwise(self.boundaries)
        ]
        self._ending: dict[int, list[Option]] = {}

    def held_bytes(self, names: Iterable[str]) -> int:
        return sum([each.nbytes for each in {self._storages[name] for name in names}])

    def own_bytes(self, names: Iterable[str]) -> int:
        """Laid out anew, as a result of slices or on the host."""
        return sum([self.ground.values[name].nbytes for name in names])

    def peak_bytes(self, first: int, last: int) -> float:
        """Between two boundaries, if nothing is sliced."""
        steps = slice(*(self.load.starts[self.boundaries[at]] for at in (first, last)))
        return float(self.load.live[steps].max(initial=self.held_bytes(self.alive[last])))

    def ending_at(self, last: int) -> list[Option]:
        if last not in self._ending:
            self._ending[last] = [
                option
                for seed in self._seeds(last)
                for axis, size in enumerate(self.ground.shape(seed))
                if size > 1
                for option in self._along(last, seed, axis)
            ]
        return self._ending[last]

    def withdraw(self, stretch: Stretch) -> None:
        """It is offered no more, nor are those that go on from it further back."""
        last = self.boundaries.index(stretch.end)
        self._ending[last] = [
            each
            for each in self.ending_at(last)
            if (each.seed, each.axis) != (stretch.seed, stretch.axis)
            or self.boundaries[each.first] > stretch.start
        ]

    def _alive_at(self, at: int) -> Names:
        made_at, last_read = self.ground.made_at, self.ground.last_read
        return frozenset(name for name in self._storages if made_at.get(name, -1) < at <= last_read[name])

    def _boundaries(self) -> list[int]:
        """One between each two steps, where least is alive, which is seldom inside a fusion."""
        ground, starts = self.ground, self.load.starts
        spans: dict[Storage, tuple[int, int]] = {}
        for name, storage in checked(self._storages.items()):
            made, read = ground.made_at.get(name, -1), ground.last_read[name]
            first, last = spans.get(storage, (made, read))
            spans[storage] = min(first, made), max(last, read)
        changes = np.zeros(len(ground.nodes) + 2)
        for storage, (first, last) in spans.items():
            changes[first + 1] += storage.nbytes
            changes[last + 1] -= storage.nbytes
        alive = np.cumsum(changes)
        steps = starts[ground.traced]
        narrowest: dict[int, int] = {}
        for at in range(1, ground.traced):
            gap = starts[at] * min(_MOST_BOUNDARIES, steps) // max(steps, 1)
            least = alive[narrowest[gap]] if gap in narrowest else np.inf
            # A view belongs with its readers, which give the new axes their meaning.
            is_better = alive[at] < least or (alive[at] == least and not self._views(at - 1))
            if 0 < starts[at] < steps and is_better:
                narrowest[gap] = at
        return sorted({0, *narrowest.values(), ground.traced})

    def _views(self, at: int) -> bool:
        read = {self._storages.get(name) for name in self.ground.reads[at]}
        return any(
            self._storages[name] in read for name in self.ground.nodes[at].outputs if name in self._storages
        )

    def _seeds(self, last: int) -> list[str]:
        """The latest result that lives on, and the largest of those made since the boundary before."""
        ground = self.ground
        made = sorted(
            (n for n in self.alive[last] if n in ground.made_at), key=lambda n: (ground.made_at[n], n)
        )
        recent = [name for name in made if ground.made_at[name] >= self.boundaries[last - 1]]
        largest = sorted(recent, key=lambda name: ground.values[name].nbytes)
        return list(dict.fromkeys([*made[-1:], *largest[-1:]]))

    def _along(self, last: int, seed: str, axis: int) -> Iterator[Option]:
        ground, load, end = self.ground, self.load, self.boundaries[last]
        behind = len(self.boundaries) - 1 - last
        reach = _NEAR * (behind & -behind) if behind else last
        trail = Trail(ground, end, seed, axis)
        cut_live, whole_live = np.zeros((2, load.starts[end]))
        effort, read_ahead = np.zeros(3), set[str]()
        for first in range(last - 1, max(last - reach, 0) - 1, -1):
            check_cancelled()
            joined = len(trail.members)
            while trail.start > self.boundaries[first]:
                if not trail.extend():
                    return
                is_cut = trail.start in trail.members
                for stay in load.born[trail.start]:
                    (cut_live if is_cut else whole_live)[stay.first : stay.last + 1] += stay.nbytes
                if is_cut:
                    effort += load.efforts[trail.start]
                else:
                    read_ahead.update(ground.reads[trail.start])
            if trail.extent - trail.depth < 2 * trail.unit or (not trail.members and first < last - 2):
                return
            distance = last - first
            is_offered = distance <= 2 * _NEAR or not first or (len(self.boundaries) - 1 - first) % 4 == 0
            if len(trail.members) > joined and is_offered and self._can_be_copied(trail):
                steps = slice(load.starts[trail.start], None)
                alive = {name for name in self.alive[last] if ground.made_at.get(name) not in trail.behind}
                yield Option(
                    first,
                    seed,
                    axis,
                    trail.extent,
                    trail.unit,
                    trail.depth,
                    lasting=self._held([*alive, *trail.operands, *trail.read_whole]) - {*trail.results},
                    operands=self._held(trail.operands),
                    results=frozenset(trail.results),
                    read_whole=self._held(trail.read_whole | read_ahead & self.alive[first]),
                    cut_bytes=float(cut_live[steps].max(initial=0)),
                    whole_bytes=float(whole_live[steps].max(initial=0)),
                    effort=Effort(*effort.tolist()),
                )

    def _held(self, names: Iterable[str]) -> Names:
        return frozenset([name for name in names if name in self._storages])

    def _can_be_copied(self, trail: Trail) -> bool:
        values = [self.ground.values[name] for name in (*trail.operands, *trail.results)]
        return all(x.dtype.bits >= 8 and not isinstance(x, TensorList) for x in values)
