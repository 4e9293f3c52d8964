"""How an operator reads its neighbours along an axis, which it declares with `op(windows=rule)`.

A window is weaker than a lane. Take whole strides off either end of the operands, and the same node gives the
same results with as many `factor`s taken off, but for those that read beyond the new ends.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from arenascope.ir.tensor import Shape
from arenascope.kernels.window import sliding_window, transposed_window
from arenascope.ops.lanes import Application


@dataclass(frozen=True)
class Reach:
    """Position `o` of a result reads the first input from `(o * stride - before) // factor` to
    `(o * stride + after) // factor`, where that exists. Both have it on `axis`.
    """

    axis: int
    stride: int = 1
    factor: int = 1
    before: int = 0
    after: int = 0
    alongside: Mapping[int, int] = field(default_factory=dict)  # inputs cut in proportion, and their axes
    stated: tuple[int, int] | None = None  # the input that spells out where the result ends, and its entry
    counted: str | None = None  # the attribute that says how many strides there are


WindowRule = Callable[[Application], Iterable[Reach]]


def sliding(call: Application, kernel: Shape, first_axis: int = 2) -> Iterator[Reach]:
    """The spatial axes of a convolution or a pool, by ONNX's attributes."""
    named = {name: call.argument(name) for name in ("strides", "dilations", "pads", "auto_pad")}
    sizes = call.inputs[0][first_axis : first_axis + len(kernel)]
    window = sliding_window(sizes, kernel, ceil_mode=bool(call.argument("ceil_mode")), **named)
    for at, (stride, before) in enumerate(zip(window.strides, window.before, strict=True)):
        span = (kernel[at] - 1) * window.dilations[at]
        least = most = before
        if stride > 1 and str(named["auto_pad"]).startswith("SAME"):  # its padding goes by the size
            least, most = max(span + 1 - stride, 0) // 2, (span + 1) // 2
        yield Reach(first_axis + at, stride, before=most, after=span - least)


def convolved(call: Application) -> Iterable[Reach]:
    if "residual" in call.names and call.position("residual") in call.inputs:
        return ()
    return sliding(call, call.inputs[call.position("w")][2:], 1 if call.argument("channels_last") else 2)


def pooled(call: Application) -> Iterable[Reach]:
    """The positions of maxima count through the whole image."""
    return () if 1 in call.outputs else sliding(call, tuple(call.argument("kernel_shape")))


def spread(call: Application) -> Iterator[Reach]:
    """The spatial axes of a transposed convolution."""
    if call.argument("output_shape"):
        return
    named = {name: call.argument(name) for name in ("strides", "dilations", "pads", "auto_pad")}
    window = transposed_window(
        call.inputs[0][2:], call.inputs[1][2:], output_padding=call.argument("output_padding"), **named
    )
    for at, (factor, cropped) in enumerate(zip(window.strides, window.before, strict=True)):
        span = (window.kernel[at] - 1) * window.dilations[at] + 1
        yield Reach(2 + at, factor=factor, before=span - factor - cropped, after=cropped)


def groups(count: str | None, *parameters: str, axis: int = 1) -> WindowRule:
    """Channels, in as many separate groups as an attribute says, or each alone. `parameters` follow them."""

    def rule(call: Application) -> Iterator[Reach]:
        along = axis % call.rank
        size = call.inputs[0][along] // call.argument(count) if count else 1
        cut = {at: 0 for at in map(call.position, parameters) if at in call.inputs}
        if size and len(call.outputs) == 1 and call.inputs.keys() == {0, *cut}:
            yield Reach(along, size, size, alongside=cut, counted=count)

    return rule
