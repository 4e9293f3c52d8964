"""ONNX Runtime's mixtures of experts. Routing stays on the device, so their plans are whole."""

from collections.abc import Mapping
from math import inf, prod
from typing import Literal, NamedTuple

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder
from arenascope.kernels.expert_matmul import expert_matmul, route
from arenascope.kernels.gather import gather_elements
from arenascope.kernels.matmul import matmul
from arenascope.kernels.packed_weights import PackedWeights, Packing
from arenascope.kernels.reduce import reduce
from arenascope.kernels.softmax import softmax
from arenascope.kernels.sort import top_k
from arenascope.kernels.terms import Term, compute
from arenascope.ops.registry import MICROSOFT, op

_ActivationName = Literal["relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"]
_GATED = ("swiglu", "geglu")
_CONCATENATED = 2  # under any other swiglu_fusion, gates and values alternate
_Bits = Literal[2, 4, 8]


class _Activation(NamedTuple):
    name: str
    fusion: int
    alpha: float
    beta: float
    limit: float

    def apply(self, b: Builder, x: Tensor, linear: Tensor | None) -> Tensor:
        """`linear` is the third layer's result. A gated activation without one finds it in `x`."""
        if self.name in _GATED and linear is None:
            width = x.shape[2] // 2
            starts, step = ((0, width), 1) if self.fusion == _CONCATENATED else ((0, 1), 2)
            x, linear = (x.narrow(2, start, width, step) for start in starts)
        if self.name == "swiglu" and linear is not None:
            gate = Term(x).apply("min", self.limit).apply("swish", self.alpha)
            return compute(
                b, gate * (Term(linear).apply("clip", -self.limit, self.limit) + self.beta), x.dtype
            )
        opened = {
            "relu": Term(x).apply("relu"),
            "relu2": Term(x).apply("relu") * Term(x).apply("relu"),
            "gelu": Term(x).apply("gelu_tanh"),
            "geglu": Term(x).apply("gelu_tanh"),
            "silu": Term(x).apply("swish", 1),
            "identity": Term(x),
        }[self.name]
        return compute(b, opened if linear is None else opened * linear, x.dtype)


def _mix(
    b: Builder,
    x: Tensor,
    choices: Tensor,
    shares: Tensor,
    layers: list[PackedWeights],
    activation: _Activation,
) -> Tensor:
    """`layers` lead up, down, and perhaps up again for the gate to multiply."""
    up, down, *second_up = layers
    tokens = prod(x.shape[:-1])
    if choices.shape[0] != tokens:
        message = f"it routes {choices.shape[0]} tokens, and its input has {tokens}"
        raise ShapeError(message, found=choices.shape[0], expected=tokens)
    rows, routing = b.reshape(x, (tokens, x.shape[-1])), route(b, choices, up.codes.shape[0])
    raised = expert_matmul(b, rows, up, routing)
    linear = expert_matmul(b, rows, second_up[0], routing) if second_up else None
    answers = expert_matmul(b, activation.apply(b, raised, linear), down, routing)
    return b.reshape(matmul(b, b.cast(shares, x.dtype).unsqueeze(1), answers), x.shape)


def _choose(b: Builder, scores: Tensor, experts: int, k: int, normalize: int) -> tuple[Tensor, Tensor]:
    """Each token's experts, and their shares of its result."""
    if scores.rank != 2 or scores.shape[1] != experts:
        raise ShapeError(f"its router's scores {list(scores.shape)} are not [tokens, {experts}]")
    best, choices = top_k(b, scores, k, 1)
    shares = softmax(b, best, 1) if normalize else gather_elements(b, softmax(b, scores, 1), choices, 1)
    return choices, shares


def _layer(codes: Tensor, bits: int, block_size: int | None, *rest: Tensor | None) -> PackedWeights:
    if codes.rank != 3:
        raise ModelError(f"its weights {list(codes.shape)} are not a matrix for each expert")
    _, columns, stored = codes.shape
    return PackedWeights(Packing(stored * codes.dtype.bits // bits, columns, bits, block_size), codes, *rest)


@op("MoE", domain=MICROSOFT)
def mixture_of_experts(
    b: Builder,
    x: Tensor,
    scores: Tensor,
    up: Tensor,
    up_bias: Tensor | None,
    down: Tensor,
    down_bias: Tensor | None = None,
    second_up: Tensor | None = None,
    second_up_bias: Tensor | None = None,
    *,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: _ActivationName = "relu",
    k: int = 1,
    normalize_routing_weights: int = 0,
    swiglu_fusion: Literal[0, 1, 2] = 0,
    swiglu_limit: float = inf,
    swiglu_limit_after_activation: Literal[0] = 0,
    use_sparse_mixer: Literal[0] = 0,
) -> Tensor:
    parts = ((up, up_bias), (down, down_bias), (second_up, second_up_bias))
    layers = [_layer(w, w.dtype.bits, None, None, None, bias) for w, bias in parts if w is not None]
    activation = _Activation(activation_type, swiglu_fusion, activation_alpha, activation_beta, swiglu_limit)
    return _mix(b, x, *_choose(b, scores, up.shape[0], k, normalize_routing_weights), layers, activation)


def _raw_weights(node: Node, constants: Mapping[str, Weight]) -> str | None:
    """By default `weights_prepacked` leaves the layout to the provider, so only the shapes show it."""
    for codes, scales in ((2, 3), (5, 6)):
        stored = [constants.get(node.inputs[position]) for position in (codes, scales)]
        if stored[0] and stored[1] and stored[0].shape[:2] != stored[1].shape[:2]:
            return (
                "weights that are prepacked for CUDA are not supported; "
                "the GenAI builder writes plain ones with qmoe_weights_prepacked=0"
            )
    if any(node.inputs[11:14]) and node.attributes.get("block_size", 0) < 1:
        return "zero points are supported only with a block_size"
    return None


@op("QMoE", domain=MICROSOFT, limits=_raw_weights)
def quantized_mixture_of_experts(
    b: Builder,
    x: Tensor,
    scores: Tensor,
    up: Tensor,
    up_scales: Tensor,
    up_bias: Tensor | None,
    down: Tensor,
    down_scales: Tensor,
    down_bias: Tensor | None = None,
    second_up: Tensor | None = None,
    second_up_scales: Tensor | None = None,
    second_up_bias: Tensor | None = None,
    up_zeros: Tensor | None = None,
    down_zeros: Tensor | None = None,
    second_up_zeros: Tensor | None = None,
    router_weights: Tensor | None = None,
    *,
    accuracy_level: int = 0,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: _ActivationName = "relu",
    block_size: int = 0,
    expert_weight_bits: _Bits = 4,
    fc1_expert_weight_bits: _Bits | None = None,
    fc2_expert_weight_bits: _Bits | None = None,
    fc3_expert_weight_bits: _Bits | None = None,
    k: int = 1,
    normalize_routing_weights: int = 0,
    quant_type: Literal["int"] = "int",
    swiglu_fusion: Literal[0, 1, 2] = 0,
    swiglu_limit: float = inf,
    swiglu_limit_after_activation: Literal[0] = 0,
    use_sparse_mixer: Literal[0] = 0,
    weights_prepacked: Literal[-1, 0] = -1,
) -> Tensor:
    """`accuracy_level` only permits rounding `x`, which is never done here."""
    parts = (
        (up, fc1_expert_weight_bits, up_scales, up_zeros, up_bias),
        (down, fc2_expert_weight_bits, down_scales, down_zeros, down_bias),
        (second_up, fc3_expert_weight_bits, second_up_scales, second_up_zeros, second_up_bias),
    )
    layers = [
        _layer(codes, bits or expert_weight_bits, block_size if block_size > 0 else None, scales, zeros, bias)
        for codes, bits, scales, zeros, bias in parts
        if codes is not None
    ]
    # Unlike its MoE, ONNX Runtime's QMoE normalizes the router's own shares whatever the attribute says.
    choices, shares = _choose(b, scores, up.shape[0], k, normalize=True)
    if router_weights is not None:
        shares = gather_elements(b, router_weights.expand(scores.shape), choices, 1)
        if normalize_routing_weights:
            shares = b.map("div", shares, reduce(b, "sum", shares, [1]))
    activation = _Activation(activation_type, swiglu_fusion, activation_alpha, activation_beta, swiglu_limit)
    return _mix(b, x, choices, shares, layers, activation)
