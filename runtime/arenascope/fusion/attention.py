"""Makes one step, which never stores the scores, of matmul, softmax, matmul and what lies between."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from arenascope.fusion.flow import Flow, factor_of, single_operation
from arenascope.fusion.views import as_read
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.attention import MAX_BIASES, Attention
from arenascope.kernels.elementwise import POSITIONS, Expression
from arenascope.kernels.epilogue import Epilogue
from arenascope.kernels.matmul import Matmul
from arenascope.kernels.softmax import Softmax

_MAX_STEPS_BETWEEN = 10
_FLOATS = (DType.float32, DType.float16)


@dataclass
class _Match:
    """What has been found so far on the way from the first matmul."""

    product: Matmul
    positions: list[int]
    scale: float
    biases: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    shapes: list[Shape] = field(default_factory=list)  # in which the steps saw the scores


def fuse_attention(flow: Flow) -> None:
    if not any(isinstance(step, Softmax) for step in flow.steps.values()):
        return
    for at in list(flow.steps):
        product = flow.steps.get(at)
        if isinstance(product, Matmul) and product.in_float32:
            bias = product.epilogue.bias
            _follow(flow, _Match(product, [at], product.epilogue.scale, [bias] if bias else []))


def _next_reader(flow: Flow, match: _Match, scores: Tensor) -> Tensor | None:
    """Adds the scores' only reader to the match, and gives its view of them if that keeps their order."""
    link = flow.link(scores.storage) if scores.is_whole and scores.dtype in _FLOATS else None
    views = [t for t in flow.steps[link[1]].reads if t.storage is scores.storage] if link else []
    if not link or len(views) != 1 or not views[0].is_whole or len(match.positions) > _MAX_STEPS_BETWEEN:
        return None
    match.positions.append(link[1])
    match.shapes.append(views[0].shape)
    return views[0]


def _follow(flow: Flow, match: _Match) -> None:
    scores = match.product.out
    while (view := _next_reader(flow, match, scores)) is not None:
        step = flow.steps[match.positions[-1]]
        if isinstance(step, Softmax):
            over_keys = step.axis == view.rank - 1 and view.shape[-1] == match.product.out.shape[-1]
            if over_keys and not step.log and step.out.is_whole:
                _finish(flow, match, step.out)
            return
        described = single_operation(step)
        if described is None or not _change_scores(match, view, *described):
            return
        scores = step.writes[0]


def _change_scores(match: _Match, scores: Tensor, operation: str, arguments: tuple[Expression, ...]) -> bool:
    """Record one more operation on the scores, if the kernel can apply it at this point."""
    options = match.options
    others = [argument for argument in arguments if argument is not scores]
    if operation == "copy":
        return True
    if len(others) != len(arguments) - 1 or "floor" in options:
        return False
    untouched = not match.biases and "keep" not in options
    if (factor := factor_of(operation, arguments)) is not None and untouched:
        if "softcap" in options:
            options["softcap"] *= factor
        match.scale *= factor
        return bool(options.get("softcap", 1) > 0)
    if operation == "tanh" and untouched and "softcap" not in options:
        options["softcap"] = 1.0
        return True
    if operation == "add" and isinstance(others[0], Tensor) and len(match.biases) < MAX_BIASES:
        match.biases.append(others[0])
        return True
    if operation == "add":
        return others[0] == 0  # a mask that hides nothing
    if operation == "max" and isinstance(others[0], int | float):
        options["floor"] = others[0]
        return True
    if operation == "where" and "keep" not in options and arguments[0] is not scores:
        keep, fill = others
        keep_when = arguments[1] is scores
        if not isinstance(keep, Tensor):
            return bool(keep) == keep_when
        # The kernel fills before it adds the biases, which only -inf does not notice.
        if isinstance(fill, int | float) and (fill == -math.inf or not match.biases):
            options |= {"keep": keep, "keep_when": keep_when, "fill": fill}
            return True
    return False


def _finish(flow: Flow, match: _Match, weights: Tensor) -> None:
    weights = _past_nan_guard(flow, match, weights)
    while (view := _next_reader(flow, match, weights)) is not None:
        step = flow.steps[match.positions[-1]]
        if isinstance(step, Matmul):
            if (
                step.x is view
                and step.epilogue == Epilogue()
                and view.shape[-2:] == match.product.out.shape[-2:]
            ):
                _merge(flow, match, step)
            return
        if (described := single_operation(step)) is None or described[0] != "copy":
            return
        weights = step.writes[0]


def _past_nan_guard(flow: Flow, match: _Match, weights: Tensor) -> Tensor:
    """PyTorch follows the softmax with `where(isnan(weights), 0, weights)`, for rows that are all masked."""
    readers = flow.readers(weights.storage)
    test, choice = [single_operation(flow.steps[at]) for at in readers] if len(readers) == 2 else (None, None)
    if not test or not choice or (test[0], choice[0]) != ("is_nan", "where") or choice[1][1] != 0:
        return weights
    flags = flow.steps[readers[0]].writes[0]
    seen = [(test[1][0], weights), (choice[1][0], flags), (choice[1][2], weights)]
    if not all(
        isinstance(view, Tensor) and view.storage is made.storage and view.is_whole for view, made in seen
    ):
        return weights
    if flow.link(flags.storage) is None or flow.needed_from(weights.storage, readers[1] + 1):
        return weights
    match.positions += readers
    match.options["zero_empty_rows"] = True
    return flow.steps[readers[1]].writes[0]


def _merge(flow: Flow, match: _Match, second: Matmul) -> None:
    first, last = match.product, match.positions[-1]
    queries, keys = first.out.shape[-2:]
    masks = [*match.biases, *filter(None, [match.options.get("keep")])]
    if any(mask.storage is POSITIONS or min(mask.strides) < 0 for mask in masks):
        return
    if not all(flow.complete_before(flow.steps[at].reads, at) for at in match.positions):
        return
    # Repeated keys and values, as for grouped heads, are views only once the head axis is split as they are.
    shapes = [*_source_shapes(flow, second.y), first.out.shape, *match.shapes]
    for batch in dict.fromkeys(shape[:-2] for shape in shapes):
        if math.prod(batch) * queries * keys != first.out.size:
            continue
        views = [t.view((*batch, *t.shape[-2:])) for t in (first.x, first.y, second.y, second.out)]
        views += [mask.view((*batch, queries, keys)) for mask in masks]
        if None in views:
            continue
        q, k, v, out, *arranged = filter(None, views)
        absorbed: list[int] = []
        q, q_factor = _at_source(flow, q, absorbed, scaled=True)
        k, k_factor = _at_source(flow, k, absorbed, scaled=True)
        v, _ = _at_source(flow, v, absorbed, scaled=False)
        k = k.move_axis(-1, -2)
        if Attention.supports(q, k, v) and out.dtype is q.dtype:
            scale = match.scale * q_factor * k_factor
            step = Attention(q=q, k=k, v=v, out=out, scale=scale, **match.options)
            keep = arranged.pop() if step.keep else None
            flow.merge(last, replace(step, keep=keep, biases=tuple(arranged)), match.positions + absorbed)
            return


def _source_shapes(flow: Flow, tensor: Tensor) -> list[Shape]:
    link = flow.link(tensor.storage)
    return [flow.steps[link[0]].writes[0].shape] if link else []


def _at_source(flow: Flow, tensor: Tensor, absorbed: list[int], *, scaled: bool) -> tuple[Tensor, float]:
    """The operand as it was before it was copied, or multiplied by a number, for this attention alone."""
    total = 1.0
    while (link := flow.link(tensor.storage)) and (
        described := single_operation(step := flow.steps[link[0]])
    ):
        factor = 1.0 if described[0] == "copy" else factor_of(*described) if scaled else None
        reader = flow.steps[link[1]]
        if factor is None or len(step.reads) != 1 or not step.writes[0].is_whole:
            break
        if sum(other.storage is tensor.storage for other in reader.reads) != 1:
            break
        source = as_read(step.reads[0], tensor)
        if source is None or source.dtype is not tensor.dtype or min(source.strides) < 0:
            break
        # Reading a slice at its source would keep all of the source alive.
        if source.storage.nbytes > tensor.storage.nbytes and not flow.needed_from(
            source.storage, link[0] + 1
        ):
            break
        if not flow.complete_before([source], link[0]):
            break
        absorbed.append(link[0])
        tensor, total = source, total * factor
    return tensor, total
