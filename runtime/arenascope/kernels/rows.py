"""What softmax and the norms share: how rows are divided among invocations (see rows.glsl)."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import arenascope_shaders
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, spread
from arenascope.ir.tensor import Tensor, coalesce
from arenascope.kernels.builder import Builder
from arenascope.units import ceil_div

# As in rows.glsl.
_GROUP_SIZE = 256
_MAX_ROW_RANK = 4
_MAX_COLUMN_RANK = 3

_LONGEST_WHOLE_ROW = 8192  # three passes of one invocation stay under lavapipe's cap on loop iterations
_PIECE_ELEMENTS = 4096
_MAX_PIECES = 1024
_TEAM_SIZES = (1, 8, 32, 64, _GROUP_SIZE)
_ROWS_TO_FILL_A_GPU = 16_384


def walkable(views: Sequence[Tensor], first_column: int) -> bool:
    """Whether the shader can walk these views of one shape, whose rows span the axes from `first_column`."""
    if views[0].rank <= _MAX_COLUMN_RANK:
        return True
    (row_sizes, _), (column_sizes, _) = _axes(views, first_column)
    return len(row_sizes) <= _MAX_ROW_RANK and len(column_sizes) <= _MAX_COLUMN_RANK


def measurements_for(b: Builder, elements: int, row_length: int) -> Tensor | None:
    """Scratch for the pieces of rows that are too long for one team."""
    if row_length <= _LONGEST_WHOLE_ROW:
        return None
    piece = _PIECE_ELEMENTS * ceil_div(row_length, _PIECE_ELEMENTS * _MAX_PIECES)
    return b.scratch((elements // row_length, ceil_div(row_length, piece), 2), DType.float32)


def row_dispatches(
    shader: str,
    views: Mapping[str, Tensor],
    first_column: int,
    measurements: Tensor | None,
    device: Capabilities,
    constants: Mapping[str, int | bool],
    epsilon: float = 0.0,
) -> Iterator[Dispatch]:
    """`views` are named as in the `Params` block, the source first and then the result."""
    enums = arenascope_shaders.load(shader).enums
    tensors = list(views.values())
    (row_sizes, row_strides), (column_sizes, column_strides) = _axes(tensors, first_column)
    layouts = list(zip(tensors, row_strides, column_strides, strict=True))
    vectors = column_sizes[-1] % 4 == 0 and _moves_in_fours(*layouts[1])
    width = 4 if vectors else 1
    pieces = 1 if measurements is None else measurements.shape[1]
    row_units = prod(column_sizes) // width
    teams = prod(row_sizes) * pieces
    cached = 0 if device.software else 4 if vectors else 8
    if device.software and row_units <= pieces * _LONGEST_WHOLE_ROW:
        lanes = 1 if teams >= 8 or row_units <= 256 else 8  # barriers cost a CPU more than idle lanes do
    elif pieces > 1:
        lanes = _GROUP_SIZE
    elif column_strides[0][-1] > 1 and not vectors and teams >= _ROWS_TO_FILL_A_GPU:
        lanes = 1  # it is neighbouring rows that are neighbours in memory
    else:
        cached = 8 if column_strides[0][-1] > 1 else cached  # and so, many rows should share a workgroup
        lanes = next((size for size in _TEAM_SIZES if size * cached >= row_units), _GROUP_SIZE)
        cached = next((count for count in range(1, cached) if lanes * count >= row_units), cached)

    params: dict[str, Any] = {
        "measurements": measurements,
        "row_sizes": row_sizes,
        "column_sizes": [*column_sizes[:-1], column_sizes[-1] // width],
        "teams": teams,
        "pieces": pieces,
        "piece_units": ceil_div(row_units, pieces),
        "row_units": row_units,
        "epsilon": epsilon,
    }
    variant = {"LANES": lanes, "WIDTH": width, "CACHED": cached, **constants}
    variant |= {"ROW_RANK": len(row_sizes), "COLUMN_RANK": len(column_sizes)}
    for name, (view, rows, columns) in zip(views, layouts, strict=True):
        unit_strides = [*columns[:-1], columns[-1] * width]
        params[name] = {"address": view, "row_strides": rows, "column_strides": unit_strides}
        variant[name.upper()] = view.dtype.code
        if vectors and not (columns[-1] and _moves_in_fours(view, rows, columns)):
            variant[name.upper()] |= enums["GATHERED" if columns[-1] else "REPEATED"]
            params[name]["element_stride"] = columns[-1]
    groups = spread(ceil_div(teams * lanes, _GROUP_SIZE))
    for stage in ("STAGE_WHOLE",) if pieces == 1 else ("STAGE_MEASURE", "STAGE_REWRITE"):
        yield Dispatch(shader, groups, params, variant | {"STAGE": enums[stage]}, 8 * tensors[0].size)


def _axes(views: Sequence[Tensor], first_column: int) -> list[tuple[list[int], list[list[int]]]]:
    """Sizes and each view's strides, of the axes that number the rows and of those along a row."""
    parts = []
    for axes in (slice(first_column), slice(first_column, None)):
        sizes, strides = coalesce(views[0].shape[axes], [view.strides[axes] for view in views])
        parts.append((sizes, strides) if sizes else ([1], [[0] for _ in views]))
    return parts


def _moves_in_fours(view: Tensor, row_strides: list[int], column_strides: list[int]) -> bool:
    *outer, last = column_strides
    return last == 0 or (last == 1 and all(step % 4 == 0 for step in (view.offset, *row_strides, *outer)))
