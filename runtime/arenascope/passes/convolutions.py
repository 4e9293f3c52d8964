"""Moves batch norm and scaling into a convolution's weights, and padding into its pads."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from arenascope.cancellation import check_cancelled
from arenascope.errors import ModelError
from arenascope.ir.dtype import Array, DType
from arenascope.ir.factors import is_moderate
from arenascope.ir.graph import Node
from arenascope.ir.weight import DerivedWeight, Weight
from arenascope.passes.constants import is_at_hand
from arenascope.passes.editor import Editor
from arenascope.passes.fold import MAX_HOST_BYTES

Affine = Callable[[], tuple[Array | float, Array | float]]  # a factor and a shift for each channel

_MAX_FOLDS = 8  # each one reads the weight before it


def fold_into_convolution(editor: Editor, node: Node) -> Node | None:
    if node.domain or node.op_type not in ("BatchNormalization", "Mul", "Add"):
        return None
    for position in (0,) if node.op_type == "BatchNormalization" else (0, 1):
        convolution = editor.maker(node.inputs[position], "Conv", "ConvTranspose")
        others = [editor.constants.get(name) for at, name in enumerate(node.inputs) if at != position]
        if convolution is None or editor.uses[convolution.outputs[0]] != 1 or None in others:
            continue
        if len(convolution.names) <= _MAX_FOLDS:
            return _folded(editor, convolution, node, tuple(filter(None, others)))
    return None


def _folded(editor: Editor, convolution: Node, node: Node, parameters: tuple[Weight, ...]) -> Node | None:
    x, kernel_name, bias_name = (*convolution.inputs, "")[:3]
    kernel, bias = editor.constants.get(kernel_name), editor.constants.get(bias_name)
    transposed = convolution.op_type == "ConvTranspose"
    if kernel is None or not kernel.dtype.is_float or len(kernel.shape) < 3 or kernel.nbytes > MAX_HOST_BYTES:
        return None
    if editor.uses[kernel_name] != 1 or (transposed and convolution.attributes.get("group", 1) != 1):
        return None
    channels = kernel.shape[transposed]
    affine = _affine(node, parameters, channels, len(kernel.shape))
    if affine is None or (bias_name and (bias is None or bias.shape != (channels,))):
        return None

    def new_kernel() -> Array:
        factor = np.reshape(affine()[0], (-1,) + (1,) * (len(kernel.shape) - 1 - transposed))
        wide = np.float64 if kernel.dtype is DType.float64 else np.float32
        unscaled = kernel.read()
        check_cancelled()  # it may be the result of other folds
        try:
            with np.errstate(all="ignore", over="raise"):
                return np.asarray(unscaled * factor.astype(wide), kernel.dtype.numpy)
        except FloatingPointError:
            raise ModelError(
                f"The weight '{kernel.name}' overflows {kernel.dtype} when the node '{node.name}' is folded "
                "into it. Run the model without optimizing."
            ) from None

    def exact_bias(factor: Array | float, shift: Array | float) -> Array:
        return np.asarray((bias.read().astype(np.float64) if bias else np.zeros(channels)) * factor + shift)

    def new_bias() -> Array:
        with np.errstate(all="ignore"):
            return exact_bias(*affine()).astype(kernel.dtype.numpy)

    # A model without its data can be planned but not run.
    if not any(weight.problem() for weight in (kernel, *parameters, *filter(None, [bias]))):
        with np.errstate(all="ignore"):
            factor, shift = affine()
            sizes = np.abs(np.reshape(factor, -1))
            if not (
                _holds(kernel.dtype, exact_bias(factor, shift)) and _can_scale(kernel, sizes, transposed)
            ):
                return None
    if node.op_type != "Add":
        scaled = DerivedWeight(kernel.name, kernel.dtype, kernel.shape, (kernel, *parameters), new_kernel)
        kernel_name = editor.add_constant(kernel_name, scaled)
    if bias or node.op_type != "Mul":
        sources = (bias, *parameters) if bias else parameters
        shifted = DerivedWeight(
            bias_name or f"{kernel.name}.bias", kernel.dtype, (channels,), sources, new_bias
        )
        bias_name = editor.add_constant(shifted.name, shifted)
    return replace(convolution, inputs=(x, kernel_name, bias_name), outputs=node.outputs[:1])


def _holds(dtype: DType, values: Array) -> bool:
    return bool((np.abs(values) <= dtype.limits[1]).all())


def _can_scale(kernel: Weight, factor: Array, channel_axis: int) -> bool:
    """Whether each channel of the kernel stays within the range of its type."""
    if (factor == 1).all() or not kernel.size:
        return True
    # Planning reads no large weight without cause. Only absurd ones can overflow here, and the upload checks.
    moderate = all(is_moderate(each) for each in (factor.min(), factor.max()))
    if moderate and kernel.dtype is not DType.float16 and not is_at_hand(kernel):
        return True
    # Without the sign, a float's bits are in the order of its size, and numpy compares 16-bit floats slowly.
    bits = kernel.read().view(f"u{kernel.dtype.bits // 8}") & ((1 << kernel.dtype.bits - 1) - 1)
    other_axes = tuple(axis for axis in range(bits.ndim) if axis != channel_axis)
    largest = bits.max(other_axes).view(kernel.dtype.numpy).astype(np.float64) * factor
    lost = (factor < 1) & (largest > 0) & (largest < _smallest_normal(kernel.dtype))
    return _holds(kernel.dtype, largest) and _holds(DType.float32, factor) and not lost.any()


def _smallest_normal(dtype: DType) -> float:
    """Of the type, or of float32, which the factors pass through."""
    return float(np.finfo(np.float16 if dtype is DType.float16 else np.float32).smallest_normal)


def _affine(node: Node, parameters: tuple[Weight, ...], channels: int, rank: int) -> Affine | None:
    def read() -> list[Array]:
        return [weight.read().reshape(-1).astype(np.float64) for weight in parameters]

    if node.op_type != "BatchNormalization":
        shape = (1,) * (rank - len(parameters[0].shape)) + parameters[0].shape
        if shape not in ((1,) * rank, (1, channels) + (1,) * (rank - 2)):
            return None
        return lambda: (read()[0], 0.0) if node.op_type == "Mul" else (1.0, read()[0])
    training = node.attributes.get("training_mode") or any(node.outputs[1:])
    if training or [weight.shape for weight in parameters] != [(channels,)] * 4:
        return None

    def normalization() -> tuple[Array, Array]:
        scale, bias, mean, variance = read()
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
            return factor, bias - mean * factor

    return normalization


def absorb_padding(editor: Editor, node: Node) -> Node | None:
    """Zeros added around the spatial axes, as TensorFlow's exporters write it."""
    pad = editor.maker(node.inputs[0], "Pad") if not node.domain and node.op_type == "Conv" else None
    if pad is None or node.attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return None
    value_name, axes_name = (*pad.inputs[2:], "", "")[:2]
    amounts = editor.integers(pad, 1, "pads")
    value = editor.scalar(value_name) if value_name else pad.attributes.get("value", 0)
    if axes_name or value != 0 or pad.attributes.get("mode", "constant") != "constant" or len(amounts) < 6:
        return None
    before, after = amounts[: len(amounts) // 2], amounts[len(amounts) // 2 :]
    added = before[2:] + after[2:]
    own = node.attributes.get("pads") or [0] * len(added)
    if any(before[:2] + after[:2]) or min(added) < 0 or len(own) != len(added):
        return None
    pads = tuple(one + other for one, other in zip(own, added, strict=True))
    attributes = node.attributes | {"auto_pad": "NOTSET", "pads": pads}
    return replace(node, inputs=(pad.inputs[0], *node.inputs[1:]), attributes=attributes)
