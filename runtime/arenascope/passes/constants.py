"""Constants as operators see them, and which of them the device holds."""

import numpy as np

from arenascope.cancellation import check_cancelled, checked
from arenascope.ir.graph import Graph
from arenascope.ir.tensor import Kind, Storage, Tensor
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import HOST_ELEMENTS
from arenascope.ops import data_inputs


def is_at_hand(weight: Weight) -> bool:
    """Whether planning may read it."""
    return weight.read_cost <= HOST_ELEMENTS and not weight.problem()


def as_tensor(weight: Weight, *, on_device: bool, read: bool) -> Tensor:
    check_cancelled()  # models have thousands of constants, and some are computed when read
    kind = Kind.WEIGHT if on_device else Kind.INTERMEDIATE
    storage = Storage(weight.name, weight.dtype, weight.shape, kind)
    storage.weight = weight if on_device else None
    storage.data = np.ascontiguousarray(weight.read()).reshape(-1) if read else None
    return Tensor(storage, weight.shape)


def device_weights(graph: Graph) -> list[Weight]:
    """The constants that meet input values in some operator, and all that are too large to plan with.

    The rest only set shapes and parameters, or are single numbers that travel with a dispatch.
    """
    constants = {name: weight for part in graph.walk() for name, weight in part.constants.items()}
    varying = {value.name for value in graph.inputs}
    computed_with: set[Weight] = set()
    # The constants behind each value that depends on constants alone but was not folded.
    behind = {name: [weight] for name, weight in checked(constants.items())}

    def visit(part: Graph) -> None:
        for node in part.nodes:
            check_cancelled()
            subgraphs = list(node.subgraphs())
            for subgraph in subgraphs:
                varying.update(value.name for value in subgraph.inputs)
                visit(subgraph)
            data = data_inputs(node)
            sources = list(dict.fromkeys(weight for name in data for weight in behind.get(name, ())))
            if subgraphs or not varying.isdisjoint(data):
                varying.update(node.outputs)
                computed_with.update(sources)
            elif data and data[0] in behind:
                behind.update(dict.fromkeys(node.outputs, sources))

    visit(graph)
    return [
        weight
        for weight in checked(dict.fromkeys(constants.values()))
        if weight.size and (not is_at_hand(weight) or (weight in computed_with and weight.size > 1))
    ]
