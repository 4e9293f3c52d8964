"""Formulas over tensors of mixed types that become one elementwise step, computed in float32."""

from arenascope.errors import ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor, broadcast_shapes
from arenascope.kernels.builder import Builder, as_argument
from arenascope.kernels.elementwise import Apply, Elementwise, Expression, Number, flatten, substitute
from arenascope.kernels.operations import Domain


class Term:
    """A formula under construction. Its tensors broadcast against each other."""

    def __init__(self, value: "Part") -> None:
        self.expression: Expression = value.expression if isinstance(value, Term) else value

    def apply(self, operation: str, *others: "Part") -> "Term":
        """One of `OPERATIONS`, with this as the first argument."""
        return Term(Apply(operation, (self.expression, *[Term(other).expression for other in others])))

    def __add__(self, other: "Part") -> "Term":
        return self.apply("add", other)

    def __sub__(self, other: "Part") -> "Term":
        return self.apply("sub", other)

    def __mul__(self, other: "Part") -> "Term":
        return self.apply("mul", other)

    def __truediv__(self, other: "Part") -> "Term":
        return self.apply("div", other)


Part = Term | Tensor | Number | Apply


def compute(b: Builder, term: Term, dtype: DType) -> Tensor:
    operands, _, _ = flatten(term.expression)
    out = b.empty(broadcast_shapes((), *[operand.shape for operand in operands]), dtype)
    compute_into(b, out, term)
    return out


def compute_into(b: Builder, target: Tensor, term: Term) -> None:
    """Write a view of a tensor that the caller has made with `empty`."""
    expression = substitute(term.expression, lambda operand: as_argument(operand, target.shape))
    step = Elementwise(out=target, expression=expression, domain=Domain.FLOAT)
    if any(tensor.dtype is DType.float64 for tensor in (target, *step.program[0])):
        raise ModelError("float64 tensors are not supported")
    assert step.fits_shader
    b.emit(step)
