"""The primitive of local response normalization."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.launch import for_each


@dataclass(eq=False, kw_only=True)
class LocalResponse(Step):
    """`x / (bias + alpha * mean of squares over size channels) ** beta`. Both tensors are contiguous."""

    primitive = "local response"

    x: Tensor
    out: Tensor
    size: int
    alpha: float
    beta: float
    bias: float

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        params = {
            "source": self.x,
            "result": self.out,
            "channels": self.x.shape[1],
            "channel_stride": prod(self.x.shape[2:]),
            "before": (self.size - 1) // 2,
            "after": self.size // 2,
            "weight": self.alpha / self.size,
            "bias": self.bias,
            "exponent": self.beta,
        }
        yield for_each("local_response", self.out.size, params, {"TYPE": self.x.dtype.code}, self.size)
