"""Makes one step, which never stores the scores, of matmul, softmax, matmul and what lies between."""

import math
from dataclasses import replace

from arenascope.fusion.flow import Flow, factor_of, single_operation
from arenascope.fusion.scores import Match
from arenascope.fusion.views import as_read
from arenascope.ir.dtype import REALS
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.attention import Attention
from arenascope.kernels.elementwise import POSITIONS
from arenascope.kernels.epilogue import Epilogue
from arenascope.kernels.matmul import Matmul
from arenascope.kernels.softmax import Softmax

_MAX_STEPS_BETWEEN = 10


def fuse_attention(flow: Flow) -> None:
    if not any(isinstance(step, Softmax) for step in flow.steps.values()):
        return
    for at in list(flow.steps):
        product = flow.steps.get(at)
        if isinstance(product, Matmul) and product.in_float32:
            _follow(flow, Match(product, [at]))


def _swapped(matrices: Tensor) -> Tensor:
    return matrices.move_axis(-1, -2)


def _transposed(product: Matmul) -> Matmul:
    """The same work, seen as the transposed product of the transposed factors."""
    bias = product.epilogue.bias
    epilogue = replace(product.epilogue, bias=bias and _swapped(bias))
    return Matmul(x=_swapped(product.y), y=_swapped(product.x), out=_swapped(product.out), epilogue=epilogue)


def _next_reader(flow: Flow, match: Match, scores: Tensor) -> Tensor | None:
    """Adds the scores' only reader to the match, and gives its view of them."""
    link = flow.link(scores.storage) if scores.is_whole and scores.dtype in REALS else None
    views = [t for t in flow.steps[link[1]].reads if t.storage is scores.storage] if link else []
    if not link or len(views) != 1 or len(match.positions) > _MAX_STEPS_BETWEEN:
        return None
    match.positions.append(link[1])
    match.shapes.append(views[0].shape)
    return views[0]


def _follow(flow: Flow, match: Match) -> None:
    scores = match.product.out
    while (view := _next_reader(flow, match, scores)) is not None:
        if scores is match.product.out:
            # Keys times queries, and a transpose after it.
            turned = not view.is_whole and view.shape[-2:] == scores.shape[:-3:-1] and _swapped(view).is_whole
            if not (turned or view.is_whole):
                return
            match.product = _transposed(match.product) if turned else match.product
            match.scale = match.product.epilogue.scale
            match.biases += match.product.epilogue.reads
        elif not view.is_whole:
            return
        step = flow.steps[match.positions[-1]]
        if isinstance(step, Softmax):
            over_keys = step.axis == view.rank - 1 and view.shape[-1] == match.product.out.shape[-1]
            if over_keys and not step.log and step.out.is_whole:
                _finish(flow, match, step.out)
            return
        described = single_operation(step)
        if described is None or not match.apply(view, *described):
            return
        scores = step.writes[0]


def _finish(flow: Flow, match: Match, weights: Tensor) -> None:
    weights = _past_nan_guard(flow, match, weights)
    while (view := _next_reader(flow, match, weights)) is not None:
        step = flow.steps[match.positions[-1]]
        if isinstance(step, Matmul):
            # Convolutional models keep channels first, and so multiply values by transposed weights.
            second = step if step.x is view else _transposed(step)
            in_order = second.x.is_whole and second.x.shape[-2:] == match.product.out.shape[-2:]
            if in_order and step.epilogue == Epilogue():
                _merge(flow, match, second)
            return
        if not view.is_whole or (described := single_operation(step)) is None or described[0] != "copy":
            return
        weights = step.writes[0]


def _past_nan_guard(flow: Flow, match: Match, weights: Tensor) -> Tensor:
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


def _merge(flow: Flow, match: Match, second: Matmul) -> None:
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
        k = _swapped(k)
        if Attention.supports(q, k, v) and out.dtype is q.dtype:
            scale = match.scale * q_factor * k_factor
            step = Attention(q=q, k=k, v=v, out=out, scale=scale, **match.options)
            keep = arranged.pop() if step.keep else None
            for at, side_step in match.side_steps.items():
                flow.merge(at, side_step, ())
            absorbed += [at for at in match.positions if at not in match.side_steps]
            flow.merge(last, replace(step, keep=keep, biases=tuple(arranged)), absorbed)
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
