"""Counts the nodes that loops are certain to unroll, so that too many are refused before the first."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from arenascope.cancellation import checked
from arenascope.errors import ShapeError
from arenascope.ir.graph import Graph, Node, Value
from arenascope.ir.tensor import Tensor
from arenascope.limits import MAX_LOOP_TRIPS, MAX_STEPS
from arenascope.ops.operands import Role
from arenascope.passes.prepare import Call
from arenascope.planning.trip_count import TripCount


def check_steps(count: int) -> None:
    if count > MAX_STEPS:
        raise ShapeError(f"with its loops unrolled the run has more than {MAX_STEPS:,} steps, the limit")


@dataclass
class _Running:
    node: Node
    trips: int | None = None  # where nothing can end it sooner
    counted: set[Node] = field(default_factory=set)  # inner loops, for all of these trips


class Unrolling:
    """The count is never too high: an inner loop is multiplied only if it is the same on every outer trip."""

    def __init__(self, calls: Mapping[Node, Call], values: Mapping[str, Tensor]) -> None:
        self._calls = calls
        self._values = values
        self._running: list[_Running] = []
        self._steady: dict[Node, set[Node]] = {}
        self._trip_counts: dict[Node, TripCount] = {}
        self._certain = 0

    @contextmanager
    def inside(self, loop: Node) -> Iterator[None]:
        self._running.append(_Running(loop))
        try:
            yield
        finally:
            self._running.pop()

    def expect(self, limit: int, state: Sequence[Tensor]) -> int:
        """The innermost loop starts. Gives the trips that it is certain to make."""
        *around, running = self._running
        loop = running.node
        body: Graph = loop.attributes["body"]
        trips = self._trip_count(loop).given(limit, state, self._values) if loop.op_type == "Loop" else limit
        if trips is None or trips > MAX_LOOP_TRIPS:
            return trips or 1
        running.trips = trips
        count, outermost = trips * max(len(body.nodes), 1), None
        for outer in reversed(around):
            if outer.trips is None or loop not in self._steady_in(outer.node):
                break
            count, outermost = count * outer.trips, outer
        if outermost is not None:
            if loop in outermost.counted:
                return trips
            outermost.counted.add(loop)
        self._certain += count
        check_steps(self._certain)
        return trips

    def _trip_count(self, loop: Node) -> TripCount:
        if loop not in self._trip_counts:
            self._trip_counts[loop] = TripCount(loop.attributes["body"])
        return self._trip_counts[loop]

    def _makes_equal_trips(self, node: Node, values: set[str], shapes: set[str]) -> bool:
        if node.op_type == "Scan":
            return shapes.isdisjoint(node.inputs[-node.attributes["num_scan_inputs"] :])
        return node.op_type != "Loop" or values.isdisjoint(self._trip_count(node).depends_on(node))

    def _steady_in(self, loop: Node) -> set[Node]:
        if loop not in self._steady:
            body: Graph = loop.attributes["body"]
            values, shapes = {value.name for value in body.inputs}, set()
            # What is handed on as it came stays the same. A Loop's first input is its counter.
            is_loop = loop.op_type == "Loop"
            states = body.inputs[1:] if is_loop else body.inputs[: -loop.attributes["num_scan_inputs"]]
            values -= {
                value.name for value, name in zip(states, _origins(body), strict=False) if value.name == name
            }
            if is_loop:
                shapes = {
                    value.name for value in body.inputs[2:] if value.name in values and not _is_fixed(value)
                }
            self._steady[loop] = set(self._steady_nodes(body, values, shapes))
        return self._steady[loop]

    def _steady_nodes(self, graph: Graph, values: set[str], shapes: set[str]) -> Iterator[Node]:
        """The branches and loops that do the same on each trip, if only `values` and `shapes` change."""
        for node in checked(graph.nodes):
            operator, _, subgraphs, _ = self._calls[node]
            changing = [operator.role(at) for at, name in enumerate(node.inputs) if name in values]
            reshaped = Role.SETTING in changing or not shapes.isdisjoint(node.inputs)
            if subgraphs:
                if Role.SETTING not in changing and self._makes_equal_trips(node, values, shapes):
                    yield from self._steady_within(node, values, shapes)
                if not values.isdisjoint(node.reads()):
                    values.update(node.outputs)
                    shapes.update(node.outputs)
            elif reshaped or any(role is not Role.OUTLINE for role in changing):
                values.update(node.outputs)
                # Without a rule for its axes, the size of a result may follow the data.
                if reshaped or operator.lanes is None:
                    shapes.update(node.outputs)

    def _steady_within(self, node: Node, values: set[str], shapes: set[str]) -> Iterator[Node]:
        yield node
        for graph in node.subgraphs():
            if not values.isdisjoint(node.reads()):
                handed = [value.name for value in graph.inputs[2 * (node.op_type == "Loop") :]]
                values.update(handed)
                shapes.update(handed if node.op_type == "Loop" or shapes.intersection(node.inputs) else ())
            yield from self._steady_nodes(graph, values, shapes)


def _is_fixed(value: Value) -> bool:
    return value.shape is not None and all(isinstance(size, int) for size in value.shape)


def _origins(graph: Graph) -> list[str]:
    """The value that each output is, before any Identity."""
    origins: dict[str, str] = {}
    for node in checked(graph.nodes):
        if node.op_type == "Identity":
            origins[node.outputs[0]] = origins.get(node.inputs[0], node.inputs[0])
    return [origins.get(value.name, value.name) for value in graph.outputs]
