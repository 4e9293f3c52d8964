"""Lowers a graph and places it, a segment at a time."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from arenascope.cancellation import checked
from arenascope.errors import InputError, ModelError
from arenascope.ir.dtype import Array
from arenascope.ir.segment import Segment
from arenascope.ir.symbolic import preferences
from arenascope.ir.tensor import Bounds, Kind, Shape, Storage, Tensor, TensorList
from arenascope.kernels.builder import Builder, NeedsDeviceError, no_read_back
from arenascope.ops.growth import UnboundedError, require
from arenascope.passes import Prepared
from arenascope.plan import arena_capacity
from arenascope.planning.allowance import Allowance
from arenascope.planning.arrangement import Arrangement, arrange, in_order
from arenascope.planning.ceiling import Ceiling
from arenascope.planning.foresight import Foresight
from arenascope.planning.kept import Keeper
from arenascope.planning.lifetimes import find_lifetimes, spent_at_peak
from arenascope.planning.lowering import Lowering
from arenascope.planning.relocation import with_moves
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.streaming import Streaming
from arenascope.planning.target import Target
from arenascope.planning.unplaced import Unplaced, on_device, placed

Execute = Callable[[Segment], Array]

# Gaps up to this size are not worth the copies that would close them.
_TOLERATED_WASTE = 1.02
_TOLERATED_BYTES = 4096


class _ExecutionError(Exception):
    """Carries an error of `execute` past the operator that asked for the value, which is not to blame."""


class Lowered(NamedTuple):
    """A run of one segment, before placement."""

    unplaced: Unplaced
    value_shapes: dict[str, Shape]
    state_shapes: dict[str, Shape]
    host_steps: tuple[str, ...]
    views_hold_spent_bytes: bool


def schedule(prepared: Prepared, run: Run, target: Target, execute: Execute | None) -> Schedule:
    """The same shapes, values and read-backs always give the same segments. See `Planner.plan`."""
    begin = partial(_Scheduler, prepared, run, target, execute)
    try:
        with np.errstate(all="ignore"):
            scheduler = begin(bounding=execute is None)
            try:
                viewing = scheduler.run(run.bounds, copy_parts=False)
            except (UnboundedError, InputError, ModelError):
                # What fails at the largest counts may still run at others.
                if not scheduler.has_supposed:
                    raise
                return begin().run(run.bounds, copy_parts=False)
            # After a read-back it is too late for another try.
            one_piece = len(viewing.segments) == 1 and not (viewing.partial_from or viewing.bound)
            if not (scheduler.views_hold_spent_bytes and one_piece):
                return viewing
            return _smallest([viewing, begin().run({}, copy_parts=True)])
    except _ExecutionError as carrier:
        error = carrier.args[0]
    raise error


def lowerings(prepared: Prepared, run: Run, target: Target) -> list[Lowered]:
    """Those that `schedule` chooses among. Raises `NeedsDeviceError` unless the shapes alone decide them."""
    begin = partial(_Scheduler, prepared, run, target, None, reading=False)
    with np.errstate(all="ignore"):
        found = [begin().lowered(run.bounds, copy_parts=False)]
        if found[0].views_hold_spent_bytes:
            found.append(begin().lowered({}, copy_parts=True))
    return found


def smallest_option(
    prepared: Prepared, run: Run, target: Target, options: Sequence[Lowered]
) -> tuple[int, Schedule]:
    """Which of the `lowerings` needs least once it is placed, and its schedule."""
    schedules = [_schedule_of(prepared, run, target, lowered) for lowered in options]
    best = _smallest(schedules)
    return schedules.index(best), best


def _schedule_of(prepared: Prepared, run: Run, target: Target, lowered: Lowered) -> Schedule:
    unplaced = lowered.unplaced
    places = on_device(unplaced.lifetimes, {}, unplaced.floor, target.block_bytes)
    return Schedule(
        prepared,
        dict(run.shapes),
        (placed(unplaced, {}, places, target.block_bytes),),
        (),
        {},
        lowered.host_steps,
        None,
        lowered.value_shapes,
        cache=unplaced.cache,
        state_shapes=lowered.state_shapes,
    )


def _smallest(schedules: Iterable[Schedule]) -> Schedule:
    return min(schedules, key=lambda each: (each.streamed_bytes, each.segments[0].required_bytes))


class _Scheduler:
    def __init__(
        self,
        prepared: Prepared,
        run: Run,
        target: Target,
        execute: Execute | None,
        *,
        bounding: bool = False,
        reading: bool = True,
    ) -> None:
        self._prepared = prepared
        self._shapes, self._values, self._chosen = run.shapes, run.values, run.chosen
        self._block_bytes, self._budget_bytes = target.block_bytes, target.budget_bytes
        self._streamed = target.streamed
        self._execute = execute
        self._b = Builder(self._read_back if reading else no_read_back)
        self._keeper = Keeper(self._b, run.cache, target.block_bytes)
        self._feeds: dict[str, Storage] = {}
        for value in checked(prepared.graph.inputs):
            if value.dtype is None:
                raise ModelError(f"The input '{value.name}' has no element type. Export the model again.")
            if value.name not in run.held:
                feed = Storage(value.name, value.dtype, tuple(run.shapes[value.name]), Kind.INPUT)
                feed.on_host = value.name in prepared.on_host
                self._feeds[value.name] = feed
        self._segments: list[Segment] = []
        self._carried: dict[Storage, int] = {}
        self._required_bytes = 0
        self._readbacks: list[Array] = []
        self._seen: dict[Storage, Array | None] = {}  # whole storages that a session has read back
        self._values_read: dict[str, Array] = {}
        self.views_hold_spent_bytes = False
        self._foresight = Foresight(run.chosen, self._read_input)
        self._foreseen = False
        self._ceiling = Ceiling(self._b, prepared, self._chosen_value) if bounding else None
        self._b.read_sizing = self._read_sizing if bounding else None

    @property
    def has_supposed(self) -> bool:
        """Whether it has taken a count at its largest."""
        return self._ceiling is not None and self._ceiling.allowance is not None

    def lowered(self, bounds: Mapping[str, Bounds], *, copy_parts: bool) -> Lowered:
        lowering = Lowering(self._prepared, self._b, copy_parts=copy_parts, keeper=self._keeper)
        unplaced, _ = self._arranged(self._results(self._lower(lowering, bounds)), set())
        host_steps = tuple(self._b.host_steps)
        del self._foresight
        return Lowered(
            unplaced, lowering.shapes, self._keeper.shapes, host_steps, self.views_hold_spent_bytes
        )

    def run(self, bounds: Mapping[str, Bounds], *, copy_parts: bool) -> Schedule:
        b, keeper, partial_from, bound = self._b, self._keeper, None, None
        lowering = Lowering(self._prepared, b, copy_parts=copy_parts, ceiling=self._ceiling, keeper=keeper)
        try:
            outputs = self._lower(lowering, bounds)
        except NeedsDeviceError:
            require(not self.has_supposed)
            partial_from = b.nodes[0]
        else:
            self._close(self._results(outputs), set())
            if self._ceiling and (allowance := self._ceiling.allowance):
                require(self._values_read.keys() <= self._chosen)  # other values could take another way
                allowance.add(x.nbytes for x in outputs if x.storage.weight is not None)
                bound = allowance.bound(self._block_bytes)
        # They refer back here, and a search must not wait for the collector to free its plans.
        del self._b, self._keeper, self._foresight, self._ceiling
        return Schedule(
            self._prepared,
            {value.name: tuple(self._shapes[value.name]) for value in self._prepared.graph.inputs},
            tuple(self._segments),
            tuple(self._readbacks),
            self._values_read,
            tuple(b.host_steps),
            partial_from,
            lowering.shapes,
            self._foreseen or bound is not None,
            bound,
            self._budget_bytes,
            keeper.cache,
            keeper.shapes,
        )

    def _lower(self, lowering: Lowering, bounds: Mapping[str, Bounds]) -> list[Tensor]:
        inputs = []
        for value in checked(self._prepared.graph.inputs):
            if feed := self._feeds.get(value.name):
                inputs.append(Tensor(feed, feed.shape))
                self._b.note_bounds(inputs[-1], bounds.get(value.name))
            else:
                inputs.append(self._keeper.held(value.name, self._shapes[value.name]))
        return lowering.run(inputs)

    def _results(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        named = zip(self._prepared.returned, outputs, strict=True)
        return [self._as_output(name, tensor) for name, tensor in checked(named)]

    def _as_output(self, name: str, tensor: Tensor) -> Tensor:
        if isinstance(tensor, TensorList):
            raise ModelError(
                f"The output '{name}' is a sequence. Export the model with tensors as its outputs."
            )
        self._b.begin((name,), name)
        elsewhere = tensor.storage.kind in (Kind.WEIGHT, Kind.CACHE) and not tensor.known
        tensor = self._b.copy(tensor) if elsewhere else self._b.contiguous(tensor)
        if not tensor.known and tensor.storage.kind is not Kind.INPUT:
            tensor.storage.kind, tensor.storage.name = Kind.OUTPUT, name
        return tensor

    def _read_input(self, name: str) -> Array:
        if name not in self._values_read:
            self._values_read[name] = np.array(self._values[name], order="C")
        return self._values_read[name]

    def _input_value(self, tensor: Tensor, names: Container[str]) -> Array | None:
        at_hand = tensor.storage.kind is Kind.INPUT and tensor.storage.name in names
        return tensor.over(self._read_input(tensor.storage.name).reshape(-1)) if at_hand else None

    def _chosen_value(self, tensor: Tensor) -> Array | None:
        return self._input_value(tensor, self._chosen)

    def _read_back(self, tensor: Tensor) -> Array:
        value = self._input_value(tensor, self._values)
        if value is None and (value := self._after_segment(tensor)) is None:
            raise NeedsDeviceError
        return value

    def _read_sizing(self, tensors: Sequence[Tensor]) -> list[Array | None]:
        """In the segments of a session. A count from generated inputs would say nothing of other data."""
        assert self._ceiling is not None
        values = [self._sizing_value(x) for x in tensors]
        if any(value is None for value in values):
            if not self.has_supposed:
                feeds = () if self._segments else self._feeds.values()
                self._ceiling.allowance = Allowance(self._segments, self._carried, feeds, self._b)
            self._ceiling.note_count()
        return values

    def _sizing_value(self, x: Tensor) -> Array | None:
        if self._b.is_free(x):
            return self._b.value(x)
        return self._chosen_value(x) if x.storage.kind is Kind.INPUT else self._after_segment(x)

    def _after_segment(self, tensor: Tensor) -> Array | None:
        """Without a session there is a value only if it follows from the caller's inputs."""
        storage = tensor.storage
        if storage in self._seen:
            return None if (flat := self._seen[storage]) is None else tensor.over(flat)
        result = self._b.contiguous(tensor)
        steps, segment = self._b.steps, self._close([result], self._b.needed())
        if self._execute is None:
            value = None if self.has_supposed else self._foresight.value(result, steps)
            self._foreseen |= value is not None
        else:
            try:
                value = np.array(self._execute(segment), order="C").reshape(tensor.shape)
            except Exception as error:
                raise _ExecutionError(error) from None
            self._readbacks.append(value)
        if tensor.is_whole:
            self._seen[storage] = None if value is None else value.reshape(-1)
        return value

    def _arranged(self, results: list[Tensor], needed: set[Storage]) -> tuple[Unplaced, set[Storage]]:
        """The steps collected so far, which leave `results` and `needed` intact, and all that they keep."""
        steps, self._b.steps = self._b.steps, []
        cached = self._keeper.storages.values()
        kept = {s for s in (*needed, *cached, *[result.storage for result in results]) if s.data is None}
        feeds = {} if self._segments else self._feeds
        present = [*feeds.values(), *self._carried, *cached]
        arranged = arrange(steps, present, kept, optimize=self._prepared.optimize)
        if self._budget_bytes is not None:
            room = self._budget_bytes - arena_capacity(self._keeper.cache.required_bytes)
            arranged = self._with_streaming(arranged, present, kept, room)
        _, steps, lifetimes, floor = arranged
        if self._prepared.optimize and not self._segments:
            with preferences():
                spent = spent_at_peak(steps, lifetimes, kept)
                self.views_hold_spent_bytes = spent > 0 and spent > floor * (_TOLERATED_WASTE - 1)
        cache = self._keeper.cache
        return Unplaced(steps, lifetimes, floor, feeds, tuple(results), cache, self._streamed), kept

    def _close(self, results: list[Tensor], needed: set[Storage]) -> Segment:
        unplaced, kept = self._arranged(results, needed)
        place = partial(on_device, floor=unplaced.floor, block_bytes=self._block_bytes)
        places = place(unplaced.lifetimes, self._carried)
        tolerated = max(unplaced.floor * _TOLERATED_WASTE + _TOLERATED_BYTES, self._required_bytes)
        if places[1] > tolerated and self._carried and self._prepared.optimize:
            moving, pinned = with_moves(unplaced.steps, unplaced.lifetimes, self._carried)
            moved = find_lifetimes(moving, [*pinned, *self._keeper.storages.values()], kept, in_place=True)
            if (closer := place(moved, pinned))[1] < places[1]:
                unplaced = unplaced._replace(steps=moving, lifetimes=moved)
                self._carried, places = pinned, closer
        self._required_bytes = max(self._required_bytes, places[1])
        self._segments.append(segment := placed(unplaced, self._carried, places, self._block_bytes))
        lasting = (x.storages[-1] for x in checked(unplaced.lifetimes))
        self._carried = {s: segment.offsets[s] for s in lasting if s in kept and s.kind is not Kind.CACHE}
        return segment

    def _with_streaming(
        self, plain: Arrangement, present: list[Storage], kept: set[Storage], budget_bytes: int
    ) -> Arrangement:
        def arena_bytes(arranged: Arrangement) -> int:
            _, top = on_device(arranged.lifetimes, self._carried, arranged.peak, self._block_bytes)
            return arena_capacity(max(top, self._required_bytes))

        ordered = partial(in_order, present=present, kept=kept, in_place=self._prepared.optimize)
        streaming = Streaming(self._prepared.weights, self._streamed, budget_bytes, ordered, arena_bytes)
        arranged, self._streamed = streaming.within_budget(plain)
        return arranged
