"""Puts nodes in an order that can run. ONNX demands one, but exporters and other runtimes do not."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from onnx import GraphProto, NodeProto

from arenascope.cancellation import check_cancelled, checked
from arenascope.errors import ModelError
from arenascope.loader.fields import text


def running_order(nodes: Sequence[NodeProto]) -> list[int]:
    """The indices of `nodes`, each after those that it reads, otherwise as the file has them."""
    producers = {name: index for index, node in enumerate(checked(nodes)) for name in node.output if name}
    needs = [{producers[name] for name in _reads(node) if name in producers} for node in checked(nodes)]
    if all(earlier < index for index, needed in enumerate(checked(needs)) for earlier in needed):
        return list(range(len(nodes)))

    readers = defaultdict(list)
    for index, needed in enumerate(checked(needs)):
        for earlier in needed:
            readers[earlier].append(index)
    ready = [index for index, needed in enumerate(needs) if not needed]
    order = []
    while ready:
        check_cancelled()
        order.append(done := heapq.heappop(ready))
        for reader in readers[done]:
            needs[reader].remove(done)
            if not needs[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        names = [text(nodes[index].name or nodes[index].op_type) for index in _cycle(needs)]
        shown = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
        raise ModelError(f"The model is malformed: these nodes form a cycle, so none can run first: {shown}.")
    return order


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def _reads(node: NodeProto) -> list[str]:
    names = list(node.input)
    for graph in subgraphs(node):
        own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        own.update(tensor.values.name for tensor in graph.sparse_initializer)
        own.update(name for inner in checked(graph.node) for name in inner.output)
        needed = [name for inner in checked(graph.node) for name in _reads(inner)]
        needed += [value.name for value in graph.output]
        names += [name for name in needed if name not in own]
    return names


def _cycle(needs: list[set[int]]) -> list[int]:
    """One cycle among the nodes that still wait for another."""
    path: dict[int, int] = {}
    index = next(index for index, needed in enumerate(needs) if needed)
    while index not in path:
        path[index] = len(path)
        index = min(needs[index])
    return sorted(list(path)[path[index] :])
