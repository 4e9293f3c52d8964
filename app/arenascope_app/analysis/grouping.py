"""The arena's tensors in groups: by the operator or the layer that makes them, or by their kind."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from arenascope import Plan, PlanTensor
from arenascope_app.analysis.occupancy import KINDS, Indices, Occupancy

By = Literal["operator", "layer", "kind"]

_NUMBERED = re.compile(r"/?(.*?[0-9])[./]")  # encoder/layer.3 in /encoder/layer.3/output/Add
_OUTERMOST = re.compile(r"/?([^/]+)/")


@dataclass(frozen=True)
class Groups:
    names: list[str]
    of_tensor: Indices  # a place in `names`, or -1 for a tensor that belongs to none


def group(arena: Occupancy, by: By) -> Groups:
    """Layers come in the order of the run, and operators by how much of the map they cover."""
    if by == "kind":
        return Groups(list(KINDS), arena.kind)
    if by == "layer":
        own = [layer_of(tensor.producer) for tensor in arena.tensors]
        names = list(filter(None, dict.fromkeys(own[index] for index in np.argsort(arena.start))))
    else:
        own, areas = [_operator_of(arena.plan, tensor) for tensor in arena.tensors], Counter[str]()
        for name, tensor in zip(own, arena.tensors, strict=True):
            areas[name] += tensor.nbytes * (tensor.last_step + 1 - tensor.first_step)
        names = [name for name, _ in areas.most_common()]
    places = {name: place for place, name in enumerate(names)}
    return Groups(names, np.array([places.get(name, -1) for name in own], np.intp))


def layer_of(node: str) -> str:
    """A file has no layers, but exporters name a node by the path of its module. Empty where not."""
    match = _NUMBERED.match(node) or _OUTERMOST.match(node)
    return match[1] if match else ""


def _operator_of(plan: Plan, tensor: PlanTensor) -> str:
    return tensor.kind if tensor.kind in ("input", "cache") else plan.steps[tensor.first_step].primitive
