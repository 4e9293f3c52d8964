"""How the quantized matrix products are divided among workgroups (see quantized_product.glsl)."""

from math import prod

from arenascope.ir.step import Capabilities, spread
from arenascope.ir.tensor import Shape
from arenascope.units import ceil_div

RUN = 8
"""Elements along the depth that a shader decodes at once."""

_THIN_ROWS = 4
_DEEPEST_TILED = 50_000  # on lavapipe, which stops an invocation after 65,535 loop iterations
_TILES_TO_FILL_A_GPU = 128


def divide_product(
    batch: Shape, rows: int, columns: int, depth: int, device: Capabilities, *, columns_in_runs: bool
) -> tuple[tuple[int, int, int], dict[str, int | bool]]:
    """The workgroups and constants. `columns_in_runs` says that the right operand lies along the depth."""
    side = 8 if device.software else 16
    group_size = side * side
    too_deep = device.software and depth > _DEEPEST_TILED
    if min(rows, columns) <= _THIN_ROWS or too_deep:
        lanes = 1 if depth < 128 or (device.software and not too_deep) else 32 if columns_in_runs else 8
        groups = ceil_div(prod(batch) * rows * columns * lanes, group_size)
        adjacent = columns_in_runs and lanes > 1
        return spread(groups), {"GROUP_SIZE": group_size, "LANES": lanes, "LANES_ADJACENT": adjacent}

    def tiles(block: int) -> int:
        return prod(batch) * ceil_div(rows, side * block) * ceil_div(columns, side * block)

    large = device.software or (tiles(8) >= _TILES_TO_FILL_A_GPU and min(rows, columns) > side * 4)
    block = 8 if large else 4
    return spread(tiles(block)), {"GROUP_SIZE": group_size, "SIDE": side, "BLOCK": block}
