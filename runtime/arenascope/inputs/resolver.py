"""Completes a caller's sizes and values with defaults, and makes a run of them."""

import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

from arenascope.cancellation import brief_collections, holding, time_limit
from arenascope.errors import InputError, ModelError, disagreeing_sizes
from arenascope.inputs.binding import Binding, Defaults, Shapes, bind
from arenascope.inputs.defaults import Refusal, find_defaults, first_guesses, mended
from arenascope.inputs.feeds import GivenValues, Values
from arenascope.inputs.generate import InputMaker
from arenascope.inputs.rehearsal import UnforeseeableError, foreseen_result, supposed_result
from arenascope.inputs.signature import Signature
from arenascope.inputs.uses import GraphIndex
from arenascope.ir.graph import Graph
from arenascope.limits import SEARCH_SECONDS
from arenascope.planning import Planner, Run, Target
from arenascope.planning.scheduler import Execute

_SUPPOSED_COUNTS = (5, 7)  # a change must suit both, so that no size is made to match one


class Case(NamedTuple):
    """Every size of one run, and the values that its caller chose."""

    binding: Binding
    given: GivenValues


class Resolver:
    """Safe to call from several threads. `chosen` sizes take the place of the defaults that are found."""

    def __init__(self, graph: Graph, planner: Planner, chosen: Mapping[str, int] | None = None) -> None:
        self._chosen = chosen or {}
        self.signature = Signature(graph.inputs)
        self._graph = graph
        self._planner = planner
        self._defaults: Defaults | None = None
        self._finding_defaults = threading.Lock()

    def defaults(self) -> Defaults:
        """The first call plans, to find sizes that the model takes."""
        with holding(self._finding_defaults):
            if self._defaults is None:
                with brief_collections:
                    found = self._find_defaults()
                self._defaults = Defaults({**found.sizes, **self._chosen}, found.ranks)
            return self._defaults

    def case(self, shapes: Shapes | None, values: Values | None = None) -> Case:
        given = GivenValues(self.signature, values)
        return Case(bind(self.signature, shapes, self.defaults, given.shapes), given)

    def case_to_vary(self, names: Collection[str], shapes: Shapes | None, values: Values | None) -> Case:
        """The `case`, in terms that have these dimensions."""
        return self.case(shapes, values)

    def resized(self, case: Case, sizes: Mapping[str, int]) -> Case:
        """At `sizes`, with those of its values that still apply there."""
        binding = bind(case.binding.signature, sizes, self.defaults)
        return Case(binding, case.given.of_shapes(binding.shapes))

    def inputs(self, case: Case) -> InputMaker:
        return InputMaker(self._index, *case)

    def run(self, case: Case) -> Run:
        """With generated inputs where the caller gave none."""
        inputs = self.inputs(case)
        inputs.require_positions_in_tables()
        values = inputs.settled_values()
        chosen = frozenset(name for name in case.binding.shapes if name in case.given and name in values)
        return Run(case.binding.shapes, values, inputs.bounds(), chosen)

    @cached_property
    def _index(self) -> GraphIndex:
        return GraphIndex(self._graph)

    def _find_defaults(self) -> Defaults:
        nodes = [node for graph in self._graph.walk() for node in graph.nodes]
        no_values = GivenValues(self.signature, None)

        def probe(candidate: Defaults, execute: Execute = foreseen_result) -> Refusal | None:
            try:
                binding = bind(self.signature, candidate.sizes, lambda: candidate)
                with suppress(UnforeseeableError):
                    self._planner.plan(self.run(Case(binding, no_values)), Target(), execute)
            except (InputError, ModelError) as error:
                failed = getattr(error, "node", None)
                progress = next((place for place, node in enumerate(nodes) if failed in node.names), 0)
                return Refusal(progress, disagreeing_sizes(error))
            return None

        def probe_behind_data(candidate: Defaults) -> Refusal | None:
            counts = _SUPPOSED_COUNTS[:1] if candidate == found else _SUPPOSED_COUNTS
            refusals = (probe(candidate, partial(supposed_result, count)) for count in counts)
            return next(filter(None, refusals), None)

        found = first_guesses(self.signature, self._index)[0]
        with suppress(ModelError):  # each plan then says what is wrong
            self._planner.prepared(Target())
            with time_limit(SEARCH_SECONDS):
                found = find_defaults(self.signature, self._index, probe)
                found = mended(found, probe_behind_data) if found.sizes else found
        return found
