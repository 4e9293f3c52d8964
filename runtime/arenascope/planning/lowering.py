"""Walks a graph at concrete shapes and calls each node's operator."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from arenascope.cancellation import check_cancelled, checked
from arenascope.errors import ModelError
from arenascope.ir.graph import Graph, Node
from arenascope.ir.tensor import Kind, Shape, Storage, Tensor
from arenascope.kernels.builder import Builder, UnrepeatableError
from arenascope.limits import MAX_RANK
from arenascope.ops.control import Stacking
from arenascope.ops.registry import Operator
from arenascope.passes import Prepared
from arenascope.planning.ceiling import Ceiling
from arenascope.planning.kept import Keeper
from arenascope.planning.rolling import Rolling
from arenascope.planning.unrolling import Unrolling, check_steps


class Lowering:
    """With `copy_parts`, a view of a part of a tensor is laid out at once, so the rest can die sooner."""

    def __init__(
        self,
        prepared: Prepared,
        b: Builder,
        *,
        copy_parts: bool,
        ceiling: Ceiling | None = None,
        keeper: Keeper | None = None,
    ) -> None:
        self._keeper = keeper
        self._unstored = dict(prepared.keeps) if keeper else {}
        self._ceiling = ceiling
        self._copy_parts = copy_parts
        self._prepared = prepared
        self._b = b
        self._values: dict[str, Tensor] = {}  # those still needed; names are unique across subgraphs
        self._holders: dict[Storage, int] = defaultdict(int)  # how many of them view each storage
        self._outputs = set(prepared.returned)
        self._nodes_lowered = 0
        self.unrolling = Unrolling(prepared.calls, ChainMap(self._values, prepared.constants))
        self.shapes: dict[str, Shape] = {}  # of every result so far; in a loop, that of the latest trip

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs that go to the host."""
        graph = self._prepared.graph
        with self._b.keeping(self._values.values()):
            results = dict(
                zip([value.name for value in graph.outputs], self.call(graph, inputs), strict=True)
            )
        return self._store_last(results) if self._unstored else [results[n] for n in self._prepared.returned]

    def _store_last(self, results: dict[str, Tensor]) -> list[Tensor]:
        """States that could not be stored at once. First, whatever still views their slots is copied out."""
        assert self._keeper is not None
        b, overwritten = self._b, {keep.state for keep in self._unstored.values()}
        for name in (*self._unstored, *self._prepared.returned):
            if results[name].storage.kind is Kind.CACHE and results[name].storage.name in overwritten:
                b.begin((name,), name)
                results[name] = b.copy(results[name])
        for name, keep in self._unstored.items():
            b.begin((name,), name)
            self._keeper.store(keep, results[name], lambda _: False)
        return [results[name] for name in self._prepared.returned]

    def _store(self, name: str) -> None:
        """As soon as it is made, a state leaves the arena. Later nodes read it in the cache."""
        assert self._keeper is not None
        stored = self._keeper.store(self._unstored[name], self._values[name], lambda s: self._holders[s] > 0)
        if stored is not None:
            del self._unstored[name]
            self._release([name])
            self._hold(name, stored)

    def call(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        if len(inputs) != len(graph.inputs):
            raise ModelError(f"its body takes {len(graph.inputs)} inputs and is given {len(inputs)}")
        check_cancelled()
        # All other values of the graph go with their last use.
        own = [value.name for value in (*graph.inputs, *graph.outputs) if value.name not in self._values]
        for value, tensor in zip(graph.inputs, inputs, strict=True):
            self._hold(value.name, tensor)
        for node in graph.nodes:
            self._lower(node)
        outputs = [self._find(value.name) for value in graph.outputs]
        self._release(own)
        return outputs

    @property
    def optimize(self) -> bool:
        return self._prepared.optimize

    def trip(self, body: "_Body", state: Sequence[Tensor], parts: Sequence[Tensor]) -> list[Tensor]:
        """A body that is to be repeated, on `parts` of larger tensors."""
        for part in parts:  # later trips need the rest of its storage
            self._holders[part.storage] += 1
        try:
            return body(*state, *parts)
        except UnrepeatableError:
            self._release([name for graph in body.graph.walk() for name in graph.defined()])
            raise
        finally:
            for part in parts:
                self._holders[part.storage] -= 1

    def unused_results(self, node: Node) -> list[int]:
        dying = self._prepared.calls[node].last_used
        return [at for at, name in enumerate(node.outputs) if not name or name in dying]

    def _note(self, name: str, result: Tensor) -> None:
        self.shapes[name] = result.shape

    def _find(self, name: str) -> Tensor:
        return self._values.get(name) or self._prepared.constants[name]

    def _hold(self, name: str, tensor: Tensor) -> None:
        self._values[name] = tensor
        self._holders[tensor.storage] += 1

    def _release(self, names: Iterable[str]) -> None:
        for name in names:
            if (tensor := self._values.pop(name, None)) is not None:
                self._holders[tensor.storage] -= 1

    def _lower(self, node: Node) -> None:
        check_cancelled()
        b = self._b
        operator, arguments, subgraphs, last_used = self._prepared.calls[node]
        self._nodes_lowered += 1
        check_steps(max(self._nodes_lowered, len(b.steps)))
        inputs = [self._find(name) if name else None for name in node.inputs]
        if subgraphs:
            arguments = arguments | {key: _Body(self, b, node, graph) for key, graph in subgraphs.items()}
        label = _label(node)
        b.begin(node.names, label)
        apply = Operator.apply if self._ceiling is None else self._ceiling.apply
        if "body" in subgraphs:
            with self.unrolling.inside(node):
                results = apply(operator, b, node, inputs, arguments)
        else:
            results = apply(operator, b, node, inputs, arguments)
        for name, result in zip(checked(node.outputs), results, strict=False):
            if name:
                self._note(name, result)
            if not name or name in last_used:
                continue
            if len(result.shape) > MAX_RANK:
                raise ModelError(
                    f"{node.op_type} node '{node.name}' gives a rank above {MAX_RANK}, the limit"
                )
            if result.storage.data is None and result.storage.weight is None:
                made, result = result, self._settled(node, name, result)
                if self._ceiling is not None and result is not made:
                    self._ceiling.note_copy(made, result)
                if result.storage.name == label:
                    result.storage.name = name
                if result is not made:
                    self._note(name, result)
            self._hold(name, result)
        self._release(last_used)
        for name in filter(self._unstored.__contains__, node.outputs if self._unstored else ()):
            self._store(name)

    def _settled(self, node: Node, output: str, view: Tensor) -> Tensor:
        """The view itself, or a copy where one is due anyway or the view would pin spent memory."""
        if view.storage.on_host or view.storage.kind is Kind.CACHE:
            return view
        if not self._prepared.optimize or output in self._outputs:
            view = self._b.contiguous(view)
        distinct = view.unbroadcast()
        if distinct.nbytes < view.storage.nbytes and (self._copy_parts or self._is_last_view(node, view)):
            return self._b.copy(distinct).expand(view.shape)
        return view

    def _is_last_view(self, node: Node, view: Tensor) -> bool:
        """Whether nothing but this result of `node` will keep its storage alive."""
        if len(node.outputs) != 1:
            return False
        dying = filter(None, map(self._values.get, self._prepared.calls[node].last_used))
        return self._holders[view.storage] == sum(tensor.storage is view.storage for tensor in dying)


def _label(node: Node) -> str:
    return next(filter(None, node.outputs), node.name)


@dataclass
class _Body:
    lowering: Lowering
    b: Builder
    node: Node
    graph: Graph

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        outputs = self.lowering.call(self.graph, inputs)
        self.b.begin(self.node.names, _label(self.node))
        return outputs

    def expect(self, limit: int, state: Sequence[Tensor]) -> int:
        return self.lowering.unrolling.expect(limit, state)

    def repeated(
        self, state: Sequence[Tensor], scanned: Sequence[Tensor], stack: Stacking
    ) -> list[Tensor] | None:
        unused = self.lowering.unused_results(self.node)
        return Rolling(self.b, self.trip, unused, self.optimize).roll(state, scanned, stack)

    def trip(self, state: Sequence[Tensor], parts: Sequence[Tensor]) -> list[Tensor]:
        return self.lowering.trip(self, state, parts)

    @property
    def optimize(self) -> bool:
        return self.lowering.optimize
