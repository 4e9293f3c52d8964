"""Keeps only the last position of outputs that widen every token, such as a decoder's logits."""

from collections.abc import Container
from dataclasses import replace

from arenascope.ir.graph import Graph, Node
from arenascope.rewriting.sizes import Sizes
from arenascope.slicing import Ground, Side

_TOKENS = 1  # the axis, in [batch, tokens, width]


def with_last_token(
    ground: Ground, draft: Sizes, only: Container[str] | None = None
) -> tuple[Graph, list[str]]:
    """And the outputs that have changed."""
    graph, changed = ground.survey.graph, []
    for output in graph.outputs:
        if (only is None or output.name in only) and (widening := _widening(ground, output.name)):
            graph = _taking_last(graph, *widening, draft)
            shape = output.shape and tuple(1 if at == _TOKENS else dim for at, dim in enumerate(output.shape))
            outputs = (replace(each, shape=shape) if each is output else each for each in graph.outputs)
            graph = replace(graph, outputs=tuple(outputs))
            changed.append(output.name)
    return replace(graph, constants=graph.constants | draft.constants), changed


def _widening(ground: Ground, output: str) -> tuple[Node, int] | None:
    """The node that widens the tokens for this output alone, and its input that has them."""
    survey = ground.survey
    if output not in ground.made_at or output not in ground.values or len(ground.shape(output)) != 3:
        return None
    if len(set(survey.sizes(output, _TOKENS))) == 1 or len(set(survey.sizes(output, 2))) > 1:
        return None
    readers = [
        *(value.name for value in survey.graph.outputs),
        *(n for node in survey.graph.nodes for n in node.reads()),
    ]
    name = output
    while name in ground.made_at and readers.count(name) == 1:
        node = ground.nodes[ground.made_at[name]]
        crossing = ground.crossing(node, 0, Side(_TOKENS)) if node.outputs == (name,) else None
        if (
            not crossing
            or crossing.reach
            or crossing.stated
            or list(crossing.inputs.values()) != [Side(_TOKENS)]
        ):
            break
        (position,) = crossing.inputs
        name = node.inputs[position]
        if ground.values[name].size < ground.values[output].size:
            return node, position
    return None


def _taking_last(graph: Graph, node: Node, position: int, draft: Sizes) -> Graph:
    first, draft.origins = len(draft.nodes), node.names
    last = draft.listed(draft.minus(draft.size(node.inputs[position], _TOKENS), 1))
    inputs = list(node.inputs)
    inputs[position] = draft.add("Gather", inputs[position], last, axis=_TOKENS)
    at = graph.nodes.index(node)
    nodes = [
        *graph.nodes[:at],
        *draft.nodes[first:],
        replace(node, inputs=tuple(inputs)),
        *graph.nodes[at + 1 :],
    ]
    return replace(graph, nodes=nodes)
