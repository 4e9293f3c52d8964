"""How an axis passes through an operator, which declares that with `op(lanes=rule)`.

A lane is an axis along which the operator treats each position alone: cut its operands there, and the results
are cut alike. An axis that is in no lane counts as mixed, as do all axes of an operator without a rule.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from arenascope.ir.dtype import Array
from arenascope.ir.tensor import Shape


@dataclass(frozen=True)
class Lane:
    """The axis of each input and output, by position. An input that is left out is needed whole."""

    inputs: Mapping[int, int]
    outputs: Mapping[int, int]
    broadcast: frozenset[int] = frozenset()  # the inputs that may have the size 1 instead
    stated: tuple[int, int] | None = None  # the input that spells out the result's size, and its entry
    regrouped: bool = False  # the elements keep their order, and the axis is merged with others or split
    restate: bool = False  # it holds at these sizes only, unless the node gives way to a Reshape


@dataclass(frozen=True)
class Measure:
    """The result tells sizes of the first input, and holds that of `axis` at `entry`, if at all."""

    axis: int
    entry: int | None


@dataclass(frozen=True)
class Application:
    """One node at concrete shapes. `argument` gives an attribute or its default, or a setting as a list."""

    names: Sequence[str]  # of the inputs, as the operator's function has them
    inputs: Mapping[int, Shape]  # those that are given, but for settings
    outputs: Mapping[int, Shape]  # those that are asked for
    argument: Callable[[str], Any]
    known: Callable[[str], Array | None]  # the contents of an input, if they follow from shapes and constants

    @property
    def rank(self) -> int:
        return len(self.inputs[0])

    @property
    def result(self) -> Shape:
        return next(iter(self.outputs.values()))

    def position(self, name: str) -> int:
        return self.names.index(name)

    def axes(self, name: str, rank: int | None = None) -> list[int]:
        """The axis or axes that an argument names, counted from the front."""
        named = self.argument(name)
        listed = [named] if isinstance(named, int) else named or ()
        return [int(axis) % max(self.rank if rank is None else rank, 1) for axis in listed]

    def lane(self, inputs: Mapping[int, int], axis: int, **details: Any) -> Lane:
        """One that has the same `axis` in all outputs."""
        given = {position: each for position, each in inputs.items() if position in self.inputs}
        return Lane(given, dict.fromkeys(self.outputs, axis), **details)

    def by_position(self, axes: Mapping[str, int]) -> dict[int, int]:
        """The `axes` of inputs by name, for those that the operator has and the node gives."""
        return {at: axes[name] for at, name in enumerate(self.names) if name in axes and at in self.inputs}

    def aligned(self, axis: int, positions: Iterable[int] | None = None) -> dict[int, int]:
        """The axes of inputs that broadcasting lines up with `axis` of the result."""
        back = len(self.result) - axis
        chosen = self.inputs.keys() & (self.inputs if positions is None else positions)
        return {at: len(self.inputs[at]) - back for at in chosen if len(self.inputs[at]) >= back}


LaneRule = Callable[[Application], Iterable[Lane | Measure]]


def elementwise(call: Application) -> Iterator[Lane]:
    """Every axis, with broadcasting."""
    for axis in range(len(call.result)):
        yield call.lane(call.aligned(axis), axis, broadcast=frozenset(call.inputs))


def before(first: int | str) -> LaneRule:
    """The axes ahead of `first`, a number or an attribute, with broadcasting."""

    def rule(call: Application) -> Iterator[Lane]:
        end = call.axes(first)[0] if isinstance(first, str) else first % max(call.rank, 1)
        return (lane for lane in elementwise(call) if lane.inputs.get(0, end) < end)

    return rule


def other_than(name: str) -> LaneRule:
    """All axes but those that an argument names, which may vanish from the result. Naming none means all."""

    def rule(call: Application) -> Iterator[Lane]:
        mixed = call.axes(name)
        kept = [axis for axis in range(call.rank) if axis not in mixed] if mixed else []
        for count, axis in enumerate(kept):
            alike = {at: axis for at, shape in call.inputs.items() if len(shape) == call.rank}
            yield call.lane(alike, axis if len(call.result) == call.rank else count)

    return rule


def leading(*names: str, broadcast: Sequence[str] = ()) -> LaneRule:
    """Axis 0 of the first input, of those named, and of all outputs: the batch of an image operator."""

    def rule(call: Application) -> Iterator[Lane]:
        positions = (0, *(call.position(name) for name in (*names, *broadcast)))
        if call.rank > 1:
            yield call.lane(
                dict.fromkeys(positions, 0), 0, broadcast=frozenset(map(call.position, broadcast))
            )

    return rule


def rows(call: Application) -> Iterator[Lane]:
    """All axes of the first input but its last, as in a product with a matrix of weights."""
    return (call.lane({0: axis}, axis) for axis in range(call.rank - 1))


def product(left: str, right: str) -> LaneRule:
    """The rows, columns and broadcast axes of a matrix product."""

    def rule(call: Application) -> Iterator[Lane]:
        x, y = call.position(left), call.position(right)
        x_rank, y_rank, rank = len(call.inputs[x]), len(call.inputs[y]), len(call.result)
        if y_rank == 1:
            yield from (call.lane({x: axis}, axis) for axis in range(rank))
        elif x_rank > 1:
            for axis in range(rank - 2):
                yield call.lane(call.aligned(axis, (x, y)), axis, broadcast=frozenset((x, y)))
            # Scales and zero points may be given for each row or column, which is not followed.
            single = all(max(shape, default=1) == 1 for at, shape in call.inputs.items() if x < at < y)
            if single:
                yield call.lane({x: x_rank - 2}, rank - 2)
            if len(call.inputs) == 2:
                yield call.lane({y: y_rank - 1}, rank - 1)

    return rule


def inserted(call: Application, new: Iterable[int]) -> Iterator[Lane]:
    """The axes of the first input, where the result has the `new` ones besides."""
    old = sorted(set(range(len(call.result))).difference(new))
    return (call.lane({0: axis}, target) for axis, target in enumerate(old))


def looked_up(axis_name: str) -> LaneRule:
    """Of a table and indices into it: the indices' axes, and the table's other ones if it has no scales."""

    def rule(call: Application) -> Iterator[Lane]:
        (along,), added = call.axes(axis_name), len(call.inputs[1])
        yield from (call.lane({1: axis}, along + axis) for axis in range(added))
        for axis in range(call.rank if len(call.inputs) == 2 else 0):
            if axis != along:
                yield call.lane({0: axis}, axis if axis < along else axis + added - 1)

    return rule
