"""The channels-last operators that ONNX Runtime's optimizer writes into diffusion models."""

from collections.abc import Iterable, Sequence
from typing import Literal

from arenascope.errors import ShapeError
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.ops.arguments import one_of
from arenascope.ops.convolution import conv
from arenascope.ops.lanes import Application, leading, rows
from arenascope.ops.normalization import SCALES_EACH_CHANNEL, group_normalization
from arenascope.ops.operands import Image
from arenascope.ops.registry import MICROSOFT, op
from arenascope.ops.windows import Reach, groups, sliding


@op(
    "NhwcConv", domain=MICROSOFT, lanes=leading(), windows=lambda call: sliding(call, call.inputs[1][1:-1], 1)
)
def channels_last_conv(
    b: Builder,
    x: Image,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    """The weights have their channels last too, whatever the schema's text says."""
    out = conv(
        b,
        x.move_axis(-1, 1),
        w.move_axis(-1, 1),
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return out.move_axis(1, -1)


def _groups(call: Application) -> Iterable[Reach]:
    return groups("groups", "gamma", "beta", axis=-1 if call.argument("channels_last") else 1)(call)


@op("GroupNorm", domain=MICROSOFT, lanes=leading("skip"), windows=_groups)
@op("SkipGroupNorm", domain=MICROSOFT, lanes=leading("skip"))
def group_norm(
    b: Builder,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    activation: Literal[0, 1],
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """Only SkipGroupNorm has a `skip` and a `bias`, and gives their sum with `x` too."""
    if skip is not None:
        one_of("channels_last", channels_last, 1)
        x = b.map("add", x, skip.unsqueeze(1).unsqueeze(1) if skip.rank == 2 else skip)
    if bias is not None:
        x = b.map("add", x, bias)
    channel_axis = -1 if channels_last else 1
    out = group_normalization(
        b,
        x.move_axis(channel_axis, 1),
        b.cast(gamma, x.dtype),
        b.cast(beta, x.dtype),
        num_groups=groups,
        epsilon=epsilon,
        opset=SCALES_EACH_CHANNEL,
    )
    out = b.map("swish", out, 1.0) if activation else out
    return out.move_axis(1, channel_axis), x


@op("BiasSplitGelu", domain=MICROSOFT, lanes=rows)
def bias_split_gelu(b: Builder, x: Tensor, bias: Tensor) -> Tensor:
    half, odd = divmod(x.shape[-1], 2)
    if odd:
        raise ShapeError(f"the last axis of {list(x.shape)} cannot be halved")
    x = b.map("add", x, bias)
    return b.map("mul", x.narrow(-1, 0, half), b.map("gelu", x.narrow(-1, half, half)))


@op("BiasAdd", domain=MICROSOFT, lanes=leading("skip"))
def bias_add(b: Builder, x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return b.map("add", b.map("add", x, bias), skip)
