"""The part of a graph that comes before the first node that is refused."""

from collections.abc import Collection

from arenascope.ir.graph import Graph, Node, Value


def runnable_part(graph: Graph, names: Collection[str]) -> tuple[Graph, str] | None:
    """That part and the node where it ends, or None if it computes nothing.

    `names` are the refused nodes. One that was left out of `graph` shows as a value that nothing makes.
    """
    made = {value.name for value in graph.inputs if value.dtype} | graph.constants.keys()
    kept: list[Node] = []
    for node in graph.nodes:
        nested = [each for body in node.subgraphs() for part in body.walk() for each in part.nodes]
        if any(name in names for each in (node, *nested) for name in (each.name, *each.names)):
            break
        if not made.issuperset(node.reads()):
            break
        kept.append(node)
        made.update(node.outputs)
    rest = graph.nodes[len(kept) :]
    results = {name for node in kept for name in node.outputs}
    wanted = [*(name for node in rest for name in node.reads()), *(value.name for value in graph.outputs)]
    outputs = tuple(Value(name) for name in dict.fromkeys(wanted) if name in results)
    if not rest or not outputs or not all(value.dtype for value in graph.inputs):
        return None
    return Graph(graph.inputs, outputs, kept, graph.constants), rest[0].names[0]
