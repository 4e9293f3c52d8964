"""Chooses slices for a graph as it is written, among those that can be stated for every size."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from arenascope.axes import inputs_of
from arenascope.inputs.resolver import Resolver
from arenascope.ir.draft import names_in
from arenascope.ir.graph import Graph, Value
from arenascope.passes import as_written
from arenascope.planning.weighing import options_of
from arenascope.rewriting.geometry import OneSizeOnlyError
from arenascope.rewriting.opset import upgraded
from arenascope.rewriting.samples import samples_of
from arenascope.rewriting.scan import with_scan
from arenascope.rewriting.sizes import OLDEST_OPSET, Sizes
from arenascope.slicing import Ground, Options, Slicing, Terms, choose

_MOST_SLICES = 4096
_MOST_ROUNDS = 40
_SLACK = 1.05


class Sliced(NamedTuple):
    graph: Graph
    slicings: list[Slicing]
    is_least: bool


class Slicer:
    def __init__(self, graph: Graph, opset: int, resolver: Resolver, sizes: Mapping[str, int]) -> None:
        self.opset = max(opset, OLDEST_OPSET)
        self._is_old = opset < OLDEST_OPSET
        self._graph, self._resolver, self._sizes = graph, resolver, sizes
        self._all_moved = False

    @cached_property
    def options(self) -> Options:
        prepared = as_written(upgraded(self._graph) if self._is_old else self._graph)
        samples = samples_of(prepared, self._resolver, self._sizes)
        self._all_moved = samples.all_moved
        inputs = inputs_of(prepared.graph, self._resolver.case(self._sizes).binding.shapes)
        folded = set(prepared.constants)  # a runtime computes these as it loads
        for node in prepared.graph.nodes:
            folded.update(node.outputs if folded.issuperset(node.reads()) else ())
        return options_of(prepared, inputs, others=samples.values[1:], folded=folded)

    @property
    def ground(self) -> Ground:
        return self.options.ground

    @property
    def peak_bytes(self) -> int:
        return int(self.options.load.live.max(initial=0))

    def draft(self, prefix: str, graph: Graph) -> Sizes:
        return Sizes(prefix, names_in(graph), self.opset)

    def declared(self, name: str) -> Value:
        """As far as the samples tell."""
        by_axis = zip(*self.ground.survey.shapes(name), strict=True)
        shape = tuple(sizes[0] if self._all_moved and len(set(sizes)) == 1 else None for sizes in by_axis)
        return Value(name, self.ground.values[name].dtype, shape)

    def within(self, room: int) -> Sliced:
        grounds = [self.ground.at_sample(at) for at in range(len(self.ground.survey.samples))]
        terms = Terms(room, _MOST_SLICES, is_for_file=True)
        for _ in range(_MOST_ROUNDS):
            choice = choose(self.options, terms)
            if is_least := choice.excess > 0:  # slices that go below the floor would only cost time
                choice = choose(self.options, replace(terms, room=int((room + choice.excess) * _SLACK)))
            wanted = [part.slicing for part in choice.parts if part.slicing]
            graph, written = self.ground.survey.graph, []
            for slicing in reversed(wanted):
                try:
                    graph = with_scan(graph, grounds, slicing, self.draft("slices", graph))
                    written.append(slicing)
                except OneSizeOnlyError:
                    self.options.withdraw(slicing.stretch)
            if len(written) == len(wanted):
                break
        return Sliced(graph, written[::-1], is_least)
