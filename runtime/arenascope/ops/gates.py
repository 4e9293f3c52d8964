"""The gates that ONNX Runtime's GenAI builder puts around linear attention and shared experts."""

from collections.abc import Sequence
from typing import Literal

from arenascope.errors import ShapeError
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.norm import normalize
from arenascope.kernels.terms import Term, compute
from arenascope.ops.operands import Unsupported
from arenascope.ops.registry import MICROSOFT, op


@op("LinearAttentionGate", domain=MICROSOFT)
def linear_attention_gate(
    b: Builder, decay: Tensor, bias: Tensor, scale: Tensor, rate: Tensor | None = None
) -> Sequence[Tensor]:
    gates = [compute(b, (Term(decay) + bias).apply("softplus") * scale, decay.dtype)]
    return gates if rate is None else [*gates, b.map("sigmoid", rate)]


@op("GatedRMSNorm", domain=MICROSOFT)
def gated_rms_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    gate: Tensor,
    *,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
    epsilon: float = 1e-5,
) -> Tensor:
    """Each run of as many features as `scale` has is normalized on its own."""
    if x.shape[-1] % scale.size:
        raise ShapeError(f"its {x.shape[-1]} features are not groups of {scale.size}", found=x.shape[-1])
    groups = b.reshape(x, (*x.shape[:-1], x.shape[-1] // scale.size, scale.size))
    normed = b.reshape(normalize(b, groups, -1, epsilon=epsilon, centered=False, scale=scale), x.shape)
    opening = Term(gate.expand(x.shape))
    opening = opening.apply("sigmoid") if activation == "sigmoid" else opening.apply("swish", 1)
    return compute(b, opening * normed, x.dtype)


@op("GatedAdd", domain=MICROSOFT)
def gated_add(b: Builder, x: Tensor, y: Tensor, gate: Tensor, gate_weight: Unsupported = None) -> Tensor:
    return b.map("add", x, b.map("mul", y.expand(x.shape), gate.expand(x.shape)))
