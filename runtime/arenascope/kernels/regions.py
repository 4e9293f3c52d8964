"""The regions primitive: boxes of an image, each pooled into a grid of bins."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import arenascope_shaders
from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import REALS
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import choice, division_constants, for_each

_OVERSIZED = -(1 << 62)  # reported in place of an image's number


@dataclass(frozen=True)
class Binning:
    operation: str  # "aligned_mean" or "aligned_max" of interpolated points, or "max" of whole pixels
    bins: Shape
    scale: float
    half_pixel: bool = False
    samples: int = 0


@dataclass(eq=False, kw_only=True)
class Regions(Step):
    """Row `r` of `boxes` is `x1, y1, x2, y2` in `images[owners[r]]`."""

    primitive = "regions"

    images: Tensor
    boxes: Tensor
    owners: Tensor
    out: Tensor
    binning: Binning

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.images, self.boxes, self.owners)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def describe_fault(self, value: int) -> str:
        if value == _OVERSIZED:
            limit = arenascope_shaders.load("regions").enums["MAX_SAMPLES"]
            return f"a box is not finite, or so large that one bin has more than {limit:,} samples"
        return f"a box names image {value} of a batch of {self.images.shape[0]}"

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        images, binning = self.images, self.binning
        params = {
            "images": images,
            "boxes": self.boxes,
            "owners": self.owners,
            "result": self.out,
            "oversized": _OVERSIZED,
            "batch": images.shape[0],
            "channels": images.shape[1],
            "plane_strides": images.strides[:2],
            "strides": images.strides[:1:-1],
            "sizes": images.shape[:1:-1],
            "bins": binning.bins[::-1],
            "box_strides": self.boxes.strides,
            "owner_stride": self.owners.strides[0],
            "scale": binning.scale,
            "half_pixel": binning.half_pixel,
            "samples": binning.samples,
        }
        constants = {
            "POOL": choice("regions", "POOL", binning.operation),
            "TYPE": images.dtype.code,
            "OWNER_TYPE": self.owners.dtype.code,
            **division_constants(device),
        }
        samples = binning.samples**2 or prod(images.shape[2:]) // prod(binning.bins) + 1
        yield for_each("regions", self.out.size, params, constants, 4 * samples)


def pool_regions(b: Builder, images: Tensor, boxes: Tensor, owners: Tensor, binning: Binning) -> Tensor:
    if images.dtype not in REALS or boxes.dtype is not images.dtype:
        raise ModelError(f"it is not supported for {images.dtype} images with {boxes.dtype} boxes")
    if len(binning.bins) != 2 or min(binning.bins) < 1 or binning.samples < 0:
        raise ModelError(
            "its output needs a positive height and width, and its sampling ratio cannot be negative"
        )
    if images.rank != 4 or owners.rank != 1 or boxes.shape != (owners.size, 4):
        raise ShapeError(
            f"its boxes {list(boxes.shape)} do not fit {list(owners.shape)} images of {list(images.shape)}"
        )
    out = b.empty((owners.size, images.shape[1], *binning.bins), images.dtype)
    if out.size and not images.size:
        raise ShapeError(f"its input {list(images.shape)} is empty", found=0, expected=1)
    b.emit(Regions(images=images, boxes=boxes, owners=owners, out=out, binning=binning))
    return out
