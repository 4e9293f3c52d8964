"""A product as the choice of its kernel sees it, and that choice."""

from typing import NamedTuple

from arenascope.ir.dtype import DType
from arenascope.kernels.patches import Patches

CORES = 132
"""Those of an H100. Vulkan does not say how many a GPU has, and too high a guess only makes tiles smaller."""


class Slide(NamedTuple):
    """Along one axis, the right factor is a window of `taps` that moves by `stride` for `length` results."""

    length: int
    taps: int
    stride: int


class Problem(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int
    dtype: DType
    right_along_depth: bool  # whether neighbours in the right factor's memory differ in depth
    right_vectors: bool
    slides: tuple[Slide, ...] = ()  # of up to two axes, innermost first
    right_along_batch: bool = False  # as in a depthwise convolution of an image with its channels last
    patches: Patches | None = None
    left_in_rows: bool = False  # whether each row of the left factor is read in vectors


class Tiling(NamedTuple):
    shader: str
    rows: int
    columns: int
    constants: dict[str, int | bool]
    tiles_per_group: int = 1
