"""The Fourier primitive: the discrete transform of complex rows of any length."""

from collections.abc import Iterator
from dataclasses import dataclass

from arenascope.errors import ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import MAX_LOOP, for_each


@dataclass(eq=False, kw_only=True)
class Fourier(Step):
    """All are contiguous float32 `[..., length, 2]`. The stages alternate between `out` and `spare`."""

    primitive = "fourier"

    x: Tensor
    out: Tensor
    spare: Tensor | None
    radices: tuple[int, ...]
    inverse: bool

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,) if self.spare is None else (self.out, self.spare)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        length, source, span = self.x.shape[-2], self.x, 1
        for stage, radix in enumerate(self.radices, 1):
            result = self.writes[(len(self.radices) - stage) % 2]
            span *= radix
            params = {
                "source": source,
                "result": result,
                "count": length,
                "radix": radix,
                "span": span,
                "direction": 1 if self.inverse else -1,
                "scale": 1 / length if self.inverse and span == length else 1,
            }
            yield for_each("fourier", self.x.size // 2, params, {}, 16 * radix)
            source = result


def _radices(length: int) -> tuple[int, ...]:
    """Its prime factors, with twos paired up to save stages."""
    radices, left, factor = [], length, 4
    while left > 1:
        if left % factor == 0:
            radices.append(factor)
            left //= factor
        elif factor > MAX_LOOP:
            raise ModelError(
                f"its length {length:,} has a prime factor above {MAX_LOOP:,}, which is not supported"
            )
        else:
            factor = {4: 2, 2: 3}.get(factor, factor + 2)
    return tuple(radices)


def fourier(b: Builder, x: Tensor, *, inverse: bool = False) -> Tensor:
    """Of float32 `[..., length, 2]`. The inverse divides by the length."""
    radices = _radices(x.shape[-2])
    if not radices:
        return x
    x = b.copy(x) if x.offset % 2 else b.contiguous(x)  # a complex number is one aligned load
    out = b.empty(x.shape, DType.float32)
    spare = b.scratch(x.shape, DType.float32) if len(radices) > 1 else None
    b.emit(Fourier(x=x, out=out, spare=spare, radices=radices, inverse=inverse))
    return out
