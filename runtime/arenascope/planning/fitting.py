"""Finds the graph, sliced or not, with which a run meets its budget soonest.

The answer follows from the shapes alone, so a plan and a session's run agree on it whatever their values.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from arenascope.axes import inputs_of
from arenascope.ir.graph import Graph, Value
from arenascope.ir.tensor import Shape
from arenascope.kernels.builder import UnrepeatableError
from arenascope.passes import Prepared
from arenascope.plan import arena_capacity
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.scheduler import schedule
from arenascope.planning.streaming import REREADS, whole_reads
from arenascope.planning.target import Target
from arenascope.planning.weighing import options_of
from arenascope.slicing import Body, Choice, Options, Part, Rewriter, Terms, choose
from arenascope.slicing.load import BUS_BYTES_A_SECOND
from arenascope.units import MIB

MOST_LAUNCHES = 250_000
"""That slices may make of one run. Each is recorded on the host."""

_MOST_NESTED = 3
_ATTEMPTS = 6
_WELL_USED = 0.8  # of the room; the estimates err both ways
_CLOSE = 1.15
_STREAMING_MUST_GAIN = 2  # where slices alone would do, since each move of the weights allocates anew


def made_to_fit(prepared: Prepared, shapes: Mapping[str, Shape], target: Target) -> Prepared:
    """If none meets the budget, the one that needs least, which is the same for every budget."""
    return _Fitting(prepared, shapes, target).run()


class _Fitting:
    def __init__(self, prepared: Prepared, shapes: Mapping[str, Shape], target: Target) -> None:
        assert target.budget_bytes is not None
        self._prepared, self._shapes = prepared, shapes
        self._budget, self._block_bytes = target.budget_bytes, target.block_bytes
        self._plain_target = replace(target, budget_bytes=None, streamed=frozenset())
        self._plain = self._planned(prepared)
        self._weights = [weight for weight in prepared.weights if weight not in target.streamed]
        self._weight_bytes = sum(weight.nbytes for weight in self._weights)
        reads = whole_reads([step for segment in self._plain.segments for step in segment.steps])
        self._read_whole = [weight.nbytes for weight in self._weights if reads[weight]]
        self._choices: dict[Terms, Choice] = {}

    def run(self) -> Prepared:
        if self._fits(self._plain, self._budget - self._weight_bytes):
            return self._prepared
        for room in sorted(self._rooms(), key=self._estimate):
            if found := self._within(room):
                return found
        least = self._sliced(self._terms(MIB))
        if least and least.required_bytes < self._plain.required_bytes:
            return least.prepared
        return self._prepared

    @cached_property
    def _options(self) -> Options:
        return options_of(self._prepared, inputs_of(self._prepared.graph, self._shapes))

    def _planned(self, prepared: Prepared) -> Schedule:
        return schedule(prepared, Run(self._shapes), self._plain_target, None)

    def _fits(self, planned: Schedule, room: int) -> bool:
        on_device = [s.nbytes for segment in planned.segments for s in segment.offsets if not s.on_host]
        too_large = self._block_bytes is not None and max(on_device, default=0) > self._block_bytes
        return arena_capacity(planned.required_bytes) <= room and not too_large

    def _rooms(self) -> Iterator[int]:
        """For the arena: beside all weights, beside all but the tables, beside fetches, and shares of all."""
        budget, whole = self._budget, arena_capacity(self._plain.required_bytes)
        beside = (self._weight_bytes, sum(self._read_whole), 2 * max(self._read_whole, default=0) + MIB, 0)
        rooms = [*(budget - nbytes for nbytes in beside), budget // 2]
        least = budget - self._weight_bytes
        yield from dict.fromkeys(min(room, whole) // MIB * MIB for room in rooms if room >= max(least, MIB))

    def _fetched_bytes(self, room: int) -> int:
        return max(sum(self._read_whole) - (self._budget - room), 0)

    def _terms(self, room: int, fetched_bytes: int = 0) -> Terms:
        most = max(MOST_LAUNCHES // (2 * self._options.load.starts[-1] + 1), 2)
        if self._block_bytes and self._plain.largest_bytes > self._block_bytes:
            room = min(room, self._block_bytes)
        return Terms(room, most, streamed_share=fetched_bytes / max(sum(self._read_whole), 1))

    def _choice(self, terms: Terms) -> Choice:
        if terms not in self._choices:
            self._choices[terms] = choose(self._options, terms)
        return self._choices[terms]

    def _estimate(self, room: int) -> tuple[bool, float]:
        """Whether it needs slices within slices, and its time."""
        fetched = self._fetched_bytes(room)
        crossings = 1 if self._budget - room >= max(self._read_whole, default=0) else REREADS
        seconds = sum(effort.seconds + effort.overhead for effort in self._options.load.efforts)
        seconds += fetched * crossings / BUS_BYTES_A_SECOND
        choice = (
            None if self._fits(self._plain, room) else self._choice(self._terms(room, fetched * crossings))
        )
        seconds += choice.seconds if choice else 0
        streams = room + self._weight_bytes > self._budget
        return bool(choice and choice.excess), seconds * (_STREAMING_MUST_GAIN if streams else 1)

    def _within(self, room: int) -> Prepared | None:
        """Aims lower or higher, by how far the plan came out from the estimate."""
        if self._fits(self._plain, room):
            return self._prepared
        found, aim, fetched = None, room, self._fetched_bytes(room)
        too_low, too_high, earlier = 0, 4 * room, None
        for _ in range(_ATTEMPTS):
            terms = self._terms(aim, fetched)
            planned = self._sliced(terms)
            required = max(planned.required_bytes, 1) if planned else 2 * room
            if planned and self._fits(planned, room):
                found, too_low = planned.prepared, aim
                if required >= room * _WELL_USED:
                    break
                aim = min(aim * room // required, (aim + too_high) // 2)
            elif self._choice(terms).excess and required == earlier:
                break
            else:
                too_high = aim
                aim = max(min(aim * room // required, aim * 9 // 10), (aim + too_low) // 2)
            earlier = required
            if too_high < too_low * _CLOSE:
                break
        return found

    def _sliced(self, terms: Terms) -> Schedule | None:
        prepared, choice = self._prepared, self._choice(terms)
        rewriter = Rewriter(name for graph in prepared.graph.walk() for name in graph.defined())
        graph = rewriter.rewritten(self._options.ground, choice, partial(self._refined, rewriter, terms, 1))
        try:
            return self._planned(prepared.with_graph(graph, rewriter.constants, choice.on_host))
        except UnrepeatableError:
            return None

    def _refined(self, rewriter: Rewriter, outer: Terms, depth: int, body: Body, part: Part) -> Graph | None:
        assert part.slicing is not None
        most = outer.most_slices // part.slicing.division.count
        if part.fits or depth == _MOST_NESTED or most < 2:
            return None
        alone = replace(body.graph, inputs=tuple(map(Value, body.values)))
        outside = {x.storage for name, x in body.values.items() if name not in body.on_host}
        options = options_of(self._prepared.with_graph(alone, rewriter.constants), body.values, outside)
        room = max(part.room, outer.room // 8)
        terms = replace(outer, room=room, most_slices=most, is_inner=True, on_host=body.on_host)
        refine = partial(self._refined, rewriter, terms, depth + 1)
        return replace(
            rewriter.rewritten(options.ground, choose(options, terms), refine), inputs=body.graph.inputs
        )
