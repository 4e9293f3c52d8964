"""Rewrites a graph along the course of its batch, so that it takes any number of rows.

Whatever the graph works out from shapes stays as it was exported: `Shape` goes on telling the exported batch.
Only the sizes that a node hands to the batch's own axis are scaled. New nodes suit every opset from 7 on.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from arenascope.axes import Course, MixingError, Passage, Survey
from arenascope.ir.graph import Dim, Graph, Node, Value
from arenascope.ir.weight import ArrayWeight
from arenascope.ops.lanes import Lane, Measure

BATCH = "batch"


def with_free_batch(survey: Survey, course: Course, size: int, opset: int) -> Graph:
    return _Rewriter(survey, course, size, opset).graph()


class _Rewriter:
    def __init__(self, survey: Survey, course: Course, size: int, opset: int) -> None:
        self._survey, self._course, self._size, self._opset = survey, course, size, opset
        self._nodes: list[Node] = []
        self._constants = dict(survey.graph.constants)
        self._taken = {name for part in survey.graph.walk() for name in part.defined()}
        self._taken.update(node.name for part in survey.graph.walk() for node in part.nodes)
        self._made: dict[object, str] = {}
        self._origins: tuple[str, ...] = ()

    def graph(self) -> Graph:
        old = self._survey.graph
        for node in old.nodes:
            self._origins = node.names
            passage = self._course.passages.get(node)
            if passage is None:
                self._nodes.append(node)
            elif isinstance(passage.way, Measure):
                self._measure(node, passage.way)
            else:
                self._cross(node, passage.way, passage)
        inputs, outputs = (tuple(map(self._declared, values)) for values in (old.inputs, old.outputs))
        return Graph(inputs, outputs, self._nodes, self._constants)

    def _declared(self, value: Value) -> Value:
        place = self._course.places.get(value.name)
        if place is None or value.shape is None:
            return value
        if len(value.shape) != len(self._survey.shapes(value.name)[0]):
            return replace(value, shape=None)
        shape: list[Dim] = list(value.shape)
        shape[place.axis] = BATCH if set(self._survey.sizes(value.name, place.axis)) == {self._size} else None
        return replace(value, shape=tuple(shape))

    def _measure(self, node: Node, measure: Measure) -> None:
        (told,), first = node.outputs, self._survey.samples[0][node.outputs[0]]
        if measure.entry is None:
            self._nodes.append(node)
            return
        actual = self._name()
        self._nodes.append(replace(node, outputs=(actual,)))
        scaled = self._add("Mul", actual, self._entry_of(first.size, measure.entry, self._ints([self._size])))
        divisor = self._entry_of(first.size, measure.entry, self._batch())
        self._nodes.append(
            Node(self._name(), "Div", (scaled, divisor), (told,), {}, "", self._opset, node.names)
        )

    def _cross(self, node: Node, lane: Lane, passage: Passage) -> None:
        if lane.restate:
            self._restate(node, lane.outputs[0])
            return
        inputs = list(node.inputs)
        for at in passage.repeated:
            inputs[at] = self._repeated(node, at, lane, passage.inner)
        if lane.stated:
            at, entry = lane.stated
            inputs[at] = self._freed_sizes(inputs[at], entry, may_infer=lane.regrouped)
        self._nodes.append(node if tuple(inputs) == node.inputs else replace(node, inputs=tuple(inputs)))

    def _restate(self, node: Node, axis: int) -> None:
        by_axis = list(zip(*self._survey.shapes(node.outputs[0]), strict=False))
        sizes = [each[0] if len(set(each)) == 1 else -1 for each in by_axis]
        if sizes.count(-1) > 1 or 0 in sizes:
            raise MixingError(node, "gives a shape that cannot be stated for another size of {}")
        target = self._ints(sizes)
        if sizes[axis] != -1:
            target = self._freed_sizes(target, axis, may_infer=True)
        inputs = (node.inputs[0], target)
        self._nodes.append(
            Node(node.name, "Reshape", inputs, node.outputs, {}, "", self._opset, node.origins)
        )

    def _repeated(self, node: Node, at: int, lane: Lane, inner: tuple[int, ...]) -> str:
        """An input that is the same for each row, for as many rows as there are."""
        name, axis = node.inputs[at], lane.inputs[at]
        rank = len(self._survey.shapes(name)[0])
        if self._size > 1:
            if len(set(inner)) > 1:
                raise MixingError(node, "reads a value whose share for one row of {} is not of a fixed size")
            name = self._add("Gather", name, self._ints(range(inner[0])), axis=axis)
        if at in lane.broadcast and max(inner) == 1:
            return name
        return self._add("Tile", name, self._entry_of(rank, axis, self._batch()))

    def _freed_sizes(self, name: str, entry: int, *, may_infer: bool) -> str:
        """The sizes in `name`, with the one at `entry` in proportion to the batch."""
        constant = self._constants.get(name)
        count = (constant or self._survey.samples[0][name]).size
        if constant and may_infer and -1 not in (sizes := constant.read().reshape(-1).tolist()):
            return self._ints([*sizes[:entry], -1, *sizes[entry + 1 :]])
        if self._size > 1:
            name = self._add("Div", name, self._entry_of(count, entry, self._ints([self._size])))
        return self._add("Mul", name, self._entry_of(count, entry, self._batch()))

    def _batch(self) -> str:
        """The number of rows, as a list of one."""
        source = next(value.name for value in self._survey.graph.inputs if value.name in self._course.places)
        return self._add("Gather", self._add("Shape", source), self._ints([self._course.places[source].axis]))

    def _entry_of(self, count: int, entry: int, value: str) -> str:
        """A list of ones, with `value` at `entry`."""
        before, after = ([self._ints([1] * ones)] if ones else [] for ones in (entry, count - entry - 1))
        return self._add("Concat", *before, value, *after, axis=0)

    def _ints(self, values: Sequence[int]) -> str:
        if (key := tuple(values)) not in self._made:
            name = self._made[key] = self._name()
            self._constants[name] = ArrayWeight(name, np.array(values, np.int64))
        return self._made[key]

    def _add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        if (key := (op_type, inputs, *attributes.items())) not in self._made:
            name = self._made[key] = self._name()
            self._nodes.append(
                Node(name, op_type, inputs, (name,), attributes, "", self._opset, self._origins)
            )
        return self._made[key]

    def _name(self) -> str:
        name = f"{BATCH}/{len(self._taken)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
