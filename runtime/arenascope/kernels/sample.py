"""The sample primitive: an image's values at points that are data."""

from collections.abc import Iterator
from dataclasses import dataclass

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import REALS, DType
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import choice, for_each, walk

_MAX_SPATIAL = 3
_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


@dataclass(eq=False, kw_only=True)
class Sample(Step):
    """`images` is `[batch, channels, *sizes]`, `points` `[batch, *grid, axes]` with the last axis first.

    `edges` says where -1 and 1 lie: at the outer "corners" of the image or the "centers" of its corner
    pixels. With None the points count pixels.
    """

    primitive = "sample"

    images: Tensor
    points: Tensor
    out: Tensor
    mode: str
    padding: str
    edges: str | None

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.images, self.points)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        images, points, out = self.images, self.points, self.out
        axes = walk(out.shape, images.strides[:2] + (0,) * (out.rank - 2), points.unsqueeze(1).strides[:-1])
        params = {
            "image": images,
            "points": points,
            "result": out,
            "padding": choice("sample", "PADDING", self.padding),
            "normalized": self.edges is not None,
            "margin": 0.5 if self.edges == "corners" else 0,
            "coordinate_stride": points.strides[-1],
            "sizes": images.shape[:1:-1],
            "strides": images.strides[:1:-1],
            "axes": axes,
        }
        constants = {
            "RANK": len(axes),
            "SPATIAL": images.rank - 2,
            "TYPE": images.dtype.code,
            "POINT_TYPE": points.dtype.code,
            "MODE": choice("sample", "MODE", self.mode),
        }
        yield for_each("sample", out.size, params, constants, _TAPS[self.mode] ** (images.rank - 2))


def sample(
    b: Builder, images: Tensor, points: Tensor, mode: str, padding: str = "zeros", edges: str | None = None
) -> Tensor:
    """See `Sample`. The result is `[batch, channels, *grid]`."""
    if not 0 < images.rank - 2 <= _MAX_SPATIAL:
        raise ModelError(
            f"its input has {images.rank - 2} spatial axes, and 1 to {_MAX_SPATIAL} are supported"
        )
    if images.dtype not in REALS or points.dtype is DType.float64:
        raise ModelError(f"it is not supported for {images.dtype} images with {points.dtype} points")
    if points.rank < 2 or (points.shape[0], points.shape[-1]) != (images.shape[0], images.rank - 2):
        raise ShapeError(f"its grid {list(points.shape)} does not fit its input {list(images.shape)}")
    shape = images.shape[:2] + points.shape[1:-1]
    if not images.size:
        return b.full(shape, 0, images.dtype)
    out = b.empty(shape, images.dtype)
    b.emit(Sample(images=images, points=points, out=out, mode=mode, padding=padding, edges=edges))
    return out
