"""The graph that a stage runs on our device: it makes its own masks and positions, and picks the token."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from arenascope.axes.survey import Survey, inputs_of
from arenascope.conversation.conventions import ENCODED, Role
from arenascope.conversation.stages import Stage, first_states, roles_of, source_of, tokens_of
from arenascope.errors import InputError, ModelError
from arenascope.ir.draft import names_in
from arenascope.ir.dtype import DType
from arenascope.ir.graph import Graph, Node, Value
from arenascope.ir.weight import ArrayWeight, Weight
from arenascope.passes import Keep, Prepared
from arenascope.passes.constants import as_tensor
from arenascope.planning import Target
from arenascope.planning.weighing import values_of
from arenascope.rewriting.last_token import with_last_token
from arenascope.rewriting.sizes import Sizes
from arenascope.slicing import Ground

SIZES = "generation/sizes"
"""An empty input, which has the shape [conversations, tokens so far, the encoder's positions, 0]."""

NEXT_TOKENS = "generation/next_tokens"

_OPSET = 13
_SAMPLE_COUNTS = (5, 7)  # of tokens


def program_of(
    stage: Stage, target: Target, axes: Mapping[str, int | None], weights: Sequence[Weight]
) -> Prepared:
    """`axes` says along which each state grows. The device holds the `weights` of all stages."""
    prepared = source_of(stage).planner.prepared(target)
    graph = _chosen_branch(prepared.graph, stage)
    draft = Sizes("generation", names_in(prepared.graph), _OPSET)
    if stage.logits:
        graph = _for_last_token(prepared.with_graph(graph, {}), stage, draft)
    draft.nodes = []
    made = {name: role for name, role in roles_of(stage).items() if role is not Role.TOKENS}
    for value in (value for value in graph.inputs if value.name in made):
        assert value.dtype is not None
        draft.add_as(value.name, "Cast", _contents(made[value.name], stage, draft), to=value.dtype.code)
    nodes, draft.nodes = [*draft.nodes, *graph.nodes], []
    outputs = [value for value in graph.outputs if value.name in stage.keeps]
    if stage.logits:
        last = draft.add("Gather", stage.logits, draft.ints(-1), axis=1)
        draft.add_as(NEXT_TOKENS, "ArgMax", last, axis=-1, keepdims=1)
        outputs.append(Value(NEXT_TOKENS))
    nodes = _needed([*nodes, *draft.nodes], outputs)
    read = {name for node in nodes for name in node.reads()} | {value.name for value in outputs}
    inputs = [value for value in graph.inputs if value.name in read and value.name not in made]
    graph = Graph((Value(SIZES, DType.bool), *inputs), tuple(outputs), nodes, graph.constants)
    constants = {name: as_tensor(each, on_device=False, read=True) for name, each in draft.constants.items()}
    keeps = {output: Keep(state, axes.get(state)) for output, state in stage.keeps.items()}
    return replace(prepared.with_graph(graph, constants), keeps=keeps, weights=tuple(weights))


def _chosen_branch(graph: Graph, stage: Stage) -> Graph:
    """A merged export is two graphs under an If, and a stage always takes the same."""
    flags = [(name,) for name, role in roles_of(stage).items() if role is Role.USES_CACHE]
    nodes = []
    for node in graph.nodes:
        if node.op_type != "If" or node.inputs not in flags:
            nodes.append(node)
            continue
        branch: Graph = node.attributes["then_branch" if stage.phase == "decoding" else "else_branch"]
        made = {name: at for at, each in enumerate(branch.nodes) for name in each.outputs}
        # Each follows the node that makes it, so that a state goes to the cache at once.
        passing = [
            (made.get(value.name, -1) + 0.5, Node(f"{node.name}/{name}", "Identity", (value.name,), (name,)))
            for value, name in zip(branch.outputs, node.outputs, strict=True)
        ]
        nodes += [each for _, each in sorted([*enumerate(branch.nodes), *passing], key=lambda pair: pair[0])]
    return replace(graph, nodes=nodes)


def _for_last_token(prepared: Prepared, stage: Stage, draft: Sizes) -> Graph:
    """If the logits cannot be followed back, as behind sizes that depend on the data, all are computed."""
    graph, resolver = prepared.graph, source_of(stage).resolver
    tokens = tokens_of(stage)
    if ENCODED in resolver.signature.inputs and stage.phase == "decoding":
        return graph  # it never gets more than one
    with suppress(InputError, ModelError):
        batch = resolver.case(None).binding.shapes[tokens][0]
        cases = [
            resolver.case({tokens: (batch, n), **first_states(stage, (batch, n))}) for n in _SAMPLE_COUNTS
        ]
        samples = [values_of(prepared, inputs_of(graph, case.binding.shapes)) for case in cases]
        return with_last_token(Ground(Survey(graph, samples)), draft, [stage.logits or ""])[0]
    return graph


def _contents(role: Role, stage: Stage, draft: Sizes) -> str:
    def full(value: int, *sizes: str) -> str:
        shape = draft.add("Concat", *map(draft.listed, sizes), axis=0)
        return draft.add("ConstantOfShape", shape, value=ArrayWeight("", np.array([value])))

    batch, past, source = (draft.size(SIZES, axis) for axis in range(3))
    if role is Role.SOURCE_MASK:
        return full(1, batch, source)
    count = draft.size(tokens_of(stage), 1)
    positions = draft.add("Add", draft.counting_to(count), past)
    return {
        Role.MASK: full(1, batch, draft.add("Add", past, count)),
        Role.POSITIONS: draft.add("Add", positions, full(0, batch, count)),
        Role.SHARED_POSITIONS: positions,
        Role.TOKEN_TYPES: full(0, batch, count),
        Role.USES_CACHE: draft.ints([int(stage.phase == "decoding")]),
        Role.LOGITS_WANTED: draft.ints(1),
    }[role]


def _needed(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Node]:
    wanted, found = {value.name for value in outputs}, []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.reads())
            found.append(node)
    return found[::-1]
