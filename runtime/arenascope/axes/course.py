"""Finds where an axis of the inputs lies in every value, such that its positions never meet.

An axis of size 1 leaves a reshape a choice: [197, 1, 768] to [197, 12, 64] may merge it with the 197 or
with the 12, and only later nodes tell. So all readings go on side by side, and each node drops those that it
cannot take.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import NamedTuple

from arenascope.axes.survey import Survey, contents
from arenascope.cancellation import check_cancelled
from arenascope.ir.graph import Node
from arenascope.ops.lanes import Lane, Measure
from arenascope.ops.operands import Flow
from arenascope.ops.registry import operator_of

_MAX_READINGS = 256  # the least likely are dropped, which can only lead to a refusal
_MAX_DEPTH = 100


class Place(NamedTuple):
    """The followed axis is a factor of `axis`, and steps over `inner` of its positions, in each sample."""

    axis: int
    inner: tuple[int, ...]


@dataclass(frozen=True)
class Passage:
    """How the axis crosses one node. `repeated` are the inputs that lack it and are the same all along it."""

    way: Lane | Measure
    inner: tuple[int, ...] = ()  # in the results
    repeated: tuple[int, ...] = ()

    def places(self, node: Node) -> dict[str, Place]:
        axes = self.way.outputs if isinstance(self.way, Lane) else {}
        return {node.outputs[at]: Place(axis, self.inner) for at, axis in axes.items()}


@dataclass(frozen=True)
class Course:
    """Values and nodes that the axis does not reach are left out."""

    places: dict[str, Place]
    passages: dict[Node, Passage]


class MixingError(Exception):
    """`node` may bring positions together. `reason` follows its name, with `{}` for that of the axis."""

    def __init__(self, node: Node, reason: str) -> None:
        self.node = node
        self.reason = reason


class _Reading(NamedTuple):
    live: dict[str, Place]  # of the values that later nodes read
    added: dict[str, Place]
    crossed: dict[Node, Passage]
    earlier: "_Reading | None"


def follow(survey: Survey, size: int, starts: Mapping[str, Sequence[int | None]]) -> Course:
    """`starts` has the axes that each input may have it on, the likeliest first. None stands for no axis."""
    nodes = survey.graph.nodes
    last_reader = {name: node for node in nodes for name in node.reads()}
    ones = (1,) * len(survey.samples)
    waiting = {
        name: [{} if axis is None else {name: Place(axis, ones)} for axis in axes]
        for name, axes in starts.items()
    }
    crossing = _Crossing(survey, size)
    readings = [_Reading({}, {}, {}, None)]
    for node in nodes:
        check_cancelled()
        for choices in filter(None, (waiting.pop(name, None) for name in node.reads())):
            readings = [_Reading(r.live | each, each, {}, r) for r in readings for each in choices]
            del readings[_MAX_READINGS:]
        spent = {name for name in node.reads() if last_reader[name] is node}
        readings = _advanced(readings, node, crossing, spent, last_reader)
    course = Course({name: at for choices in waiting.values() for name, at in choices[0].items()}, {})
    reading: _Reading | None = readings[0]
    while reading:
        course.places.update(reading.added)
        course.passages.update(reading.crossed)
        reading = reading.earlier
    return course


def _advanced(
    readings: list[_Reading], node: Node, crossing: "_Crossing", spent: set[str], needed: Mapping[str, Node]
) -> list[_Reading]:
    """Of readings that agree on all that is still to be read, the likeliest stands for the others."""
    reads = list(node.reads())
    found: dict[tuple[Place | None, ...], list[Passage | None]] = {}
    onward: dict[frozenset[tuple[str, Place]], _Reading] = {}
    refusal = None
    for reading in readings:
        if (key := tuple(map(reading.live.get, reads))) not in found:
            try:
                found[key] = crossing.passages(node, reading.live)
            except MixingError as error:
                found[key], refusal = [], refusal or error
        for passage in found[key]:
            added = passage.places(node) if passage else {}
            live = {n: at for n, at in (reading.live | added).items() if n in needed and n not in spent}
            crossed = {node: passage} if passage else {}
            onward.setdefault(frozenset(live.items()), _Reading(live, added, crossed, reading))
    if refusal and not onward:
        raise refusal
    return list(islice(onward.values(), _MAX_READINGS))


class _Crossing:
    def __init__(self, survey: Survey, size: int) -> None:
        self._survey = survey
        self._size = size
        self._alike: dict[tuple[str, Place], bool] = {}

    def passages(self, node: Node, places: Mapping[str, Place]) -> list[Passage | None]:
        """The likeliest first, or None alone for a node that the axis does not reach."""
        operator = operator_of(node)
        reached = {
            at: places[name]
            for at, name in enumerate(node.inputs)
            if name in places and Flow.IGNORED not in operator.facts(at)
        }
        captured = any(name in places for graph in node.subgraphs() for name in graph.captures())
        if not any(node.outputs) or not (reached or captured):
            return [None]
        if operator.lanes is None:
            raise MixingError(node, "is not known to keep the rows of {} apart")
        lanes = []
        for way in self._survey.lanes(node):
            if isinstance(way, Measure):
                if way.axis == reached[0].axis:
                    return [Passage(way)]
            elif all(way.inputs.get(at) == place.axis for at, place in reached.items()):
                lanes.append(way)
        if not lanes:
            raise MixingError(node, "works across {}" + self._where(node, reached))
        if lanes[0].regrouped:
            return [*self._regroupings(node, [lane for lane in lanes if lane.regrouped], reached[0])]
        return [self._through(node, lanes[0], reached)]

    def _where(self, node: Node, reached: Mapping[int, Place]) -> str:
        spots = [
            f"axis {place.axis} of {list(self._survey.shapes(node.inputs[at])[0])}"
            for at, place in reached.items()
        ]
        return f", which lies in {' and '.join(spots[:3])}"

    def _through(self, node: Node, lane: Lane, reached: Mapping[int, Place]) -> Passage:
        survey = self._survey
        first = min(lane.outputs)
        full = survey.sizes(node.outputs[first], lane.outputs[first])
        inner = next(iter(reached.values())).inner
        repeated = []
        for at, axis in lane.inputs.items():
            name, sizes = node.inputs[at], survey.sizes(node.inputs[at], axis)
            if at in reached:
                if sizes != full or reached[at].inner != inner:
                    raise MixingError(node, "lines {} up with another axis" + self._where(node, reached))
            elif at not in lane.broadcast or max(sizes) > 1:
                outermost = sizes == full == tuple(self._size * each for each in inner)
                if not outermost or not self._is_alike(name, Place(axis, inner)):
                    raise MixingError(
                        node, "reads a value that is not shown to be the same for each row of {}"
                    )
                repeated.append(at)
        return Passage(lane, inner, tuple(repeated))

    def _regroupings(self, node: Node, lanes: list[Lane], source: Place) -> list[Passage]:
        found = []
        for lane in lanes:
            if inner := self._landing(node.inputs[0], source, node.outputs[0], lane.outputs[0]):
                found.append((lane.outputs[0], Passage(lane, inner)))
        if not found:
            raise MixingError(node, "splits {} over several axes" + self._where(node, {0: source}))
        # Where it can have an axis to itself, it is not read as merged into a neighbour.
        own = [each for each in found if set(self._survey.sizes(node.outputs[0], each[0])) == {self._size}]
        return [passage for _, passage in sorted(own or found, key=lambda each: each[0] != source.axis)]

    def _landing(self, source: str, place: Place, target: str, axis: int) -> tuple[int, ...] | None:
        """Its step within `axis` of `target`, a regrouping of `source`, if it lies there."""
        inners = []
        shapes = zip(self._survey.shapes(source), self._survey.shapes(target), place.inner, strict=True)
        for before, after, inner in shapes:
            stride, behind = inner * prod(before[place.axis + 1 :]), prod(after[axis + 1 :])
            if not stride or not behind or stride % behind or after[axis] % (stride // behind * self._size):
                return None
            inners.append(stride // behind)
        return tuple(inners)

    def _is_alike(self, name: str, place: Place, depth: int = 0) -> bool:
        """Whether a value that the axis does not reach is the same at each of its positions."""
        if self._size == 1:
            return True
        if (name, place) not in self._alike:
            verdicts = list(self._compared(name, place))
            made_so = None in verdicts and depth < _MAX_DEPTH and self._is_made_alike(name, place, depth + 1)
            self._alike[name, place] = made_so or all(verdicts)
        return self._alike[name, place]

    def _compared(self, name: str, place: Place) -> Iterator[bool | None]:
        for sample, inner in zip(self._survey.samples, place.inner, strict=True):
            tensor = sample[name]
            if not tensor.strides[place.axis] or not tensor.size:
                yield True
            elif (array := contents(tensor)) is None:
                yield None
            else:
                rows = array.reshape(-1, self._size, inner * prod(tensor.shape[place.axis + 1 :]))
                yield bool((rows == rows[:, :1]).all())

    def _is_made_alike(self, name: str, place: Place, depth: int) -> bool:
        node = self._survey.producers.get(name)
        for lane in self._survey.lanes(node) if node else ():
            assert node is not None
            if not isinstance(lane, Lane) or lane.outputs.get(node.outputs.index(name)) != place.axis:
                continue
            sources = []
            for at, axis in lane.inputs.items():
                source = node.inputs[at]
                inner = self._landing(name, place, source, axis) if lane.regrouped else place.inner
                if lane.regrouped or max(self._survey.sizes(source, axis)) > 1:
                    sources.append(inner and self._is_alike(source, Place(axis, inner), depth))
            if all(sources):
                return True
        return False
