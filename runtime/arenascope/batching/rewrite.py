"""Rewrites a graph along the course of its batch, so that it takes any number of rows.

Whatever the graph works out from shapes stays as it was exported: `Shape` goes on telling the exported batch.
Only the sizes that a node hands to the batch's own axis are scaled. New nodes suit every opset from 7 on.
"""

from dataclasses import replace

from arenascope.axes import Course, MixingError, Passage, Survey
from arenascope.ir.draft import Draft, names_in
from arenascope.ir.graph import Dim, Graph, Node, Value
from arenascope.ops.lanes import Lane, Measure

BATCH = "batch"


def with_free_batch(survey: Survey, course: Course, size: int, opset: int) -> Graph:
    return _Rewriter(survey, course, size, opset).graph()


class _Rewriter(Draft):
    def __init__(self, survey: Survey, course: Course, size: int, opset: int) -> None:
        super().__init__(BATCH, names_in(survey.graph), opset)
        self._survey, self._course, self._size = survey, course, size
        self.constants.update(survey.graph.constants)

    def graph(self) -> Graph:
        old = self._survey.graph
        for node in old.nodes:
            self.origins = node.names
            passage = self._course.passages.get(node)
            if passage is None:
                self.nodes.append(node)
            elif isinstance(passage.way, Measure):
                self._measure(node, passage.way)
            else:
                self._cross(node, passage.way, passage)
        inputs, outputs = (tuple(map(self._declared, values)) for values in (old.inputs, old.outputs))
        return Graph(inputs, outputs, self.nodes, self.constants)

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
            self.nodes.append(node)
            return
        actual = self.name()
        self.nodes.append(replace(node, outputs=(actual,)))
        scaled = self.add("Mul", actual, self._entry_of(first.size, measure.entry, self.ints([self._size])))
        divisor = self._entry_of(first.size, measure.entry, self._batch())
        self.add_as(told, "Div", scaled, divisor)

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
        self.nodes.append(node if tuple(inputs) == node.inputs else replace(node, inputs=tuple(inputs)))

    def _restate(self, node: Node, axis: int) -> None:
        by_axis = list(zip(*self._survey.shapes(node.outputs[0]), strict=False))
        sizes = [each[0] if len(set(each)) == 1 else -1 for each in by_axis]
        if sizes.count(-1) > 1 or 0 in sizes:
            raise MixingError(node, "gives a shape that cannot be stated for another size of {}")
        target = self.ints(sizes)
        if sizes[axis] != -1:
            target = self._freed_sizes(target, axis, may_infer=True)
        inputs = (node.inputs[0], target)
        self.nodes.append(Node(node.name, "Reshape", inputs, node.outputs, {}, "", self.opset, node.origins))

    def _repeated(self, node: Node, at: int, lane: Lane, inner: tuple[int, ...]) -> str:
        """An input that is the same for each row, for as many rows as there are."""
        name, axis = node.inputs[at], lane.inputs[at]
        rank = len(self._survey.shapes(name)[0])
        if self._size > 1:
            if len(set(inner)) > 1:
                raise MixingError(node, "reads a value whose share for one row of {} is not of a fixed size")
            name = self.add("Gather", name, self.ints(range(inner[0])), axis=axis)
        if at in lane.broadcast and max(inner) == 1:
            return name
        return self.add("Tile", name, self._entry_of(rank, axis, self._batch()))

    def _freed_sizes(self, name: str, entry: int, *, may_infer: bool) -> str:
        """The sizes in `name`, with the one at `entry` in proportion to the batch."""
        constant = self.constants.get(name)
        count = (constant or self._survey.samples[0][name]).size
        if constant and may_infer and -1 not in (sizes := constant.read().reshape(-1).tolist()):
            return self.ints([*sizes[:entry], -1, *sizes[entry + 1 :]])
        if self._size > 1:
            name = self.add("Div", name, self._entry_of(count, entry, self.ints([self._size])))
        return self.add("Mul", name, self._entry_of(count, entry, self._batch()))

    def _batch(self) -> str:
        """The number of rows, as a list of one."""
        source = next(value.name for value in self._survey.graph.inputs if value.name in self._course.places)
        return self.add("Gather", self.add("Shape", source), self.ints([self._course.places[source].axis]))

    def _entry_of(self, count: int, entry: int, value: str) -> str:
        """A list of ones, with `value` at `entry`."""
        before, after = ([self.ints([1] * ones)] if ones else [] for ones in (entry, count - entry - 1))
        return self.add("Concat", *before, value, *after, axis=0)
