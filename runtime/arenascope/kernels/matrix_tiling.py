"""The tiles of float16 products on a device's matrix units.

Each tile's figures are fitted to its times on an NVIDIA H200, and mean what they do for those of tiling.py.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from arenascope.ir.step import Capabilities
from arenascope.kernels.patches import Patches
from arenascope.kernels.problem import CORES, Problem, Tiling
from arenascope.units import ceil_div, round_up

_MOST_TAPS = 25  # their loop is unrolled
_LEAST_GAIN = 4  # a GPU with matrix units multiplies at least so many times as fast as a slow one of its kind
_EPILOGUE_STEPS = 180  # starting and storing a tile costs as much as so many steps of its depth
_SKIPPED_PIXEL_ROWS = 8  # staging a pixel that a stride skips costs as much as multiplying so many rows


class MatrixTile(NamedTuple):
    """A shape for product_cooperative.comp."""

    rows: int
    columns: int
    threads: int
    depth: int
    buffers: int
    speed: float
    idle: float
    gather_rows: float  # reading the right factor element by element costs as much as multiplying so many
    together: int = 1  # a core takes so many tiles at a time, and fewer are no quicker unless all have one

    def tiling(self, problem: Problem, device: Capabilities) -> Tiling | None:
        if _copies_factors(device) and self.rows * self.columns > 64 * self.threads:
            return None
        if self.rows.bit_count() > 1 and not (problem.left_in_rows and problem.right_vectors):
            return None  # other layouts would divide unevenly among the invocations, or take more registers
        halves = [max(n * (self.depth + 8), self.depth * (n + 8)) for n in (self.rows, self.columns)]
        constants = {"TILE_DEPTH": self.depth, "BUFFERS": self.buffers}
        return _tiling("product_cooperative", self, constants, 2 * self.buffers * sum(halves), device)

    def cost(self, problem: Problem) -> float:
        extra_rows = 0 if problem.right_vectors else self.gather_rows
        depth = round_up(problem.depth, self.depth)
        return _cost(self, problem, ceil_div(problem.columns, self.columns), depth, extra_rows, self.together)


class PatchTile(NamedTuple):
    """A shape for product_patches.comp. Its columns are pixels, in rows of `width`."""

    rows: int
    columns: int
    threads: int
    width: int
    prefetch: bool
    speed: float
    idle: float

    def tiling(self, problem: Problem, device: Capabilities) -> Tiling | None:
        patches, side = problem.patches, device.matrix_side
        if patches is None or prod(patches.taps) > _MOST_TAPS:
            return None
        width = self._width(patches)
        pixels = patches.reach(0, width) * patches.reach(1, self.columns // width)
        factor_bytes = 2 * (side * prod(patches.taps) * (self.rows + 8) + pixels * (side + 8))
        prefetch = self.prefetch and not _copies_factors(device)
        constants = patches.constants() | {"TILE_WIDTH": width, "PREFETCH": prefetch}
        return _tiling("product_patches", self, constants, factor_bytes, device)

    def cost(self, problem: Problem) -> float:
        patches = problem.patches
        assert patches is not None
        extra_rows = _SKIPPED_PIXEL_ROWS * (prod(patches.steps) - 1)
        depth = round_up(patches.channels, 16) * prod(patches.taps)
        return _cost(self, problem, patches.tiles(self._width(patches), self.columns), depth, extra_rows)

    def _width(self, patches: Patches) -> int:
        return self.columns if patches.results[1] == 1 and patches.results[0] > self.width else self.width


MATRIX_TILES = (
    MatrixTile(160, 128, 128, 32, 2, speed=1.21, idle=0.8, gather_rows=0, together=2),
    MatrixTile(128, 128, 128, 32, 2, speed=1.03, idle=0.4, gather_rows=165, together=2),
    MatrixTile(96, 128, 128, 64, 1, speed=0.89, idle=0.46, gather_rows=0, together=2),
    MatrixTile(128, 128, 256, 64, 1, speed=0.8, idle=0.0, gather_rows=151),
    MatrixTile(128, 64, 128, 32, 2, speed=0.84, idle=0.52, gather_rows=143),
    MatrixTile(64, 128, 128, 32, 1, speed=0.83, idle=0.49, gather_rows=130),
    MatrixTile(64, 64, 128, 64, 1, speed=0.72, idle=0.39, gather_rows=113),
    MatrixTile(32, 128, 128, 32, 2, speed=0.62, idle=1.0, gather_rows=84),
    MatrixTile(32, 32, 128, 128, 1, speed=0.33, idle=0.52, gather_rows=88),
    PatchTile(32, 512, 128, 32, False, speed=1.23, idle=0.88),
    PatchTile(32, 256, 128, 16, False, speed=0.89, idle=0.69),
    PatchTile(64, 128, 128, 16, True, speed=0.76, idle=0.49),
    PatchTile(32, 128, 128, 16, True, speed=0.58, idle=0.65),
    PatchTile(16, 512, 128, 32, False, speed=0.83, idle=0.78),
)


def matrix_tiling(problem: Problem, device: Capabilities) -> Tiling | None:
    """None where the device has no matrices that fill a tile."""
    if not device.gains_from_matrices:
        return None
    tiles = [tile for tile in MATRIX_TILES if problem.patches or isinstance(tile, MatrixTile)]
    tiles.sort(key=lambda tile: tile.cost(problem))
    return next(filter(None, (tile.tiling(problem, device) for tile in tiles)), None)


def paced(work: int, constants: Mapping[str, int]) -> int:
    """What a dispatch's multiplications count for in the length of a submit."""
    return work // _LEAST_GAIN if "SIDE" in constants else work


def _copies_factors(device: Capabilities) -> bool:
    """AMD's subgroups of 64 hold copies of each factor, which leaves few registers for all else."""
    return device.subgroup_size > 32


def _cost(
    tile: MatrixTile | PatchTile,
    problem: Problem,
    column_tiles: int,
    depth: int,
    extra_rows: float,
    together: int = 1,
) -> float:
    tiles = problem.batch * ceil_div(problem.rows, tile.rows) * column_tiles
    step = tile.columns * (tile.rows / tile.speed + extra_rows)
    turns = 1 if tiles <= CORES else round_up(ceil_div(tiles, CORES), together)
    return (turns + tile.idle) * (depth + _EPILOGUE_STEPS) * step


def _tiling(
    shader: str,
    tile: MatrixTile | PatchTile,
    constants: dict[str, int],
    factor_bytes: int,
    device: Capabilities,
) -> Tiling | None:
    """With the subgroups in the grid that makes their blocks most nearly square (matrix_product.glsl)."""
    side, subgroups = device.matrix_side, tile.threads // device.subgroup_size
    blocks = {
        across: (tile.rows * across // subgroups, tile.columns // across)
        for across in (1 << power for power in range(subgroups.bit_length()))
    }
    across = min(blocks, key=lambda across: sum(blocks[across]))
    strip_bytes = 4 * side * (min(blocks[across][1], 4 * side) + 4)
    if any(size < side or size % side for size in blocks[across]) or tile.threads > device.max_invocations:
        return None
    if max(factor_bytes, subgroups * strip_bytes) > device.shared_bytes:
        return None
    constants = constants | {
        "THREADS": tile.threads,
        "LANES": device.subgroup_size,
        "SIDE": side,
        "TILE_ROWS": tile.rows,
        "TILE_COLUMNS": tile.columns,
        "SUBGROUPS_ACROSS": across,
    }
    return Tiling(shader, tile.rows, tile.columns, constants)
