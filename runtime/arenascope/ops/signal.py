"""Fourier transforms and the mel filter bank."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.fourier import fourier
from arenascope.kernels.pad import pad
from arenascope.kernels.terms import Term, compute
from arenascope.ops.arguments import axis_index, dtype_of
from arenascope.ops.lanes import Application, Lane, leading
from arenascope.ops.operands import Setting, Usually
from arenascope.ops.registry import op

_MAX_MEL_BINS = 1 << 20  # their edges are computed on the host


def _untransformed(call: Application) -> Iterator[Lane]:
    along = call.axes("axis") or [call.rank - 2]
    return (call.lane({0: axis}, axis) for axis in range(call.rank - 1) if axis not in along)


@op("DFT", since=17, float64=False, lanes=_untransformed)
def dft(
    b: Builder,
    x: Tensor,
    length: Setting | None = None,
    *,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    axis = axis_index(axis, x.rank)
    if axis == x.rank - 1:
        raise ModelError("its axis cannot be the last, which holds the real and imaginary parts")
    rows, to_real = x.move_axis(axis, -2), inverse and onesided
    given = rows.shape[-2]
    count = b.item(length) if length is not None else 2 * (given - 1) if to_real else given
    if to_real:
        out = fourier(b, _complex_rows(b, _doubled(b, rows, count), count), inverse=True).narrow(-1, 0, 1)
    else:
        out = fourier(b, _complex_rows(b, rows, count), inverse=bool(inverse))
        out = out.narrow(-2, 0, count // 2 + 1) if onesided else out
    return b.cast(out, x.dtype).move_axis(-2, axis)


@op("DFT", since=20, float64=False, lanes=_untransformed)
def dft_with_axis_input(
    b: Builder,
    x: Tensor,
    length: Setting | None = None,
    axis: Annotated[Setting, Usually(1)] | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    return dft(b, x, length, axis=-2 if axis is None else b.item(axis), inverse=inverse, onesided=onesided)


@op("STFT", since=17, float64=False, lanes=leading())
def stft(
    b: Builder,
    signal: Tensor,
    frame_step: Annotated[Setting, Usually(1)],
    window: Tensor | None = None,
    frame_length: Setting | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = signal.unsqueeze(-1) if signal.rank == 2 else signal  # as PyTorch exports a real one
    batch, samples, parts = signal.shape
    step = b.item(frame_step)
    length = b.item(frame_length) if frame_length is not None else window.size if window else samples
    if step < 1 or (window is not None and window.shape != (length,)):
        raise ShapeError(f"its step of {step} or its window does not suit frames of {length}")
    if length > samples:
        message = f"its signal of {samples} samples is shorter than a frame of {length}"
        raise ShapeError(message, found=samples, expected=length)
    strides = (signal.strides[0], signal.strides[1] * step, *signal.strides[1:])
    frames = Tensor(
        signal.storage, (batch, (samples - length) // step + 1, length, parts), strides, signal.offset
    )
    if window is not None:
        frames = compute(b, Term(frames) * window.unsqueeze(1), DType.float32)
    out = fourier(b, _complex_rows(b, frames, length))
    return b.cast(out.narrow(-2, 0, length // 2 + 1) if onesided else out, signal.dtype)


def _complex_rows(b: Builder, rows: Tensor, length: int) -> Tensor:
    """float32 `[..., length, 2]`: cut, or filled up with zeros."""
    if rows.dtype is DType.float64:
        raise ModelError("it is not supported for float64 tensors")
    if rows.shape[-1] not in (1, 2):
        raise ShapeError(f"its last axis has {rows.shape[-1]} entries, and a number has 1 or 2 parts")
    if length < 1:
        raise ShapeError(f"its length is {length}, and must be at least 1", found=length, expected=1)
    growth = [0] * (rows.rank - 2) + [length - rows.shape[-2], 2 - rows.shape[-1]]
    return pad(b, b.cast(rows, DType.float32), [0] * rows.rank, growth)


def _doubled(b: Builder, half: Tensor, length: int) -> Tensor:
    """Half a spectrum, weighted so that the real part of its inverse also accounts for the mirrored half."""
    half = half.narrow(-2, 0, min(half.shape[-2], max(length // 2 + 1, 0)))
    frequency = b.arange(half.shape[-2]).unsqueeze(1)
    mirrored = b.map("and", b.map("gt", frequency, 0), b.map("lt", frequency, (length + 1) // 2))
    return compute(b, (Term(mirrored) + 1) * half, DType.float32)


@op("MelWeightMatrix", since=17)
def mel_weight_matrix(
    b: Builder,
    bins: Annotated[Setting, Usually(16)],
    dft_length: Annotated[Setting, Usually(16)],
    sample_rate: Setting,
    lower_hertz: Annotated[Setting, Usually(16)],
    upper_hertz: Annotated[Setting, Usually(4000)],
    *,
    output_datatype: int = 1,
) -> Tensor:
    count, length, rate, lower, upper = map(b.item, (bins, dft_length, sample_rate, lower_hertz, upper_hertz))
    if not (0 <= count <= _MAX_MEL_BINS and length >= 0 and rate > 0 and 0 <= lower <= upper):
        raise ShapeError(f"{count} bins from {lower} to {upper} Hz at a rate of {rate} are no filter bank")
    mels = np.linspace(np.log1p(lower / 700), np.log1p(upper / 700), count + 2, endpoint=False)
    edges = (length + 1) * 700 * np.expm1(mels) // rate
    # A side of no width becomes one bin wide, which leaves only the peak.
    peaks, rises, falls = [
        b.constant(each, DType.float32)
        for each in (edges[1:-1], np.maximum(np.diff(edges[:-1]), 1), np.maximum(np.diff(edges[1:]), 1))
    ]
    distance = Term(b.arange(length // 2 + 1).unsqueeze(1)) - peaks
    triangles = ((distance / rises).apply("min", distance.apply("neg") / falls) + 1).apply("relu")
    return b.cast(compute(b, triangles, DType.float32), dtype_of(output_datatype))
