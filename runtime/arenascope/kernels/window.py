"""The geometry of a window that slides over the spatial axes, shared by pooling and convolution."""

from collections.abc import Sequence
from dataclasses import dataclass

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.tensor import Shape
from arenascope.units import ceil_div

_SAME = ("SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class Window:
    """Tap `t` of output position `o` lies at input position `o * stride + t * dilation - before`.

    Every field has one entry for each spatial axis. In a transposed window the roles swap: that is the output
    position which input position `o` adds to, and `before` and `after`, which crop, may be negative.
    """

    inputs: Shape
    outputs: Shape
    kernel: Shape
    strides: Shape
    dilations: Shape
    before: Shape
    after: Shape

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def overhangs(self) -> bool:
        """Whether a last window reaches past the padding, as `ceil_mode` allows."""
        return any(
            (self.outputs[axis] - 1) * self.strides[axis] + (self.kernel[axis] - 1) * self.dilations[axis]
            >= self.before[axis] + self.inputs[axis] + self.after[axis]
            for axis in range(self.rank)
        )

    def with_rank(self, rank: int) -> "Window":
        """The same window with axes of size 1 put in front."""
        ones, zeros = (1,) * (rank - self.rank), (0,) * (rank - self.rank)
        sizes = (self.inputs, self.outputs, self.kernel, self.strides, self.dilations)
        return Window(
            *[ones + field for field in sizes], *[zeros + pads for pads in (self.before, self.after)]
        )


def sliding_window(
    inputs: Shape,
    kernel: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
) -> Window:
    """The window that ONNX's attributes describe, over the spatial sizes `inputs`."""
    kernel, strides, dilations, before, after = _attributes(
        inputs, kernel, strides, dilations, pads, auto_pad
    )
    outputs = []
    for axis, (size, stride) in enumerate(zip(inputs, strides, strict=True)):
        span = (kernel[axis] - 1) * dilations[axis] + 1
        if auto_pad in _SAME:
            outputs.append(ceil_div(size, stride))
            before[axis], after[axis] = _halves(max((outputs[-1] - 1) * stride + span - size, 0), auto_pad)
            continue
        slack = size + before[axis] + after[axis] - span
        count = (ceil_div(slack, stride) if ceil_mode else slack // stride) + 1
        if ceil_mode and count > 1 and (count - 1) * stride >= size + before[axis]:
            count -= 1  # the last window must start inside the input
        if count < 1:
            message = f"its window of {span} is larger than the padded input size {span + slack}"
            raise ShapeError(message, found=size, expected=size - slack)
        outputs.append(count)
    return Window(inputs, tuple(outputs), kernel, strides, dilations, tuple(before), tuple(after))


def transposed_window(
    inputs: Shape,
    kernel: Sequence[int],
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
) -> Window:
    """The window of a transposed convolution. `output_shape` may include the batch and channels."""
    kernel, strides, dilations, before, after = _attributes(
        inputs, kernel, strides, dilations, pads, auto_pad
    )
    output_padding = _per_axis("output_padding", output_padding, len(inputs), lowest=0)
    if output_shape:
        output_shape = _per_axis("output_shape", output_shape[-len(inputs) :], len(inputs), lowest=0)
    outputs = []
    for axis, (size, stride) in enumerate(zip(inputs, strides, strict=True)):
        full = (size - 1) * stride + (kernel[axis] - 1) * dilations[axis] + 1 + output_padding[axis]
        if output_shape:
            before[axis], _ = _halves(max(full - output_shape[axis], 0), auto_pad)
            after[axis] = full - output_shape[axis] - before[axis]
        elif auto_pad in _SAME:
            before[axis], after[axis] = _halves(max(full - size * stride, 0), auto_pad)
        outputs.append(full - before[axis] - after[axis])
        if outputs[-1] < 1:
            raise ShapeError(f"its padding leaves nothing of the input size {size}", found=size)
    return Window(inputs, tuple(outputs), kernel, strides, dilations, tuple(before), tuple(after))


def _attributes(
    inputs: Shape,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    auto_pad: str,
) -> tuple[Shape, Shape, Shape, list[int], list[int]]:
    rank = len(inputs)
    if auto_pad not in (*_SAME, "VALID", "NOTSET", ""):
        raise ModelError(f"auto_pad={auto_pad!r} is not supported")
    if len(kernel) != rank or not rank:
        raise ShapeError(f"its kernel {list(kernel)} does not match the {rank} spatial axes of its input")
    pads = _per_axis("pads", () if auto_pad == "VALID" else pads, 2 * rank, lowest=0)
    return (
        _per_axis("kernel", kernel, rank, lowest=1),
        _per_axis("strides", strides, rank, lowest=1),
        _per_axis("dilations", dilations, rank, lowest=1),
        list(pads[:rank]),
        list(pads[rank:]),
    )


def _per_axis(name: str, values: Sequence[int], count: int, *, lowest: int) -> Shape:
    """`values`, checked. The lowest valid entry is also the default."""
    if not values:
        return (lowest,) * count
    if len(values) != count or min(values) < lowest:
        raise ModelError(f"its {name} {list(values)} must be {count} numbers of at least {lowest}")
    return tuple(values)


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    smaller = total // 2
    return (smaller, total - smaller) if auto_pad == "SAME_UPPER" else (total - smaller, smaller)
