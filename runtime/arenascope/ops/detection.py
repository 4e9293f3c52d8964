"""Operators on the boxes of object detectors."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np

from arenascope.errors import ShapeError
from arenascope.ir.dtype import Array, DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.regions import Binning, pool_regions
from arenascope.ops import growth
from arenascope.ops.operands import FRACTION, MODEST, Indexes, Setting, Usually
from arenascope.ops.registry import op


@op("RoiAlign", since=10, float64=False, growth=growth.rows_of(1))
def roi_align(
    b: Builder,
    x: Tensor,
    boxes: Tensor,
    owners: Annotated[Tensor, Indexes("x")],
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] | None = None,
    opset: int,
) -> Tensor:
    transform = coordinate_transformation_mode or ("half_pixel" if opset >= 16 else "output_half_pixel")
    operation = "aligned_mean" if mode == "avg" else "aligned_max"
    binning = Binning(
        operation, (output_height, output_width), spatial_scale, transform == "half_pixel", sampling_ratio
    )
    return pool_regions(b, x, boxes, owners, binning)


@op("MaxRoiPool", growth=growth.rows_of(1))
def max_roi_pool(
    b: Builder, x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    if rois.shape[1:] != (5,):
        raise ShapeError(f"its regions {list(rois.shape)} are not rows of five numbers")
    return pool_regions(
        b, x, rois.narrow(1, 1, 4), rois.select(1, 0), Binning("max", tuple(pooled_shape), spatial_scale)
    )


@op("NonMaxSuppression", since=10, growth=growth.counted(0))
def non_max_suppression(
    b: Builder,
    boxes: Annotated[Tensor, FRACTION],
    scores: Annotated[Tensor, FRACTION],
    most: Annotated[Setting, Usually(MODEST)] | None = None,
    iou_threshold: Annotated[Setting, Usually(0.5)] | None = None,
    score_threshold: Annotated[Setting, Usually(0.5)] | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Each choice depends on all before it, so the host makes them."""
    if scores.rank != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise ShapeError(f"its boxes {list(boxes.shape)} do not match its scores {list(scores.shape)}")
    if most is None or not (most.size and scores.size) or (b.is_free(most) and b.item(most) <= 0):
        return b.full((0, 3), 0, DType.int64)
    b.note_host_step()
    thresholds = [
        given if given is not None and given.size else b.constant(default)
        for given, default in ((iou_threshold, 0.0), (score_threshold, -np.inf))
    ]
    wanted, iou, lowest, corners, ratings = b.sizing_values(most, *thresholds, boxes, scores)
    limit = scores.shape[2] if wanted is None else min(max(wanted.item(), 0), scores.shape[2])
    if wanted is None or iou is None or lowest is None or corners is None or ratings is None:
        return b.full((scores.shape[0] * scores.shape[1] * int(limit), 3), 0, DType.int64)
    overlap, floor = iou.item(), lowest.item()
    first, second = corners[..., :2], corners[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    chosen = []
    for image, kind in np.argwhere((ratings > floor).any(-1)).tolist():
        rating = ratings[image, kind]
        candidates = np.flatnonzero(rating > floor)
        candidates = candidates[np.argsort(-rating[candidates], kind="stable")]
        chosen += [
            (image, kind, box) for box in _suppress(low[image], high[image], candidates, int(limit), overlap)
        ]
    return b.constant(np.reshape(chosen, (-1, 3)), DType.int64)


def _suppress(low: Array, high: Array, candidates: Array, limit: int, overlap: float) -> list[int]:
    """Takes `candidates` in order, and drops those that overlap a taken one by too much of their union."""
    taken: list[int] = []
    with np.errstate(all="ignore"):  # an empty box gives NaN, which suppresses nothing
        areas = (high - low).prod(-1)
        while candidates.size and len(taken) < limit:
            best, rest = candidates[0], candidates[1:]
            taken.append(int(best))
            sides = np.minimum(high[best], high[rest]) - np.maximum(low[best], low[rest])
            common = np.maximum(sides, 0).prod(-1)
            candidates = rest[~(common / (areas[best] + areas[rest] - common) > overlap)]
    return taken
