"""The nodes of one slice, with all that they work out from shapes.

A node must see the sizes of the whole, except where it states the size of its own result. Sizes that are told
of a slice are put right for that, unless the graph as it stands gives the same in every sample.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from arenascope.axes import Values, trace_node
from arenascope.errors import InputError, ModelError
from arenascope.ir.dtype import Array, DType
from arenascope.ir.graph import Graph, Node
from arenascope.ir.tensor import Storage, Tensor
from arenascope.ops.lanes import Measure
from arenascope.rewriting.geometry import Geometry, OneSizeOnlyError
from arenascope.rewriting.sizes import Size, Sizes
from arenascope.slicing import Stretch

# ONNX Runtime fuses by the small constants in a body, and would fetch outer ones from the GPU on each trip.
_SMALL_ELEMENTS = 16
_FUSED_WITH_READER = "DequantizeLinear"


def followers(graph: Graph, stretch: Stretch) -> set[str]:
    """The values that depend on one that is cut, and are not cut themselves."""
    found = set(stretch.cuts)
    for node in graph.nodes:
        if not found.isdisjoint(node.reads()):
            found.update(filter(None, node.outputs))
    return found - stretch.cuts.keys()


class Body(Sizes):
    def __init__(
        self, geometry: Geometry, outer: Sizes, following: set[str], units: Size, removed: Size
    ) -> None:
        super().__init__(outer.prefix, outer.taken, outer.opset)
        self._geometry, self._stretch, self._outer = geometry, geometry.stretch, outer
        self._ground, self._following = geometry.grounds[0], following
        self._units, self._removed = units, removed
        self._producers, self._weights = self._ground.survey.producers, self._ground.survey.graph.constants
        self._results = {name: self.name() for name in self._stretch.results}
        self._copies: dict[tuple[str, bool], str] = {}
        self._constant = set(self._weights)
        settled = set(self._ground.settled)
        for node in self._ground.survey.graph.nodes:
            is_cheap = node.op_type == _FUSED_WITH_READER or settled.issuperset(filter(None, node.outputs))
            if is_cheap and self._constant.issuperset(node.reads()) and not any(node.subgraphs()):
                self._constant.update(node.outputs)
        self._as_they_stand = list(self._slices())

    def draft_for(self, name: str) -> Sizes:
        """What need not be worked out on each trip is worked out ahead of them."""
        return self if name in self._following or name in self._constant else self._outer

    def result(self, name: str) -> str:
        return self._results.get(name, name)

    def whole(self, name: str) -> str:
        return self._copy(name, corrected=True)

    def is_cut_off(self, node: Node) -> bool:
        """Whether it reads a value of which no whole is made any more."""
        return any(name in self._stretch.cuts and name not in self._results for name in node.reads())

    def told(self, node: Node) -> str:
        """For the nodes behind the slices."""
        return self.add("Identity", self.whole(node.outputs[0]))

    def add_member(self, node: Node, operands: Mapping[int, str]) -> None:
        self.origins = node.names
        inputs = tuple(operands.get(at) or self._input(node, at) for at in range(len(node.inputs)))
        attributes, reach = dict(node.attributes), self._stretch.nodes[node].reach
        if reach and reach.counted:
            assert isinstance(self._removed, int)
            unit = self._stretch.cuts[node.outputs[0]].unit
            attributes[reach.counted] -= self._removed * unit // reach.factor
        outputs = tuple(map(self.result, node.outputs))
        self.nodes.append(replace(node, inputs=inputs, outputs=outputs, attributes=attributes))

    def _input(self, node: Node, at: int) -> str:
        name, stated = node.inputs[at], self._stretch.nodes[node].stated
        if not name or name in self._stretch.cuts:
            return self.result(name)
        entry = stated[1] if stated and stated[0] == at else None
        if name in self._following and self._is_right_as_it_stands(node, name, entry):
            return self._copy(name, corrected=False)
        if entry is None:
            return self.whole(name)
        return self._resized(
            name, self.whole(name), entry, self._own(node), self.draft_for(name), to_whole=False
        )

    def _own(self, node: Node) -> str:
        return node.outputs[min(self._stretch.nodes[node].outputs)]

    def _resized(self, name: str, alias: str, entry: int, cut: str, draft: Sizes, *, to_whole: bool) -> str:
        """`name` holds a size of the value `cut`, for a slice or for the whole, and is to hold the other."""
        outer, sizes = self._outer, self._ground.values[name]
        if sizes.dtype != DType.int64 or len(sizes.shape) > 1:
            raise OneSizeOnlyError
        if unit := self._geometry.unit(cut):
            change = outer.times(self._removed, unit if to_whole else -unit)
            return draft.named(draft.plus(alias, outer.only_at(entry, sizes.shape, change, 0)))
        kept = outer.minus(self._units, self._removed)
        old, new = (outer.only_at(entry, sizes.shape, each, 1) for each in (self._units, kept))
        old, new = (new, old) if to_whole else (old, new)
        return draft.named(draft.times(draft.over(alias, old), new))

    def _copy(self, name: str, *, corrected: bool) -> str:
        """The value as the body can read it. With `corrected`, it is the whole graph's."""
        pending = [name]
        while pending:
            if self._found(pending[-1], corrected) is not None:
                pending.pop()
                continue
            node = self._producers[pending[-1]]
            if missing := [each for each in node.inputs if self._found(each, corrected) is None]:
                pending += missing
            else:
                self._repeat(node, corrected)
        return self._found(name, corrected) or ""

    def _key(self, name: str, corrected: bool) -> tuple[str, bool]:
        """What follows from no cut value needs no correcting, so one copy serves both ways."""
        return name, corrected or name not in self._following

    def _found(self, name: str, corrected: bool) -> str | None:
        key = self._key(name, corrected)
        if (weight := self._weights.get(name)) and weight.size <= _SMALL_ELEMENTS and key not in self._copies:
            self._copies[key] = self.name()
            self.constants[self._copies[key]] = weight
        if name in self._following or (name and name in self._constant and name not in self._weights):
            return self._copies.get(key)
        return self._copies.get(key) or self.result(name)

    def _repeat(self, node: Node, corrected: bool) -> None:
        read = [name for name in node.reads() if name in self._stretch.cuts]
        if any(node.subgraphs()) or self._ground.made_at.get(node.outputs[0]) in self._ground.fixed:
            raise OneSizeOnlyError
        inputs = tuple(self._found(name, corrected) or "" for name in node.inputs)
        outputs = [name and self.name() for name in node.outputs]
        self.nodes.append(
            replace(node, name=self.name(), inputs=inputs, outputs=tuple(outputs), origins=node.names)
        )
        if read and corrected and (entry := self._entry(node, read[0])) is not None:
            outputs[0] = self._resized(node.outputs[0], outputs[0], entry, read[0], self, to_whole=True)
        for name, copy in zip(node.outputs, outputs, strict=True):
            self._copies[self._key(name, corrected)] = copy

    def _entry(self, node: Node, read: str) -> int | None:
        """Where the node tells the size that is cut."""
        for way in self._ground.survey.lanes(node):
            if isinstance(way, Measure) and way.axis == self._stretch.cuts[read].side.axis:
                return way.entry
        if len(node.outputs) > 1 or not self._is_right_as_it_stands(node, node.outputs[0], None):
            raise OneSizeOnlyError
        return None

    def _slices(self) -> Iterator[tuple[int, int, Mapping[str, Tensor | None]]]:
        """For each sample: its place, the units taken off, and what then follows from a slice's shapes."""
        settled = set(self._ground.settled) & self._following
        nodes = [node for node in self._ground.survey.graph.nodes if not settled.isdisjoint(node.outputs)]
        samples = zip(self._geometry.grounds, self._geometry.stretches, strict=True)
        for at, (ground, stretch) in enumerate(samples):
            units = self._geometry.units(at)
            if (removed := units // 3 or units - 1) <= 0:
                continue
            values: Values = {}
            for name, cut in stretch.cuts.items():
                shape = cut.shortened(ground.shape(name), removed)
                values[name] = Tensor(Storage(name, ground.values[name].dtype, shape), shape)
            for node in nodes:
                if all(name in values or name not in self._following for name in node.reads()):
                    with suppress(InputError, ModelError):
                        values |= trace_node(node, ChainMap(values, ground.values))
            yield at, removed, values

    def _is_right_as_it_stands(self, node: Node, name: str, entry: int | None) -> bool:
        for at, removed, values in self._as_they_stand:
            found, wanted = _contents(values.get(name)), _contents(self._geometry.grounds[at].values[name])
            if found is None or wanted is None:
                return False
            if entry is not None:
                cut, wanted = self._geometry.stretches[at].cuts[self._own(node)], wanted.copy()
                wanted.reshape(-1)[entry] -= removed * cut.axis_unit
            if not np.array_equal(found, wanted):
                return False
        return bool(self._as_they_stand)


def _contents(tensor: Tensor | None) -> Array | None:
    return tensor.numpy() if tensor is not None and tensor.known else None
