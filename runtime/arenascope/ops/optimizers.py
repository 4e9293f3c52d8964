"""One step of the optimizers in ONNX's training preview."""

from collections.abc import Iterator, Sequence
from typing import Literal

from arenascope.errors import ModelError
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.terms import Term, compute
from arenascope.ops.registry import op

_TRAINING = "ai.onnx.preview.training"


def _per_tensor(inputs: Sequence[Tensor], kinds: int) -> Iterator[Sequence[Tensor]]:
    """Inputs list all tensors, then all gradients, and so on. This gives those of one tensor at a time."""
    count, rest = divmod(len(inputs), kinds)
    if rest:
        raise ModelError(f"each tensor to optimize needs {kinds} inputs, and there are {len(inputs)}")
    return (inputs[first::count] for first in range(count))


def _by_kind(results: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [tensor for kind in zip(*results, strict=True) for tensor in kind]


@op("Adagrad", domain=_TRAINING, float64=False)
def adagrad(
    b: Builder,
    rate: Tensor,
    updates: Tensor,
    *inputs: Tensor,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[Tensor]:
    decayed = Term(rate) / (Term(updates) * decay_factor + 1)
    results = []
    for x, gradient, squares in _per_tensor(inputs, 3):
        slope = Term(x) * norm_coefficient + gradient
        squares = compute(b, slope * slope + squares, x.dtype)
        change = decayed * slope / (Term(squares).apply("sqrt") + epsilon)
        results.append((compute(b, Term(x) - change, x.dtype), squares))
    return _by_kind(results)


@op("Momentum", domain=_TRAINING, float64=False)
def momentum(
    b: Builder,
    rate: Tensor,
    updates: Tensor,
    *inputs: Tensor,
    alpha: float,
    beta: float,
    mode: Literal["standard", "nesterov"],
    norm_coefficient: float,
) -> list[Tensor]:
    share = Term(updates).apply("gt", 0).apply("where", beta, 1)
    results = []
    for x, gradient, velocity in _per_tensor(inputs, 3):
        slope = Term(x) * norm_coefficient + gradient
        velocity = compute(b, Term(velocity) * alpha + share * slope, x.dtype)
        direction = slope + Term(velocity) * alpha if mode == "nesterov" else Term(velocity)
        results.append((compute(b, Term(x) - direction * rate, x.dtype), velocity))
    return _by_kind(results)


@op("Adam", domain=_TRAINING, float64=False)
def adam(
    b: Builder,
    rate: Tensor,
    updates: Tensor,
    *inputs: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[Tensor]:
    first, second = (Term(1) - Term(decay).apply("pow", updates) for decay in (alpha, beta))
    correction = Term(updates).apply("gt", 0).apply("where", second.apply("sqrt") / first, 1)
    rate = compute(b, correction * rate, rate.dtype)
    results = []
    for x, gradient, velocity, squares in _per_tensor(inputs, 4):
        slope = Term(x) * norm_coefficient + gradient
        velocity = compute(b, Term(velocity) * alpha + slope * (1 - alpha), x.dtype)
        squares = compute(b, Term(squares) * beta + slope * slope * (1 - beta), x.dtype)
        change = Term(velocity) / (Term(squares).apply("sqrt") + epsilon) * rate
        results.append(
            (compute(b, (Term(x) - change) * (1 - norm_coefficient_post), x.dtype), velocity, squares)
        )
    return _by_kind(results)
