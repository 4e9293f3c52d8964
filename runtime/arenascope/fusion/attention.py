"""Makes one step, which never stores the scores, of matmul, softmax, matmul and what lies between."""

import math
from dataclasses import replace

from arenascope.cancellation import check_cancelled
from arenascope.fusion.flow import Flow, factor_of, single_operation
from arenascope.fusion.missed import NotFusedError, note_missed_attention
from arenascope.fusion.scores import UNKNOWN_CHANGE, Match
from arenascope.fusion.views import as_read
from arenascope.ir.dtype import REALS
from arenascope.ir.factors import is_moderate, joint_factor
from arenascope.ir.step import Step
from arenascope.ir.symbolic import key_of
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.attention import MAX_HEAD_SIZE, Attention
from arenascope.kernels.elementwise import POSITIONS, Expression
from arenascope.kernels.epilogue import Epilogue
from arenascope.kernels.matmul import Matmul
from arenascope.kernels.softmax import Softmax

_MAX_STEPS_BETWEEN = 10
_REARRANGED = "reads the scores sliced, repeated or in another order"


def fuse_attention(flow: Flow) -> None:
    if not any(isinstance(step, Softmax) for step in flow.steps.values()):
        return
    obstacles: dict[int, tuple[Step, str]] = {}
    for at in list(flow.steps):
        product = flow.steps.get(at)
        if isinstance(product, Matmul) and product.in_float32:
            check_cancelled()
            match = Match(product, [at])
            try:
                _follow(flow, match)
            except NotFusedError as error:
                obstacles[at] = flow.steps[match.positions[-1]], str(error)
    note_missed_attention(flow, obstacles)


def _swapped(matrices: Tensor) -> Tensor:
    return matrices.move_axis(-1, -2)


def _transposed(product: Matmul) -> Matmul:
    """The same work, seen as the transposed product of the transposed factors."""
    bias = product.epilogue.bias
    epilogue = replace(product.epilogue, bias=bias and _swapped(bias))
    return Matmul(x=_swapped(product.y), y=_swapped(product.x), out=_swapped(product.out), epilogue=epilogue)


def _next_reader(flow: Flow, match: Match, scores: Tensor) -> Tensor:
    """Adds the scores' only reader to the match, and gives its view of them."""
    if scores.dtype not in REALS:
        raise NotFusedError(f"converts the scores to {scores.dtype}")
    if not scores.is_whole:
        raise NotFusedError("joins the scores with other values")
    link = flow.link(scores.storage)
    if link is None:
        if flow.is_kept(scores.storage):
            raise NotFusedError("gives the scores as an output, or keeps them for later")
        raise NotFusedError("passes the scores to more than one node")
    if len(match.positions) > _MAX_STEPS_BETWEEN:
        raise NotFusedError(f"is not the last of more than {_MAX_STEPS_BETWEEN} steps on the scores")
    match.positions.append(link[1])
    view, *others = [t for t in flow.steps[link[1]].reads if t.storage is scores.storage]
    if others:
        raise NotFusedError("reads the scores twice")
    match.shapes.append(view.shape)
    return view


def _operation(step: Step, view: Tensor) -> tuple[str, tuple[Expression, ...]]:
    if not view.is_whole:
        raise NotFusedError(_REARRANGED)
    if (described := single_operation(step)) is None:
        quantizes = step.writes[0].dtype.is_integer
        raise NotFusedError("quantizes the scores" if quantizes else UNKNOWN_CHANGE)
    return described


def _follow(flow: Flow, match: Match) -> None:
    view = _next_reader(flow, match, match.product.out)
    # Keys times queries, and a transpose after it.
    if not view.is_whole and view.shape[-2:] == match.product.out.shape[:-3:-1] and _swapped(view).is_whole:
        match.product, in_order = _transposed(match.product), Tensor(view.storage, view.shape)
    else:
        in_order = view
    match.scale = match.product.epilogue.scale
    match.biases += match.product.epilogue.reads
    while not isinstance(step := flow.steps[match.positions[-1]], Softmax):
        match.apply(view, *_operation(step, in_order))
        view = in_order = _next_reader(flow, match, step.writes[0])
    if not in_order.is_whole:
        raise NotFusedError(_REARRANGED)
    if step.log:
        raise NotFusedError("takes the logarithm of the softmax")
    if step.axis != view.rank - 1 or view.shape[-1] != match.product.out.shape[-1]:
        raise NotFusedError("takes the softmax along another axis than that of the keys")
    _finish(flow, match, step.out)


def _finish(flow: Flow, match: Match, weights: Tensor) -> None:
    view = _next_reader(flow, match, _past_nan_guard(flow, match, weights))
    while not isinstance(step := flow.steps[match.positions[-1]], Matmul):
        if _operation(step, view)[0] != "copy":
            raise NotFusedError("changes the scores after the softmax")
        view = _next_reader(flow, match, step.writes[0])
    if step.epilogue != Epilogue():
        raise NotFusedError("scales the product with the values, or adds to it")
    # Convolutional models keep channels first, and so multiply values by transposed weights.
    second = step if step.x is view else _transposed(step)
    if not second.x.is_whole or second.x.shape[-2:] != match.product.out.shape[-2:]:
        raise NotFusedError(_REARRANGED)
    _merge(flow, match, second)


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
    match.options["guarded"] = True
    return flow.steps[readers[1]].writes[0]


def _merge(flow: Flow, match: Match, second: Matmul) -> None:
    first, last = match.product, match.positions[-1]
    queries, keys = first.out.shape[-2:]
    masks = [*match.biases, *filter(None, [match.options.get("keep"), match.factors])]
    if any(mask.storage is POSITIONS or min(mask.strides) < 0 for mask in masks):
        raise NotFusedError("follows a mask that is read backwards")
    if not all(flow.complete_before(flow.steps[at].reads, at) for at in match.positions):
        raise NotFusedError("follows operands that are changed in between")
    reason = "has heads or masks that cannot be lined up with the scores without a copy"
    # Repeated keys and values, as for grouped heads, are views only once the head axis is split as they are.
    shapes = [*_source_shapes(flow, second.y), first.out.shape, *match.shapes]
    for batch in {key_of(*shape[:-2]): shape[:-2] for shape in shapes}.values():
        if math.prod(batch) * queries * keys != first.out.size:
            continue
        views = [t.view((*batch, *t.shape[-2:])) for t in (first.x, first.y, second.y, second.out)]
        views += [mask.view((*batch, queries, keys)) for mask in masks]
        if None in views:
            continue
        q, k, v, out, *arranged = filter(None, views)
        absorbed: list[int] = []
        q, scale = _at_source(flow, q, absorbed, match.scale)
        k, scale = _at_source(flow, k, absorbed, scale)
        v, _ = _at_source(flow, v, absorbed, 1.0, scaled=False)
        k = _swapped(k)
        if Attention.supports(q, k, v) and out.dtype is q.dtype:
            step = Attention(q=q, k=k, v=v, out=out, scale=scale, divides=match.divides, **match.options)
            step.factors = arranged.pop() if match.factors else None
            keep = arranged.pop() if step.keep else None
            for at, side_step in match.side_steps.items():
                flow.merge(at, side_step, ())
            absorbed += [at for at in match.positions if at not in match.side_steps]
            flow.merge(last, replace(step, keep=keep, biases=tuple(arranged)), absorbed)
            return
        reason = f"mixes types, or has too many batch axes or heads of over {MAX_HEAD_SIZE:,} elements"
    raise NotFusedError(reason)


def _source_shapes(flow: Flow, tensor: Tensor) -> list[Shape]:
    link = flow.link(tensor.storage)
    return [flow.steps[link[0]].writes[0].shape] if link else []


def _at_source(
    flow: Flow, tensor: Tensor, absorbed: list[int], scale: float, *, scaled: bool = True
) -> tuple[Tensor, float]:
    """The operand as it was before it was copied, or multiplied by a number, for this attention alone.

    Such a number goes into the `scale` of the scores.
    """
    while link := flow.link(tensor.storage):
        step, reader = flow.steps[link[0]], flow.steps[link[1]]
        if (described := single_operation(step)) is None:
            break
        factor = 1.0 if described[0] == "copy" else factor_of(*described) if scaled else None
        if factor is None or not is_moderate(factor) or joint_factor(scale, factor) is None:
            break
        if len(step.reads) != 1 or not step.writes[0].is_whole:
            break
        if sum(other.storage is tensor.storage for other in reader.reads) != 1:
            break
        source = as_read(step.reads[0], tensor)
        if source is None or source.dtype is not tensor.dtype or min(source.strides) < 0:
            break
        # Reading a slice at its source would keep all of the source alive.
        stays_anyway = flow.needed_from(source.storage, link[0] + 1)
        if not stays_anyway and source.storage.nbytes > tensor.storage.nbytes:
            break
        if not flow.complete_before([source], link[0]):
            break
        absorbed.append(link[0])
        tensor, scale = source, scale * factor
    return tensor, scale
