"""The primitive of a mixture of experts: each row times the matrices that were chosen for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.packed_weights import PackedWeights
from arenascope.kernels.quantized_product import divide_product
from arenascope.kernels.sort import sorted_order

_ROWS_WORTH_SORTING = 4  # for each expert on average: above this, rows that share one should load it once


class Routing(NamedTuple):
    """`choices` is int64 [tokens, k], with no expert twice in a row. `order` sorts all of them by expert."""

    experts: int
    choices: Tensor
    order: Tensor | None


@dataclass(eq=False, kw_only=True)
class ExpertMatmul(Step):
    """`out` is [tokens, k, columns]. `x` has a row for each token, or for each choice. All are contiguous."""

    primitive = "expert matmul"

    x: Tensor
    weights: PackedWeights
    routing: Routing
    out: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return self.x, self.routing.choices, *filter(None, [self.routing.order]), *self.weights.tensors

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        (tokens, k, columns), depth = self.out.shape, self.x.shape[-1]
        # Any expert may get every token. Tiles beyond its share end at once.
        batch, rows = self.routing.experts, tokens
        groups, constants = divide_product((batch,), rows, columns, depth, device, columns_in_runs=True)
        if self.routing.order is None or "LANES" in constants:
            batch, rows = tokens * k, 1
            groups, constants = divide_product((batch,), rows, columns, depth, device, columns_in_runs=True)
        params = self.weights.params(self.x) | {
            "result": self.out,
            "choices": self.routing.choices,
            "order": self.routing.order,
            "batch_sizes": (batch, 1, 1),
            "rows": rows,
            "choice_count": tokens * k,
            "choices_per_row": k if self.x.rank == 2 else 1,
        }
        constants |= self.weights.constants(self.x)
        yield Dispatch("expert_matmul", groups, params, constants, self.out.size * depth)


def route(b: Builder, choices: Tensor, experts: int) -> Routing:
    """The kernel trusts `choices` to be below `experts`, as those of `top_k` are."""
    choices = b.contiguous(choices)
    if choices.size <= _ROWS_WORTH_SORTING * experts:
        return Routing(experts, choices, None)
    return Routing(experts, choices, sorted_order(b, b.reshape(choices, (choices.size, 1))))


def expert_matmul(b: Builder, x: Tensor, weights: PackedWeights, routing: Routing) -> Tensor:
    laid_out = weights.laid_out(b, x, routing.experts)
    out = b.empty((*routing.choices.shape, weights.packing.columns), x.dtype)
    b.emit(ExpertMatmul(x=b.contiguous(x), weights=laid_out, routing=routing, out=out))
    return out
