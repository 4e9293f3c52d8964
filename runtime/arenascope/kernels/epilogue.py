"""What matmul and convolution can do to a result before they store it."""

from dataclasses import dataclass
from functools import cached_property

from arenascope.ir.dtype import REALS, DType
from arenascope.ir.step import Step
from arenascope.ir.tensor import Kind, Storage, Tensor

MAX_DEPTH = 49_152
"""Terms that one launch adds into a sum. lavapipe cuts off an invocation after 65,535 loop iterations."""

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
    def depth(self) -> int:
        """The most products in one sum."""
        raise NotImplementedError

    @property
    def products(self) -> int:
        return self.depth

    @property
    def in_float32(self) -> bool:
        """Whether the sums are float32. Only those kernels have an epilogue."""
        return self.out.dtype in REALS

    @cached_property
    def carry(self) -> Tensor | None:
        """Scratch that takes sums too long for one launch over to the next."""
        if self.depth <= MAX_DEPTH:
            return None
        dtype = DType.float32 if self.in_float32 else self.out.dtype
        return Tensor(Storage(self.out.storage.name, dtype, self.out.shape, Kind.SCRATCH), self.out.shape)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,) if self.carry is None else (self.out, self.carry)

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        """What the epilogue adds, unless it is a factor too: other invocations may still need a factor."""
        factors = {tensor.storage for tensor in self.reads[:2]}
        return tuple([tensor for tensor in self.epilogue.reads if tensor.storage not in factors])

    def accepts(self, out: Tensor, epilogue: Epilogue) -> bool:
        """Whether the kernels can write this view, of the present result's shape, through this epilogue."""
        if any(tensor.dtype is not self.out.dtype for tensor in (out, *epilogue.reads)):
            return False
        return self.in_float32 or epilogue == Epilogue()
