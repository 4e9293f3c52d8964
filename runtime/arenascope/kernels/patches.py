"""The geometry of a convolution whose image is staged in patches (product_patches.comp)."""

from typing import Any, NamedTuple

from arenascope.ir.tensor import Tensor
from arenascope.kernels.launch import WORD
from arenascope.kernels.window import Window
from arenascope.units import ceil_div

Pair = tuple[int, ...]  # along x, then y


class Patches(NamedTuple):
    """The shader stacks the images into a tall one, `period` rows of results apart."""

    images: int
    channels: int
    size: Pair
    results: Pair
    padding: Pair  # before the image
    taps: Pair
    steps: Pair  # from one result to the next
    dilations: Pair
    strides: tuple[int, ...]  # of the image, along x, y, the channels and the batch
    run: int  # the pixels of a row that are one load
    channels_last: bool  # whether eight channels of a pixel are

    @classmethod
    def of(cls, image: Tensor, filters: Tensor, window: Window) -> "Patches | None":
        """For `image` [N, groups, C, *inputs], if the shader takes it. It reads the filters in octets."""
        if window.rank > 2 or max(window.kernel) == 1 or min(window.before) < 0:
            return None
        if image.shape[2] % 8 or filters.offset % 8 or not filters.is_contiguous:
            return None
        window = window.with_rank(2)
        per_image, per_group, per_channel, *spatial = image.strides
        strides = (*[0, *spatial][:-3:-1], per_channel, per_image)
        starts = (image.offset, per_group, per_image, strides[1])
        in_pairs = strides[0] == 1 and not any(each % 2 for each in (*starts, per_channel, window.inputs[1]))
        channels_last = per_channel == 1 and not any(each % 8 for each in (*starts, strides[0]))
        fields = window.inputs, window.outputs, window.before, window.kernel, window.strides, window.dilations
        size, results, padding, taps, steps, dilations = (field[::-1] for field in fields)
        layout = strides, 2 if in_pairs else 1, channels_last
        return cls(image.shape[0], image.shape[2], size, results, padding, taps, steps, dilations, *layout)

    @property
    def period(self) -> int:
        """The padding below one image may be that above the next."""
        rows, above = self.reach(1, self.results[1]), self.padding[1]
        return max(
            ceil_div(min(rows, max(above + self.size[1], rows - above)), self.steps[1]), self.results[1]
        )

    def reach(self, axis: int, results: int) -> int:
        """The pixels under so many results."""
        return (results - 1) * self.steps[axis] + (self.taps[axis] - 1) * self.dilations[axis] + 1

    def tiles(self, width: int, pixels: int) -> int:
        height = (self.images - 1) * self.period + self.results[1]
        return ceil_div(self.results[0], width) * ceil_div(height, pixels // width)

    def constants(self) -> dict[str, int]:
        pairs = {"TAPS": self.taps, "STRIDE": self.steps, "DILATION": self.dilations}
        named = {f"{name}_{axis}": pair[at] for name, pair in pairs.items() for at, axis in enumerate("XY")}
        return named | {
            "RUN": self.run,
            "LEAD": self.padding[0] % self.run,
            "CHANNELS_LAST": self.channels_last,
        }

    def params(self, width: int) -> dict[str, Any]:
        return {
            "count": self.images,
            "period": self.period,
            "results": self.results,
            "size": self.size,
            "padding": self.padding,
            "strides": [stride & WORD for stride in self.strides],
            "channels": self.channels,
            "tiles_across": ceil_div(self.results[0], width),
        }
