"""What matmul and convolution can do to a result before they store it."""

from dataclasses import dataclass

from arenascope.ir.step import Step
from arenascope.ir.tensor import Tensor

ACTIVATIONS = frozenset(
    {
        "relu",
        "clip",
        "sigmoid",
        "tanh",
        "gelu",
        "gelu_tanh",
        "swish",
        "leaky_relu",
        "hard_sigmoid",
        "hard_swish",
    }
)
"""The elementwise operations that an epilogue can apply, with numbers as their further arguments."""


@dataclass(frozen=True)
class Epilogue:
    """`activation(scale * sum + bias + residual)`, or with the residual added last.

    `bias` and `residual` are views with the result's shape and type. Either may be broadcast.
    """

    scale: float = 1.0
    bias: Tensor | None = None
    residual: Tensor | None = None
    residual_last: bool = False
    activation: str | None = None
    activation_arguments: tuple[float, ...] = ()

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return tuple([tensor for tensor in (self.bias, self.residual) if tensor is not None])


@dataclass(eq=False, kw_only=True)
class Contraction(Step):
    """A step that sums products into `out`. Fusion changes it only through `dataclasses.replace`."""

    out: Tensor
    epilogue: Epilogue = Epilogue()

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        return self.epilogue.reads

    def accepts(self, out: Tensor, epilogue: Epilogue) -> bool:
        """Whether the kernels can write this view, of the present result's shape, through this epilogue."""
        raise NotImplementedError
