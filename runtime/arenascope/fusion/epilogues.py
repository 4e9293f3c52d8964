"""Moves the step that follows a matmul, convolution, norm or attention into it."""

from dataclasses import replace

from arenascope.cancellation import check_cancelled
from arenascope.fusion.flow import Flow, factor_of, single_operation
from arenascope.fusion.views import as_read, as_written
from arenascope.ir.dtype import DType
from arenascope.ir.factors import joint_factor
from arenascope.ir.step import Step
from arenascope.ir.tensor import Kind, Tensor
from arenascope.kernels.attention import Attention
from arenascope.kernels.elementwise import Elementwise, Expression
from arenascope.kernels.epilogue import ACTIVATIONS, Contraction, Epilogue
from arenascope.kernels.norm import Norm


def fuse_epilogues(flow: Flow) -> None:
    for at in list(flow.steps):
        check_cancelled()
        while at in flow.steps and _absorb_next(flow, at):
            pass
        _absorb_widening(flow, at)


def _absorb_widening(flow: Flow, at: int) -> None:
    """A norm that stores 16-bit floats reads them too, where the model casts them to float32 and back."""
    norm = flow.steps.get(at)
    if (
        not isinstance(norm, Norm)
        or norm.x.dtype is norm.out.dtype
        or not (link := flow.link(norm.x.storage))
    ):
        return
    cast = flow.steps[link[0]]
    if type(cast) is not Elementwise or not isinstance(cast.expression, Tensor) or not cast.out.is_whole:
        return
    x = as_read(cast.expression, norm.x)
    if not x or x.dtype is not norm.out.dtype or min(x.strides) < 0 or not flow.complete_before([x], link[0]):
        return
    merged = replace(norm, x=x)
    if all(each.storage is not norm.x.storage for each in merged.reads) and merged.is_walkable:
        flow.merge(at, merged, link[:1])


def _absorb_next(flow: Flow, at: int) -> bool:
    step = flow.steps[at]
    if not isinstance(step, Contraction | Norm | Attention) or not step.out.is_whole:
        return False
    link = flow.link(step.out.storage)
    follower = flow.steps[link[1]] if link else None
    described = follower and single_operation(follower)
    if not link or not follower or not described:
        return False
    operation, arguments = described
    result = follower.writes[0]
    views = [a for a in arguments if isinstance(a, Tensor) and a.storage is step.out.storage]
    others = [a for a in arguments if isinstance(a, Tensor) and a.storage is not step.out.storage]
    if len(views) != 1 or len(others) > 1 or len(follower.reads) != 1 + len(others):
        return False
    # The follower's work moves up, so its other operand must be ready and its result must be its own.
    if not flow.complete_before(others, at) or flow.sole_writer(result.storage) != link[1]:
        return False
    if result.storage.kind is Kind.CACHE:  # steps in between may still read what it held
        return False
    moved = [as_written(tensor, views[0], step.out.shape) for tensor in (result, *others)]
    out, other = (*moved, None)[:2]
    converts = any(tensor.dtype is not step.out.dtype for tensor in (result, *others))
    narrows = isinstance(step, Norm) and operation == "copy" and result.dtype is DType.float16
    if out is None or None in moved or (converts and not narrows):
        return False
    if other is not None and min(other.strides, default=0) < 0:
        return False
    merged: Step | None
    if isinstance(step, Contraction):
        epilogue = _extended(step.epilogue, operation, arguments, other)
        merged = (
            replace(step, out=out, epilogue=epilogue) if epilogue and step.accepts(out, epilogue) else None
        )
    elif isinstance(step, Norm):
        merged = _extended_norm(replace(step, out=out), operation, other)
    else:
        merged = replace(step, out=out) if operation == "copy" and step.accepts(out) else None
    if merged is not None:
        flow.merge(at, merged, link[1:])
    return merged is not None


def _extended(
    epilogue: Epilogue, operation: str, arguments: tuple[Expression, ...], other: Tensor | None
) -> Epilogue | None:
    if operation == "copy":
        return epilogue
    if operation == "add" and other is not None:
        if epilogue.bias is None and epilogue.activation is None:
            return replace(epilogue, bias=other)
        last = epilogue.activation is not None
        return replace(epilogue, residual=other, residual_last=last) if epilogue.residual is None else None
    if epilogue.activation is not None or other is not None:
        return None
    if (factor := factor_of(operation, arguments)) is not None and not epilogue.reads:
        scale = joint_factor(epilogue.scale, factor)
        return None if scale is None else replace(epilogue, scale=scale)
    if operation in ACTIVATIONS and isinstance(arguments[0], Tensor):
        numbers = tuple([float(number) for number in arguments if isinstance(number, int | float)])
        return replace(epilogue, activation=operation, activation_arguments=numbers)
    return None


def _extended_norm(norm: Norm, operation: str, other: Tensor | None) -> Norm | None:
    if operation == "copy" and norm.x.dtype is DType.float32 and norm.out.dtype is DType.float16:
        return norm if norm.out.is_whole else None
    if other is None or norm.bias is not None:
        return None
    if operation == "add":
        norm.bias = other
    elif operation == "mul" and norm.scale is None:
        norm.scale = other
    else:
        return None
    return norm if norm.is_walkable else None
