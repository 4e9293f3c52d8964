"""How sizes that depend on the data pass through an operator: `op(growth=rule, counts=rule)`.

A plan for any data takes each count, such as that of NonZero, at its largest. That is a bound only while no
result can be larger at a lower count, so a rule raises `UnboundedError` unless it can tell. An operator
without a `growth` rule passes varying sizes along its lanes only.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arenascope.ir.dtype import Array
from arenascope.ir.tensor import Tensor
from arenascope.ops.lanes import Application, Lane, LaneRule, elementwise
from arenascope.ops.shape_lanes import cuts

FIXED = 0
"""The mark of a size that is the same for all data. One with another mark lies between 0 and what was
planned, and sizes with the same mark are equal."""

_marks = itertools.count(FIXED + 1)


def new_mark() -> int:
    return next(_marks)


class UnboundedError(Exception):
    """Some data might need more than the largest counts do."""


class Variation(NamedTuple):
    """A tensor that depends on a count: the mark of each axis, and of each element if it holds sizes."""

    axes: tuple[int, ...]
    entries: Array | None = None


@dataclass(frozen=True)
class Growing:
    """One node at the largest counts. `varied` has those of its `inputs` that depend on one."""

    call: Application
    inputs: Mapping[int, Tensor]
    varied: Mapping[int, Variation]
    lanes: LaneRule | None

    def axes(self, position: int = 0) -> tuple[int, ...]:
        varied = self.varied.get(position)
        return varied.axes if varied else (FIXED,) * self.inputs[position].rank

    def entries(self, name: str, count: int) -> list[int]:
        """The marks of the `count` sizes that an input or attribute lists."""
        varied = self.varied.get(self.call.position(name)) if name in self.call.names else None
        if varied is None:
            return [FIXED] * count
        if varied.entries is None:
            raise UnboundedError
        return list(np.reshape(varied.entries, -1).tolist())

    def allow_settings(self, *names: str) -> None:
        """No other setting may vary."""
        require(all(at in self.call.inputs or self.call.names[at] in names for at in self.varied))


GrowthRule = Callable[[Growing], Sequence[Variation]]
"""Gives the variation of each result, or one for them all."""


def require(condition: object) -> None:
    if not condition:
        raise UnboundedError


def _joint(sizes: Iterable[tuple[int, int]]) -> int:
    """The mark of sizes, each with its mark, that are broadcast together."""
    marks = {mark for size, mark in sizes if size != 1 or mark}
    return FIXED if FIXED in marks or not marks else marks.pop() if len(marks) == 1 else new_mark()


def _through_lanes(node: Growing, rule: LaneRule | None) -> tuple[dict[tuple[int, int], int], bool]:
    """The marks of the result axes that are in a lane, and whether some varying axis is in none."""
    lanes = [lane for lane in rule(node.call) if isinstance(lane, Lane)] if rule else []
    sources: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    left = {(at, axis) for at in node.call.inputs for axis, mark in enumerate(node.axes(at)) if mark}
    for lane in lanes:
        if not (lane.regrouped or lane.stated or lane.restate):
            left -= lane.inputs.items()
            for target in lane.outputs.items():
                sources[target] += [
                    (node.inputs[at].shape[i], node.axes(at)[i]) for at, i in lane.inputs.items()
                ]
    return {target: _joint(sizes) for target, sizes in sources.items()}, bool(left)


def _results(
    node: Growing, marks: Mapping[tuple[int, int], int], other: Callable[[], int]
) -> list[Variation]:
    shapes = [node.call.outputs.get(at, ()) for at in range(max(node.call.outputs) + 1)]
    return [
        Variation(tuple(marks[at, axis] if (at, axis) in marks else other() for axis in range(len(shape))))
        for at, shape in enumerate(shapes)
    ]


def along_lanes(node: Growing) -> list[Variation]:
    node.allow_settings()
    marks, mixed = _through_lanes(node, node.lanes)
    require(not mixed)
    return _results(node, marks, lambda: FIXED)


def first_only(node: Growing) -> list[Variation]:
    """For an operator that takes other steps once it knows its other operands."""
    require(node.varied.keys() == {0})
    return along_lanes(node)


def consumed(node: Growing) -> list[Variation]:
    """Axes outside the lanes have no say in the result's shape, as those that are summed or indexed."""
    node.allow_settings()
    return _results(node, _through_lanes(node, node.lanes)[0], lambda: FIXED)


def rising(node: Growing) -> list[Variation]:
    """No axis of the result shrinks as an axis of an operand grows."""
    node.allow_settings()
    marks, mixed = _through_lanes(node, node.lanes)
    # An empty part of a concatenation drops out.
    uneven = len({node.axes(at) for at in node.call.inputs}) > 1
    return _results(node, marks, new_mark if mixed or uneven else lambda: FIXED)


def broadcast(node: Growing) -> list[Variation]:
    """The result has the shape of its operands, although it mixes their elements."""
    node.allow_settings()
    return _results(node, _through_lanes(node, elementwise)[0], lambda: FIXED)


def reduced(node: Growing) -> list[Variation]:
    """Naming no axes may mean that it reduces none."""
    return rising(node) if node.call.result == node.call.inputs[0] else consumed(node)


def shaped_like(position: int) -> GrowthRule:
    def rule(node: Growing) -> list[Variation]:
        node.allow_settings()
        return [Variation(node.axes(position))]

    return rule


def looked_up(node: Growing) -> list[Variation]:
    """Slices of a constant table along `gather_axis`, one for each index."""
    require(node.varied.keys() == {1})
    (axis,) = node.call.axes("gather_axis")
    return [Variation((*node.axes()[:axis], *node.axes(1), *node.axes()[axis + 1 :]))]


def rows_of(position: int) -> GrowthRule:
    """The result has a row for each one of that input, and the channels of the first."""

    def rule(node: Growing) -> list[Variation]:
        node.allow_settings()
        return [Variation((node.axes(position)[0], node.axes()[1], *[FIXED] * (len(node.call.result) - 2)))]

    return rule


def chosen_branch(node: Growing) -> list[Variation]:
    """Its results are those of a branch, and vary as they do. The choice itself must not vary."""
    return []


# Where counts come from


def counted(axis: int) -> GrowthRule:
    """A matrix with a count along `axis`."""
    return lambda node: [Variation(tuple(new_mark() if each == axis else FIXED for each in range(2)))]


def selected(node: Growing) -> list[Variation]:
    """Some slices along `axis`, or elements. Unique adds their positions, the inverse and their counts."""
    count, named = new_mark(), node.call.axes("axis")
    axes = node.axes() if named else (new_mark() if any(node.axes()) else FIXED,)
    (axis,) = named or (0,)
    kept = Variation((*axes[:axis], count, *axes[axis + 1 :]))
    return [kept, Variation((count,)), Variation((axes[axis],)), Variation((count,))]


# Operators that read or are given sizes


def told_shape(node: Growing) -> list[Variation]:
    told = node.axes()[node.call.argument("start") : node.call.argument("end")]
    return [Variation((FIXED,), np.array(told, np.int64))]


def told_size(node: Growing) -> list[Variation]:
    return [Variation((), np.array(new_mark() if any(node.axes()) else FIXED))]


def top(node: Growing) -> list[Variation]:
    node.allow_settings("k")
    axes = list(node.axes())
    axes[node.call.axes("axis")[0]] = node.entries("k", 1)[0]
    return [Variation(tuple(axes))]


def sliced(node: Growing) -> list[Variation]:
    node.allow_settings("ends")
    axes, entries = list(node.axes()), cuts(node.call)
    for (axis, start, end, step), end_mark in zip(entries, node.entries("ends", len(entries)), strict=True):
        to_the_end = not end_mark and end >= node.call.inputs[0][axis]
        if not (end_mark or axes[axis]) or (to_the_end and (start, step) == (0, 1)):
            continue
        if step < 0:
            require(start == -1 and end < 0)
        else:  # from a start that counts back to an end that counts on, a longer axis gives less
            require(start >= 0 or end < 0 or to_the_end or not axes[axis])
        axes[axis] = new_mark()
    return [Variation(tuple(axes))]


def reshaped(node: Growing) -> list[Variation]:
    source, wanted = node.axes(), node.call.argument("shape")
    marks = node.entries("shape", len(wanted))
    copies = not node.call.argument("allowzero")
    for axis, size in enumerate(wanted):
        if copies and size == 0 and not marks[axis]:
            marks[axis] = source[axis]
    if copies and sum(bool(mark) or size <= 0 for mark, size in zip(marks, wanted, strict=True)) > 1:
        # At a count of 0 the entry would stand for the size of the source's axis, whatever that is.
        require(all(mark in (FIXED, *source[axis : axis + 1]) for axis, mark in enumerate(marks)))
    if -1 in wanted:
        # What is left shrinks as another entry grows, unless the source has that factor too.
        have, taken = Counter(filter(None, source)), Counter(filter(None, marks))
        require(taken <= have)
        rest = list((have - taken).elements())
        alone = (
            len(rest) == 1
            and node.call.result[wanted.index(-1)] == node.call.inputs[0][source.index(rest[0])]
        )
        marks[wanted.index(-1)] = rest[0] if alone else new_mark() if rest else FIXED
    return [Variation(tuple(marks))]


def flattened(node: Growing) -> list[Variation]:
    split, marked = node.call.argument("axis"), node.axes()
    parts = (marked[:split], marked[split:])
    return [
        Variation(tuple(part[0] if len(part) == 1 else new_mark() if any(part) else FIXED for part in parts))
    ]


def squeezed(node: Growing) -> list[Variation]:
    """Where no axes are named, the rank would depend on the count."""
    require(node.call.axes("axes") or not any(node.axes()))
    node.allow_settings()
    dropped = node.call.axes("axes") or [axis for axis, size in enumerate(node.call.inputs[0]) if size == 1]
    return [Variation(tuple(mark for axis, mark in enumerate(node.axes()) if axis not in dropped))]


def expanded(node: Growing) -> list[Variation]:
    wanted, rank = node.call.argument("shape"), len(node.call.result)
    both = (
        zip(node.call.inputs[0], node.axes(), strict=True),
        zip(wanted, node.entries("shape", len(wanted)), strict=True),
    )
    aligned = [([(1, FIXED)] * rank + list(sizes))[-rank:] if rank else [] for sizes in both]
    return [Variation(tuple(map(_joint, zip(*aligned, strict=True))))]


def tiled(node: Growing) -> list[Variation]:
    pairs = zip(node.axes(), node.entries("repeats", node.call.rank), strict=True)
    return [Variation(tuple(new_mark() if any(pair) else FIXED for pair in pairs))]


def filled(node: Growing) -> list[Variation]:
    return [Variation(tuple(node.entries("shape", len(node.call.result))))]


def ranged(node: Growing) -> list[Variation]:
    node.allow_settings("limit")
    (mark,) = node.entries("limit", 1)
    (start,), (delta,) = node.call.argument("start"), node.call.argument("delta")
    require(delta > 0)
    whole = (start, delta) == (0, 1) and node.inputs[1].dtype.is_integer
    return [Variation((mark if whole else new_mark(),))]
