"""Valid contents for an input that an operator reads as a length, a shape, a scale or the like."""

import math
from collections.abc import Callable

import numpy as np

from arenascope.inputs.site import Contents, Exact, Site, Uniform, filled
from arenascope.inputs.uses import Use

Rule = Callable[[Site, Use], Contents | None]

_MODEST = 4  # a count that nothing else determines
_RULES: dict[tuple[str, int], Rule] = {}


def by_operand(site: Site) -> Contents | None:
    """What the nearest operator that cares asks for."""
    for use in site.uses:
        rule = _RULES.get((use.node.op_type, use.position))
        if rule and (contents := rule(site, use)) and _applies(site, use, contents):
            return contents
    return None


def _applies(site: Site, use: Use, contents: Contents) -> bool:
    """An exact rule speaks of a whole operand, so it says little of an input that is only a part of one."""
    if not isinstance(contents, Exact):
        return use.exact
    return use.exact and use.scale == 1 and use.offset == 0


def _rule(**operands: int | tuple[int, ...]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for op_type, positions in operands.items():
            for position in positions if isinstance(positions, tuple) else (positions,):
                _RULES[op_type, position] = rule
        return rule

    return register


def _always(contents: Contents, **operands: int | tuple[int, ...]) -> None:
    _rule(**operands)(lambda site, use: contents)


_always(Uniform(0.5, 1.5), Div=1, Mod=1, Reciprocal=0, Sqrt=0, Log=0, ReduceLogSum=0, BatchNormalization=4)
_always(Uniform(0.5, 1.5), NegativeLogLikelihoodLoss=2, SoftmaxCrossEntropyLoss=2)
_always(Uniform(1, 2), Acosh=0)
_always(Uniform(0, 1), Acos=0, Asin=0, Atanh=0, Bernoulli=0, NonMaxSuppression=(0, 1))
_always(Uniform(0, 4), BitShift=1)
_always(filled(0), CumSum=1, CumProd=1, Trilu=1, Range=0, Slice=1, Dropout=2, TensorScatter=2, Clip=1)
_always(filled(0), Pad=1, QuantizeLinear=2, DequantizeLinear=2)
_always(filled(1), Range=2, Slice=4, Tile=1, Clip=2, Loop=1, Compress=1, DFT=2, STFT=1)
_always(filled(2), Pow=1)
_always(filled(0.5), Dropout=1, NonMaxSuppression=(3, 4))
_always(filled(_MODEST), Range=1, Loop=0, OneHot=1, NonMaxSuppression=2)
_always(filled(16), HannWindow=0, HammingWindow=0, BlackmanWindow=0, MelWeightMatrix=(0, 1, 3))
_always(filled(4000), MelWeightMatrix=4)
_always(
    Uniform(0.01, 0.05),
    QuantizeLinear=1,
    DequantizeLinear=1,
    QLinearConv=(1, 4, 6),
    QLinearMatMul=(1, 4, 6),
    MatMulNBits=2,
    GatherBlockQuantized=2,
)


@_rule(Pow=0)
def _base(site: Site, use: Use) -> Contents | None:
    exponent = site.operand_value(use, 1)
    whole = exponent is not None and bool(np.all((exponent >= 0) & (exponent == np.floor(exponent))))
    return None if whole else Uniform(0.5, 1.5)


@_rule(If=0)
def _branch(site: Site, use: Use) -> Contents:
    # A merged decoder takes the branch with the cache exactly when there is a past.
    return filled(site.past_length() > 0 if "cache" in site.input.name.lower() else True)


@_rule(LSTM=4, GRU=4, RNN=4, DynamicQuantizeLSTM=4, ReverseSequence=1)
def _steps(site: Site, use: Use) -> Contents:
    data = site.operand_shape(use, 0)
    attributes = use.node.attributes
    axis = 1 if attributes.get("layout") or attributes.get("time_axis") else 0
    return filled(data[axis] if data and axis < len(data) else site.sequence_length() or 1)


@_rule(GroupQueryAttention=(5, 6))
def _total_length(site: Site, use: Use) -> Contents:
    query = site.operand_shape(use, 0)
    length = query[1] if query and len(query) == 3 else site.sequence_length() or 1
    total = site.past_length() + length
    return filled(total - 1 if use.position == 5 else total)  # seqlens_k is the last position


@_rule(
    Attention=(3, 6),
    MultiHeadAttention=4,
    QAttention=5,
    EmbedLayerNormalization=7,
    QEmbedLayerNormalization=7,
)
def _attention_mask(site: Site, use: Use) -> Contents | None:
    if use.node.domain and use.position == 6:
        return filled(site.past_length())
    if use.position == 6 or (len(site.shape) == 1 and site.input.dtype.is_integer):
        keys = None if use.node.domain else site.operand_shape(use, 1)
        return filled(
            keys[-2] if keys and len(keys) > 2 else site.past_length() + (site.sequence_length() or 1)
        )
    return None if site.input.dtype.is_float else filled(1)


@_rule(Less=(0, 1), Greater=(0, 1), LessOrEqual=(0, 1), GreaterOrEqual=(0, 1))
def _compared_with_positions(site: Site, use: Use) -> Contents | None:
    """`range(length) < lengths[:, None]` makes a mask of lengths."""
    if len(site.shape) != 1 or not site.input.dtype.is_integer:
        return None
    node = site.index.producer(use.node.inputs[1 - use.position])
    while node and node.op_type in ("Unsqueeze", "Expand", "Cast", "Reshape", "Tile"):
        node = site.index.producer(node.inputs[0])
    length = site.sequence_length()
    return filled(length) if node and node.op_type == "Range" and length is not None else None


@_rule(Reshape=1)
def _new_shape(site: Site, use: Use) -> Contents | None:
    data, result = site.operand_shape(use, 0), site.result_shape(use)
    if not _is_whole(site, use):
        return None
    if (
        result is not None
        and len(result) == site.size
        and (data is None or math.prod(data) == math.prod(result))
    ):
        return Exact(lambda: result)
    leading = data or ()
    return site.listing(lambda count: [*(leading + (1,) * count)[: count - 1], -1][:count])


@_rule(Expand=1, ConstantOfShape=0, CenterCropPad=1, Resize=3, MaxUnpool=2)
def _target_shape(site: Site, use: Use) -> Contents | None:
    data, result = site.operand_shape(use, 0), site.result_shape(use)
    if not _is_whole(site, use):
        return filled(_MODEST) if use.node.op_type != "Expand" else None
    if result is not None and len(result) == site.size:
        return Exact(lambda: result)
    if use.node.op_type == "Expand":
        return filled(1)
    if data and len(data) == site.size and use.node.op_type != "ConstantOfShape":
        return Exact(lambda: data)
    return site.listing(lambda count: [1 if axis < count - 2 else _MODEST for axis in range(count)])


@_rule(AffineGrid=1)
def _grid_size(site: Site, use: Use) -> Contents:
    batch, *_ = site.operand_shape(use, 0) or (1,)
    return site.listing(lambda count: [_MODEST if axis else batch for axis in range(count)])


@_rule(Resize=(1, 2), Upsample=1)
def _scales(site: Site, use: Use) -> Contents:
    if use.node.op_type == "Resize" and use.node.opset > 10 and use.position == 1:
        return site.listing(lambda count: np.arange(count) >= count // 2)  # the region: all of it
    return site.listing(lambda count: [1 if axis < count - 2 else 2 for axis in range(count)])


@_rule(Slice=2)
def _ends(site: Site, use: Use) -> Contents:
    data = site.operand_shape(use, 0)
    return filled(max(data) if data else site.sequence_length() or 1)


@_rule(Slice=3, Pad=3, Unsqueeze=1)
@_rule(ReduceSum=1, ReduceMean=1, ReduceMax=1, ReduceMin=1, ReduceProd=1, ReduceSumSquare=1)
@_rule(ReduceL1=1, ReduceL2=1, ReduceLogSum=1, ReduceLogSumExp=1)
def _axes(site: Site, use: Use) -> Contents:
    return site.listing(np.arange)


@_rule(Squeeze=1)
def _squeezed_axes(site: Site, use: Use) -> Contents:
    ones = [axis for axis, size in enumerate(site.operand_shape(use, 0) or ()) if size == 1]
    return site.listing(lambda count: ones[:count] if len(ones) >= count else np.arange(count))


@_rule(Split=1)
def _parts(site: Site, use: Use) -> Contents | None:
    data, axis = site.operand_shape(use, 0), use.node.attributes.get("axis", 0)
    if not data or not -len(data) <= axis < len(data):
        return None
    return site.listing(lambda count: (data[axis] + np.arange(count)) // max(count, 1))


@_rule(TopK=1)
def _how_many(site: Site, use: Use) -> Contents:
    data, axis = site.operand_shape(use, 0), use.node.attributes.get("axis", -1)
    if not data or not -len(data) <= axis < len(data):
        return filled(1)
    result = site.result_shape(use)
    return filled(min(data[axis], result[axis] if result and len(result) == len(data) else _MODEST))


def _is_whole(site: Site, use: Use) -> bool:
    return len(site.shape) == 1 and site.index.origin(use.node.inputs[use.position]) == site.input.name
