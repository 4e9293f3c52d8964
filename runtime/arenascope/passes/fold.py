"""Folding: what depends on constants alone becomes a constant, unless that would take more device memory."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from arenascope.cancellation import check_cancelled
from arenascope.errors import Error, ModelError
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor, TensorList
from arenascope.ir.weight import ArrayWeight, DerivedWeight, Weight
from arenascope.kernels.builder import HOST_ELEMENTS, Builder, NeedsDeviceError, no_read_back
from arenascope.limits import MAX_FOLDED_BYTES
from arenascope.ops.registry import operator_of
from arenascope.passes.constants import as_tensor, is_at_hand
from arenascope.passes.editor import Editor
from arenascope.units import MIB, format_bytes

MAX_HOST_BYTES = 32 * MIB
"""Larger results are left to the device, so that loading needs little host memory."""

_PARAMETER_ELEMENTS = 8  # constants up to this size are shapes, axes and the like, not weights
_MAX_DERIVATIONS = 32  # a derived weight reads its sources again each time, so their number is bounded


def fold_constants(editor: Editor) -> None:
    derivations: dict[Weight, int] = {}
    for node in editor.nodes:
        check_cancelled()
        if not editor.is_used(node) or any(node.subgraphs()):
            continue
        if not all(name in editor.constants for name in node.reads()):
            continue
        depth = 1 + sum(derivations.get(editor.constants[name], 0) for name in node.reads())
        folded = _fold(editor, node) if depth <= _MAX_DERIVATIONS else None
        if folded is not None:
            derivations |= {weight: depth for weight in folded.values() if isinstance(weight, DerivedWeight)}
            editor.constants.update(folded)
            editor.remove(node)


def _apply(b: Builder, node: Node, weights: Sequence[Weight | None], *, read_all: bool) -> Sequence[Tensor]:
    operator = operator_of(node)
    inputs = [as_tensor(w, on_device=True, read=read_all or is_at_hand(w)) if w else None for w in weights]
    b.begin(node.names, node.outputs[0])
    with np.errstate(all="ignore"):
        return operator.apply(b, node, inputs, operator.arguments(node))


def _compute(node: Node, weights: Sequence[Weight | None], position: int) -> Array:
    return _apply(Builder(no_read_back, math.inf), node, weights, read_all=True)[position].numpy()


def _fold(editor: Editor, node: Node) -> dict[str, Weight] | None:
    weights = [editor.constants.get(name) for name in node.inputs]
    sources = tuple(filter(None, weights))
    b = Builder(no_read_back)
    try:
        results = _apply(b, node, weights, read_all=False)
    except (Error, NeedsDeviceError):
        return None  # if the node is ever reached, planning says what is wrong with it
    if TensorList in map(type, results) or not all(step.evaluable for step in b.steps):
        return None
    folded: dict[str, Weight] = {}
    for position, (name, result) in enumerate(zip(node.outputs, results, strict=False)):
        original = result.storage.weight
        if not editor.uses[name]:
            continue
        if original is not None and result.shape == original.shape and result.is_whole:
            folded[name] = original
        elif not _worth_folding(editor, node, result):
            return None
        elif result.known and result.size <= HOST_ELEMENTS:
            folded[name] = ArrayWeight(name, result.numpy().copy(), result.dtype)
        else:
            compute = partial(_compute, node, weights, position)
            folded[name] = DerivedWeight(name, result.dtype, result.shape, sources, compute)
    return folded


def _worth_folding(editor: Editor, node: Node, result: Tensor) -> bool:
    weights = {name: w for name in node.reads() if (w := editor.constants[name]).size > _PARAMETER_ELEMENTS}
    if not weights:
        if result.nbytes > MAX_FOLDED_BYTES:
            raise ModelError(
                f"{node.op_type} node '{node.name}' makes a constant of {format_bytes(result.nbytes)}, "
                f"and the limit is {format_bytes(MAX_FOLDED_BYTES)}. Store it as a weight instead."
            )
        return result.known or result.nbytes <= MAX_HOST_BYTES
    if result.size <= _PARAMETER_ELEMENTS and result.known:
        return True
    if result.storage.weight is not None and not result.known:
        return False  # a view of a large weight is free as it is
    # Only weights that nothing else needs make room for the result. So a tied weight is held once, and a
    # quantized or float16 one keeps its size.
    freed = sum(weight.nbytes for name, weight in weights.items() if editor.uses[name] == 1)
    return result.nbytes <= freed and sum(weight.nbytes for weight in weights.values()) <= MAX_HOST_BYTES
