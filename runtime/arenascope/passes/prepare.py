"""Runs the rewrites, and settles what the device holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from arenascope.cancellation import check_cancelled, checked
from arenascope.ir.graph import Graph, Node
from arenascope.ir.tensor import Tensor
from arenascope.ir.weight import Weight
from arenascope.ops.registry import Operator, operator_of
from arenascope.passes.activations import fuse_activation
from arenascope.passes.constants import as_tensor, device_weights, is_at_hand
from arenascope.passes.convolutions import absorb_padding, fold_into_convolution
from arenascope.passes.editor import Editor
from arenascope.passes.fold import fold_constants
from arenascope.passes.norms import fuse_distributed_norm, fuse_norm
from arenascope.passes.quantized_gather import gather_before_dequantizing
from arenascope.passes.softmax import drop_softmax_shift, fuse_softmax

_REWRITES = (
    gather_before_dequantizing,
    absorb_padding,
    fold_into_convolution,
    fuse_distributed_norm,
    fuse_norm,
    fuse_softmax,
    drop_softmax_shift,
    fuse_activation,
)


class Call(NamedTuple):
    """What lowering a node needs that is the same at every shape."""

    operator: Operator
    arguments: dict[str, Any]
    subgraphs: dict[str, Graph]
    last_used: list[str]  # the values of the node's own graph that no later node needs


class Keep(NamedTuple):
    """An output stays on the device, as the `state` of that name, which may grow along an `axis`."""

    state: str
    axis: int | None = None


@dataclass(frozen=True, eq=False)
class Prepared:
    """A graph ready to be planned at any shape."""

    graph: Graph
    optimize: bool
    weights: tuple[Weight, ...]  # those on the device
    constants: dict[str, Tensor]  # of the graph and its subgraphs
    calls: dict[Node, Call]
    on_host: frozenset[str] = frozenset()  # the inputs that stay in the host's memory
    keeps: Mapping[str, Keep] = field(default_factory=dict)  # by output

    @property
    def returned(self) -> list[str]:
        """The outputs that go to the host."""
        return [value.name for value in self.graph.outputs if value.name not in self.keeps]

    def with_graph(
        self, graph: Graph, constants: dict[str, Tensor], on_host: frozenset[str] = frozenset()
    ) -> "Prepared":
        """For a graph that was made from this one, and has further `constants`."""
        return replace(
            self, graph=graph, constants=self.constants | constants, calls=_calls(graph), on_host=on_host
        )

    @property
    def constant_bytes(self) -> int:
        return sum(weight.nbytes for weight in self.weights)


def prepare(graph: Graph, *, optimize: bool) -> Prepared:
    names = {name for part in graph.walk() for name in checked(part.defined())}
    return replace(as_written(_rewritten(graph, {}, names, optimize)), optimize=optimize)


def as_written(graph: Graph) -> Prepared:
    """With the very nodes of `graph`: not even constants are folded."""
    weights = device_weights(graph)
    on_device = set(weights)
    named = {name: weight for part in graph.walk() for name, weight in part.constants.items()}
    tensors = {w: as_tensor(w, on_device=w in on_device, read=is_at_hand(w)) for w in set(named.values())}
    constants = {name: tensors[weight] for name, weight in checked(named.items())}
    return Prepared(graph, False, tuple(weights), constants, _calls(graph))


def _rewritten(graph: Graph, outer_constants: dict[str, Weight], names: set[str], optimize: bool) -> Graph:
    editor = Editor(graph, outer_constants, names)
    fold_constants(editor)
    for rule in _REWRITES if optimize else ():
        editor.rewrite(rule)
    for position, node in enumerate(editor.nodes):
        check_cancelled()
        subgraphs = {
            key: _rewritten(value, _captured(value, editor.constants), names, optimize)
            for key, value in node.attributes.items()
            if isinstance(value, Graph)
        }
        if subgraphs:
            editor.nodes[position] = replace(node, attributes=node.attributes | subgraphs)
    return editor.finish()


def _captured(subgraph: Graph, constants: dict[str, Weight]) -> dict[str, Weight]:
    return {name: constants[name] for name in subgraph.captures() if name in constants}


def _calls(graph: Graph) -> dict[Node, Call]:
    return {node: _call(node, names) for part in graph.walk() for node, names in _last_uses(part).items()}


def _call(node: Node, last_used: list[str]) -> Call:
    check_cancelled()
    operator = operator_of(node)
    subgraphs = {key: value for key, value in node.attributes.items() if isinstance(value, Graph)}
    return Call(operator, operator.arguments(node), subgraphs, last_used)


def _last_uses(graph: Graph) -> dict[Node, list[str]]:
    own = {value.name for value in graph.inputs}
    own.update(name for node in checked(graph.nodes) for name in node.outputs)
    own -= {"", *(value.name for value in checked(graph.outputs))}
    last = {
        name: node for node in checked(graph.nodes) for name in (*node.outputs, *node.reads()) if name in own
    }
    names: dict[Node, list[str]] = {node: [] for node in checked(graph.nodes)}
    for name, node in checked(last.items()):
        names[node].append(name)
    return names
