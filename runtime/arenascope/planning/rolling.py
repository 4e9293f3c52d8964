"""Plans a long Scan for one trip, where every trip is the same but for the rows that it reads and writes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from arenascope.fusion import without_dead_steps
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.builder import Builder, UnrepeatableError
from arenascope.kernels.operations import Domain
from arenascope.ops.control import Stacking
from arenascope.planning.arrangement import arrange_trip
from arenascope.planning.repetition import Carry, Repeat, Track
from arenascope.planning.unrolling import check_steps

MOST_UNROLLED_TRIPS = 1000
"""Unrolled, a Scan can need a row or two less. Above this that is too small a share to pay for each trip."""


@dataclass
class Rolling:
    """`trip(state, rows)` lowers the body. `unused` has the positions of the results that nothing reads."""

    b: Builder
    trip: Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]
    unused: Collection[int]
    optimize: bool

    def roll(
        self, state: Sequence[Tensor], scanned: Sequence[Tensor], stack: Stacking
    ) -> list[Tensor] | None:
        """The last state and the stacked results, or None if the Scan has to be unrolled."""
        if scanned[0].shape[0] <= MOST_UNROLLED_TRIPS or not all(map(_is_plain, scanned)):
            return None
        try:
            # With the real state, which shows what the host would go on computing itself.
            with self.b.aside():
                _require_steady(state, self.trip(state, [x.select(0, 0) for x in scanned]))
            return self._rolled(state, scanned, stack)
        except UnrepeatableError:
            return None

    def _rolled(self, first: Sequence[Tensor], scanned: Sequence[Tensor], stack: Stacking) -> list[Tensor]:
        b, trips = self.b, scanned[0].shape[0]
        tracks: dict[Storage, Track] = {}

        def row_of(rows: Tensor) -> Tensor:
            # An operator that needs an even offset must see an odd one, if any trip has one.
            shown = 1 - rows.offset % 2
            stand_in = Storage(rows.storage.name, rows.dtype, rows.storage.shape)
            tracks[stand_in] = Track(rows, lambda trip: (trip - shown) * rows.strides[0])
            return Tensor(stand_in, rows.shape, rows.strides, rows.offset).select(0, shown)

        state = [b.on_device(x.shape, x.dtype) for x in first]
        with b.aside() as steps:
            results = self.trip(state, [row_of(x) for x in scanned])
            _require_steady(state, results)
            stacked = []
            for position, row in enumerate(results[len(state) :]):
                whole, rows = stack(position, row)
                b.assign(row_of(rows), row)
                stacked.append(whole)
            # A state that is handed on as another must be saved before its own place is written.
            places = {x.storage for x in state}
            following = [b.copy(x) if x.storage in places else x for x in results[: len(state)]]
        if any(isinstance(step, Repeat) for step in steps):
            raise UnrepeatableError
        check_steps(trips * len(steps))

        last = [b.on_device(x.shape, x.dtype) for x in first]
        carries = [
            Carry(out=out, expression=source, domain=Domain.INT, state=x.storage, nodes=b.nodes)
            for out, source, x in zip(last, following, state, strict=True)
        ]
        if self.optimize:
            made = [*[x.storage for x in last], *list(tracks)[len(scanned) :]]
            steps, carries = _pruned(
                steps, carries, {s for at, s in enumerate(made) if at not in self.unused}
            )
            steps = arrange_trip(steps, carries, tracks.keys())
        for x, source in zip(state, first, strict=True):
            b.assign(x, source)
        b.emit(Repeat(trips=trips, body=[*steps, *carries], tracks=tracks))
        return last + stacked


def _is_plain(x: Tensor) -> bool:
    return x.size > 0 and x.dtype.bits >= 8 and not x.known


def _require_steady(state: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    before, after = ([(x.shape, x.dtype) for x in each] for each in (state, results[: len(state)]))
    if before != after or not all(map(_is_plain, results)):
        raise UnrepeatableError


def _pruned(steps: list[Step], carries: list[Carry], wanted: set[Storage]) -> tuple[list[Step], list[Carry]]:
    """Without what leads to no `wanted` result, on this trip or through a state on a later one."""
    while True:
        alive = without_dead_steps([*steps, *carries], wanted)
        read = {tensor.storage for step in alive for tensor in step.reads}
        further = {carry.out.storage for carry in carries if carry.state in read} - wanted
        if not further:
            needed = [carry for carry in carries if carry.out.storage in wanted]
            return alive[: len(alive) - len(needed)], needed
        wanted = wanted | further
