"""Plans one graph for a caller's sizes and values, and words refusals in the caller's terms."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from arenascope import passes, planning
from arenascope.errors import Error, InputError, ModelError
from arenascope.inputs.binding import Binding, Defaults, Shapes, bind
from arenascope.inputs.defaults import Refusal, find_defaults, first_guesses
from arenascope.inputs.diagnosis import broken_rules
from arenascope.inputs.feeds import GivenValues, Values, check_feeds
from arenascope.inputs.generate import InputMaker
from arenascope.inputs.rehearsal import UnforeseeableError, foreseen_result
from arenascope.inputs.signature import Signature, sizes_text
from arenascope.inputs.uses import GraphIndex
from arenascope.inputs.validity import disagreeing_sizes
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Graph

_SEARCH_CPU_SECONDS = 10
_VERDICTS_KEPT = 4096


class Planner:
    """What `Model`, the search for a fit and the session share. Safe to call from several threads."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.signature = Signature(graph.inputs)
        self._prepared: dict[bool, passes.Prepared] = {}
        self._prepare_lock = threading.Lock()
        self._defaults: Defaults | None = None
        self._defaults_lock = threading.Lock()
        self._no_values = GivenValues(self.signature, None)
        self._verdicts: dict[tuple[bool, tuple[tuple[str, int], ...]], bool] = {}

    def prepared(self, optimize: bool) -> passes.Prepared:
        with self._prepare_lock:
            if optimize not in self._prepared:
                self._prepared[optimize] = passes.prepare(self.graph, optimize=optimize)
            return self._prepared[optimize]

    def defaults(self) -> Defaults:
        with self._defaults_lock:
            if self._defaults is None:
                self._defaults = self._find_defaults()
            return self._defaults

    def bind(self, shapes: Shapes | None, values: Values | None) -> tuple[Binding, GivenValues]:
        given = GivenValues(self.signature, values)
        return bind(self.signature, shapes, self.defaults, given.shapes), given

    def check_feeds(self, feeds: Mapping[str, Any]) -> tuple[Binding, dict[str, Array]]:
        """The sizes of a run, and its feeds in the graph's order. Never plans."""
        return check_feeds(self.signature, feeds)

    def inputs(self, binding: Binding, given: GivenValues) -> InputMaker:
        return InputMaker(self._index, binding, given)

    def schedule(
        self,
        binding: Binding,
        given: GivenValues,
        optimize: bool,
        block_bytes: int | None = None,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> planning.Schedule:
        """As far as is possible without running. A refusal names the dimension at fault."""
        try:
            return self.try_schedule(binding, given, optimize, block_bytes, checkpoint=checkpoint)
        except InputError as error:
            raise self.explain(error, binding, optimize, given) from None
        except ModelError as error:
            # A node that is sound at the default sizes has met sizes that it cannot take.
            if binding.dimensions and self._accepts(self.defaults().sizes, self._no_values, optimize):
                raise self.explain(error, binding, optimize, given) from None
            raise

    def try_schedule(
        self,
        binding: Binding,
        given: GivenValues,
        optimize: bool,
        block_bytes: int | None = None,
        checkpoint: Callable[[], None] = lambda: None,
        execute: planning.Execute | None = None,
    ) -> planning.Schedule:
        """Like `schedule`, but a refusal comes at once, in the operator's words."""
        inputs = self.inputs(binding, given)
        inputs.require_positions_in_tables()
        return planning.schedule(
            self.prepared(optimize),
            binding.shapes,
            values=inputs.settled_values(),
            bounds=inputs.bounds(),
            block_bytes=block_bytes,
            execute=execute,
            checkpoint=checkpoint,
        )

    def explain(self, error: Error, binding: Binding, optimize: bool, given: GivenValues) -> InputError:
        """`error`, which planning at `binding` raised, with the dimension that is at fault and its rule."""
        free = {name: binding.dimensions[name] for name in binding.signature.free}
        if not free:
            return InputError(str(error))
        defaults = self.defaults().sizes
        patience = _Patience()

        def accepts(sizes: Mapping[str, int]) -> bool:
            patience.check()
            return self._accepts(sizes, given, optimize)

        try:
            if (departures := binding.departures()) and accepts(free):
                rules = [_departure(binding, label, size) for label, size in departures.items()]
            elif given.arrays and self._accepts(free, self._no_values, optimize):
                rules = []  # the sizes are fine, so the caller's data is at fault
            else:
                rules = broken_rules(accepts, free, defaults)
        except TimeoutError:
            rules = []
        sizes = sizes_text(binding.dimensions)
        if rules:
            return InputError(f"{' and '.join(rules)}: with {sizes}, {error}")
        return InputError(f"With {sizes}, {error}")

    @cached_property
    def _index(self) -> GraphIndex:
        return GraphIndex(self.graph)

    def _accepts(self, sizes: Mapping[str, int], given: GivenValues, optimize: bool) -> bool:
        # Sweeps and heat maps meet the same refusal many times over.
        key = optimize, tuple(sizes.items())
        if not given and (verdict := self._verdicts.get(key)) is not None:
            return verdict
        try:
            binding = bind(self.signature, sizes, self.defaults)
            self.try_schedule(binding, given.of_shapes(binding.shapes), optimize)
            verdict = True
        except Error:
            verdict = False
        if not given:
            if len(self._verdicts) >= _VERDICTS_KEPT:
                self._verdicts.clear()
            self._verdicts[key] = verdict
        return verdict

    def _find_defaults(self) -> Defaults:
        nodes = [node for graph in self.graph.walk() for node in graph.nodes]

        def probe(candidate: Defaults) -> Refusal | None:
            patience.check()
            try:
                binding = bind(self.signature, candidate.sizes, lambda: candidate)
                with suppress(UnforeseeableError):
                    self.try_schedule(
                        binding,
                        self._no_values,
                        optimize=True,
                        checkpoint=patience.check,
                        execute=foreseen_result,
                    )
            except (InputError, ModelError) as error:
                failed = getattr(error, "node", None)
                progress = next((place for place, node in enumerate(nodes) if failed in node.names), 0)
                return Refusal(progress, disagreeing_sizes(error))
            return None

        try:
            self.prepared(True)
            patience = _Patience()
            return find_defaults(self.signature, self._index, probe)
        except (ModelError, TimeoutError):  # each plan then says what is wrong
            return first_guesses(self.signature, self._index)[0]


class _Patience:
    """Bounds a search whose every try may be slow, as when each unrolls an endless loop up to its limit."""

    def __init__(self) -> None:
        self._end = time.thread_time() + _SEARCH_CPU_SECONDS

    def check(self) -> None:
        if time.thread_time() > self._end:
            raise TimeoutError


def _departure(binding: Binding, label: str, declared: int | None) -> str:
    (first, axis), *_ = binding.signature.places(label)
    return (
        f"Input {first.name} must have {declared} in axis {axis} ({label}), not {binding.dimensions[label]}"
    )
