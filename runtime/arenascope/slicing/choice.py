"""Chooses the slices, and what waits on the host, that keep a graph within some room in the least time.

It is a shortest path over the boundaries. The figures are estimates: the caller plans the answer to know.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from arenascope.cancellation import check_cancelled
from arenascope.slicing.load import BUS_BYTES_A_SECOND, DEVICE_BYTES_A_SECOND, LAUNCH_SECONDS
from arenascope.slicing.options import Names, Option, Options
from arenascope.slicing.stretch import Division, Slicing
from arenascope.slicing.trail import stretch_of
from arenascope.units import ceil_div

_SMALL_SHARE = 32  # a value below this share of the room is not worth sending to the host
_LONG_LIVES = (16, 3, 1)  # boundaries
_COUNTS_TRIED = 4  # a few more slices may come out even


@dataclass(frozen=True)
class Terms:
    room: int
    most_slices: int
    is_for_file: bool = False  # nothing can wait on the host, and results are joined by a copy
    is_inner: bool = False  # the graph is one slice of another
    streamed_share: float = 0  # of the weights
    on_host: Names = frozenset()  # the inputs that are there in any case


class Part(NamedTuple):
    """The ground's nodes from `start` to before `end`. `room` is what is left for one slice's tensors."""

    start: int
    end: int
    slicing: Slicing | None
    room: int
    fits: bool


class Choice(NamedTuple):
    parts: list[Part]
    on_host: Names
    excess: float  # the bytes by which it misses the room
    seconds: float  # that it adds


class _Path(NamedTuple):
    excess: float
    seconds: float
    last: int = 0
    on_host: Names = frozenset()
    earlier: "_Path | None" = None
    option: Option | None = None
    step: int = 0
    fixed_bytes: float = 0
    need: float = 0

    @property
    def cost(self) -> tuple[float, float]:
        return self.excess, self.seconds


def choose(options: Options, terms: Terms) -> Choice:
    return _Search(options, terms).run()


class _Search:
    def __init__(self, options: Options, terms: Terms) -> None:
        self._options, self._terms = options, terms
        self._states = self._host_sets()

    def run(self) -> Choice:
        options, room = self._options, self._terms.room
        paths = [[self._first(names) for names in self._states[0]]]
        latest_hot = -1
        for last in range(1, len(options.boundaries)):
            check_cancelled()
            latest_hot = last - 1 if options.peak_bytes(last - 1, last) > room else latest_hot
            ending = options.ending_at(last) if latest_hot >= 0 else []
            offered = [each for each in ending if each.first <= latest_hot]
            paths.append([self._best(paths, last, names, offered) for names in self._states[last]])
        ends = [(path.excess, path.seconds + self._anyway(-1, path.on_host)) for path in paths[-1]]
        return self._choice(paths[-1][ends.index(min(ends))])

    def _first(self, on_host: Names) -> _Path:
        need = self._options.held_bytes(self._options.alive[0] - on_host)
        return _Path(max(need - self._terms.room, 0), self._anyway(0, on_host), 0, on_host)

    def _anyway(self, boundary: int, on_host: Names) -> float:
        """A run's inputs and outputs cross the bus wherever they lie, and a little quicker in one piece."""
        return 0 if self._terms.is_inner else 0.9 * self._bus(self._options.alive[boundary] - on_host)

    def _host_sets(self) -> list[list[Names]]:
        """At each boundary the host has nothing, what lives long, or all that is large."""
        options, terms = self._options, self._terms
        least = terms.room // _SMALL_SHARE
        lives: dict[str, int] = {}
        for names in () if terms.is_for_file else options.alive:
            for name in names:
                if options.ground.may_move(name) and options.held_bytes([name]) > least:
                    lives[name] = lives.get(name, 0) + 1
        long_lived = [{name for name, count in lives.items() if count >= life} for life in _LONG_LIVES]
        return [
            list(dict.fromkeys(names & {*terms.on_host, *more} for more in ((), *long_lived)))
            for names in options.alive
        ]

    def _bus(self, names: Collection[str]) -> float:
        return self._options.own_bytes(names) / BUS_BYTES_A_SECOND + LAUNCH_SECONDS * len(names)

    def _best(self, paths: list[list[_Path]], last: int, names: Names, offered: list[Option]) -> _Path:
        best = min((self._whole(earlier, last, names) for earlier in paths[-1]), key=lambda path: path.cost)
        for option in offered:
            for earlier in paths[option.first]:
                if earlier.cost < best.cost:
                    path = self._sliced(earlier, last, names, option)
                    best = path if path.cost < best.cost else best
        return best

    def _whole(self, earlier: _Path, last: int, names: Names) -> _Path:
        options, read = self._options, self._options.read[last - 1]
        before = options.alive[last - 1]
        spared = options.held_bytes(before) - options.held_bytes(before - (earlier.on_host - read))
        need = options.peak_bytes(last - 1, last) - spared
        seconds = self._bus(earlier.on_host & read) + self._bus(names - earlier.on_host)
        excess = max(earlier.excess, need - self._terms.room)
        return _Path(excess, earlier.seconds + seconds, last, names, earlier, need=need)

    def _sliced(self, earlier: _Path, last: int, names: Names, option: Option) -> _Path:
        options, terms, on_host = self._options, self._terms, earlier.on_host | names
        gathered = options.own_bytes(option.results - (on_host - option.read_whole))
        fixed = options.held_bytes(option.lasting - (on_host - option.read_whole)) + gathered
        around = options.held_bytes(options.alive[option.first] - (earlier.on_host - option.read_whole))
        fetched = option.operands & on_host
        cut_bytes = max(option.cut_bytes + options.own_bytes(fetched), 1)

        units = int((option.extent - option.halo) // option.unit)
        most = int(((terms.room - fixed) / cut_bytes * option.extent - option.halo) // option.unit)
        fewest = max(min(ceil_div(units, max(most, 1)), terms.most_slices), 2)
        work = option.effort.seconds + self._bus(fetched)
        each = option.effort.overhead + option.effort.weight_bytes * terms.streamed_share / BUS_BYTES_A_SECOND

        def share(step: int) -> float:
            return (step * option.unit + option.halo) / option.extent

        def seconds(step: int) -> float:
            count = ceil_div(units, step)
            return work * count * share(step) - option.effort.seconds + each * (count - 1)

        step = min((ceil_div(units, fewest + more) for more in range(_COUNTS_TRIED)), key=seconds)
        need = max(
            fixed + cut_bytes * share(step), around + option.whole_bytes + gathered * bool(option.whole_bytes)
        )
        if terms.is_for_file:
            need = max(need, options.held_bytes(options.alive[last]) + gathered)
        moving = self._bus(names - earlier.on_host) + self._bus(on_host & option.read_whole)
        added = seconds(step) + moving + 2 * gathered / DEVICE_BYTES_A_SECOND
        excess = max(earlier.excess, need - terms.room)
        return _Path(excess, earlier.seconds + added, last, names, earlier, option, step, fixed, need)

    def _choice(self, final: _Path) -> Choice:
        options, room = self._options, self._terms.room
        parts, on_host, path = [], set(final.on_host), final
        while earlier := path.earlier:
            start, end, slicing = options.boundaries[earlier.last], options.boundaries[path.last], None
            if option := path.option:
                stretch = stretch_of(options.ground, start, end, option.seed, option.axis)
                if stretch.units > 1:  # its exact halos may leave fewer than was thought
                    step = ceil_div(stretch.units, max(ceil_div(stretch.units, path.step), 2))
                    slicing = Slicing(stretch, Division(stretch.units, step))
            parts.append(Part(start, end, slicing, int(room - path.fixed_bytes), path.need <= room))
            on_host |= earlier.on_host
            path = earlier
        return Choice(parts[::-1], frozenset(on_host), final.excess, final.seconds)
