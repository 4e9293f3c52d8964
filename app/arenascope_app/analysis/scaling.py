"""Planned memory against one dimension or two.

`curve` and `grid` are generators of ever more complete results, coarse first. The last one is the whole.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, product

from arenascope import InputError, OutOfMemoryError, PlanTensor
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.needs import Need
from arenascope_app.analysis.other_card import fit_any_card
from arenascope_app.analysis.space import ShapeSpace, Steps

MAX_CHANGES = 8
"""Changes of the responsible tensor that are narrowed down to the exact value. Each costs several plans."""

_UNBOUNDED = 2**31 - 1  # where `Model.fit` gives up on a dimension that costs nothing


@dataclass(frozen=True, kw_only=True)
class Point(Need):
    """One shape's need, with its cause in place of the whole plan."""

    responsible: PlanTensor | None = None  # the largest tensor alive at the peak
    equals: frozenset[str] = frozenset()  # the tensors of that same size, such as its twins in other layers
    streamed_bytes: int = 0

    @classmethod
    def at(cls, space: ShapeSpace, changes: Mapping[str, int]) -> "Point | None":
        """None for a shape that the model does not take."""
        if (planned := space.try_plan(changes)) is None:
            return None
        try:
            need = space.need_of(planned)
        except OutOfMemoryError:  # at a limit in the runtime's own settings
            return None
        point, plan = cls(**vars(replace(need, plan=None))), need.plan
        if plan is None or not (alive := plan.alive_at(plan.peak_step)):
            return point
        equals = frozenset(tensor.name for tensor in plan.tensors if tensor.nbytes == alive[0].nbytes)
        return replace(point, responsible=alive[0], equals=equals, streamed_bytes=plan.streamed_bytes)

    def same_cause(self, other: "Point") -> bool:
        """Whether the same tensor, or one that is as large at both shapes, is responsible for both."""
        if self.responsible is None or other.responsible is None:
            return self.responsible is other.responsible
        return self.responsible.name in other.equals and other.responsible.name in self.equals


@dataclass(frozen=True)
class Axis:
    """The valid values at which a dimension is planned."""

    dimension: str
    values: tuple[int, ...]
    steps: Steps
    limit: str  # why the model takes nothing above the last value; empty where it does


@dataclass(frozen=True)
class Change:
    """From `value` on, `after` is responsible in place of `before`."""

    value: int
    before: PlanTensor
    after: PlanTensor


@dataclass(frozen=True)
class Curve:
    axis: Axis
    points: tuple[Point, ...]  # by rising value
    changes: tuple[Change, ...] = ()
    complete: bool = False


@dataclass(frozen=True)
class Grid:
    columns: Axis
    rows: Axis
    cells: Mapping[tuple[int, int], Point | None]  # by column and row value; None for a pair that is refused

    @property
    def points(self) -> tuple[Point, ...]:
        return tuple(point for point in self.cells.values() if point)

    @property
    def complete(self) -> bool:
        return len(self.cells) == len(self.columns.values) * len(self.rows.values)


def axis(space: ShapeSpace, dimension: str, high: int, *, count: int = 25, doubling: bool = False) -> Axis:
    """About `count` valid values of `dimension` from its lowest up to `high`, or to the model's limit.

    They are evenly spaced, or with `doubling` they are powers of two between the two ends.
    """
    steps = space.steps(dimension)
    if steps is None:
        raise InputError(f"The model takes only {dimension}={space.size(dimension)}. Vary another dimension.")
    # 0 is a real size only for what starts empty, such as a cache.
    starts_empty = any(d.name == dimension and d.default == 0 for d in space.model.dimensions)
    first = space.last_valid(dimension, steps, steps.index_at_least(min(1 - starts_empty, steps.anchor)))
    wanted = max(steps.index_at_most(high), first + 1)
    last = wanted if wanted <= 0 else space.last_valid(dimension, steps, wanted)
    limit = space.refusal(dimension, steps.at(last + 1)) if last < wanted else ""
    targets = (_doubling if doubling else _even)(steps.at(first), steps.at(last), count)
    indices = {first, last, *(max(first, steps.index_at_most(value)) for value in targets)}
    return Axis(dimension, tuple(steps.at(index) for index in sorted(indices)), steps, limit)


def reach(space: ShapeSpace, dimension: str, budget: Budget) -> tuple[int, FitAnswer | None]:
    """How far a chart of `dimension` is worth drawing, a little past the budget, and what fits on it."""
    given = space.size(dimension)
    try:
        fit = fit_any_card(space, budget, [dimension])
    except InputError:  # the plans are partial
        return max(8, 8 * given), None
    largest = fit.value(fit.largest)
    if largest is None or (fit.limited_by == "model" and largest >= _UNBOUNDED):
        return max(8, 8 * given), fit
    return max(8, given, largest + largest // 4 + 1), fit


def through(along: Axis, fit: FitAnswer) -> Axis:
    """With the values at which memory crosses the budget, which even spacing could step over."""
    marks = {fit.value(fit.largest), fit.value(fit.safe)}
    if fit.safe is not None and not fit.is_steady:
        marks.add(along.steps.at(along.steps.index_at_most(fit.safe.dimensions[along.dimension]) + 1))
    inside = {mark for mark in marks if mark is not None and mark < along.values[-1]}
    return replace(along, values=tuple(sorted({*along.values, *inside})))


def _even(low: int, high: int, count: int) -> list[int]:
    return [low + (high - low) * index // max(count - 1, 1) for index in range(count)]


def _doubling(low: int, high: int, count: int) -> list[int]:
    """Powers of two. Too few get a value between each two; of too many, small ones are left out."""
    powers = [low, *(1 << power for power in range(high.bit_length()) if low < 1 << power < high)]
    if 2 * len(powers) < count:
        return powers + [between for power in powers if (between := power * 3 // 2) < high]
    while (excess := len(powers) + 1 - max(count, 2)) > 0:
        del powers[1 : 2 * excess : 2]
    return powers


def _coarse_first(count: int) -> list[int]:
    """The indices below `count`: both ends, the middle, the quarters and so on."""
    return sorted(range(count), key=lambda index: -count if index in (0, count - 1) else -(index & -index))


def curve(space: ShapeSpace, along: Axis) -> Iterator[Curve]:
    """Memory at each value of the axis, and the values at which the responsible tensor changes."""
    points: dict[int, Point] = {}
    result = Curve(along, ())
    for index in _coarse_first(len(along.values)):
        value = along.values[index]
        if point := Point.at(space, {along.dimension: value}):
            points[value] = point
            result = replace(result, points=tuple(points[key] for key in sorted(points)))
            yield result
    changes: list[Change] = []
    # Slices come out anew at each size, so there is no one value at which their tensors change.
    for before, after in () if space.target.make_fit else pairwise(result.points):
        while len(changes) < MAX_CHANGES and not before.same_cause(after):
            last, before = _narrow(space, along, before, after)
            if last.responsible and before.responsible:
                changes.append(
                    Change(before.dimensions[along.dimension], last.responsible, before.responsible)
                )
    yield replace(result, changes=tuple(changes), complete=True)


def _narrow(space: ShapeSpace, along: Axis, before: Point, after: Point) -> tuple[Point, Point]:
    """Two neighbouring shapes between these, of which only the first has the cause of `before`."""
    low, high = (along.steps.index_at_most(point.dimensions[along.dimension]) for point in (before, after))
    while high - low > 1:
        middle = (low + high) // 2
        point = Point.at(space, {along.dimension: along.steps.at(middle)})
        if point is None:
            break
        if point.same_cause(before):
            low, before = middle, point
        else:
            high, after = middle, point
    return before, after


def grid(space: ShapeSpace, columns: Axis, rows: Axis) -> Iterator[Grid]:
    """Memory at each pair of values."""
    if columns.dimension == rows.dimension:
        raise InputError(f"A heat map needs two different dimensions, and both are {rows.dimension}.")
    cells: dict[tuple[int, int], Point | None] = {}
    for row, column in product(rows.values, columns.values):
        cells[column, row] = Point.at(space, {columns.dimension: column, rows.dimension: row})
        yield Grid(columns, rows, dict(cells))
