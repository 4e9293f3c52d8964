"""The tiles of float16 products on a device's matrix units."""

from math import prod
from typing import NamedTuple

from arenascope.ir.step import Capabilities
from arenascope.kernels.patches import Patches
from arenascope.kernels.problem import CORES, Problem, Tiling
from arenascope.units import ceil_div, round_up

_MOST_TAPS = 25  # their loop is unrolled


class MatrixTile(NamedTuple):
    """A shape for product_cooperative.comp."""

    rows: int
    columns: int
    threads: int
    depth: int
    buffers: int
    speed: float = 1.0

    def tiling(self, problem: Problem, device: Capabilities) -> Tiling | None:
        factor_bytes = self.buffers * sum(
            2 * max(lines * (self.depth + 8), self.depth * (lines + 8)) for lines in (self.rows, self.columns)
        )
        constants = {"TILE_DEPTH": self.depth, "BUFFERS": self.buffers}
        return _tiling("product_cooperative", self, constants, factor_bytes, device)

    def cost(self, problem: Problem) -> float:
        tiles = problem.batch * ceil_div(problem.rows, self.rows) * ceil_div(problem.columns, self.columns)
        return (
            ceil_div(tiles, CORES)
            * self.rows
            * self.columns
            * round_up(problem.depth, self.depth)
            / self.speed
        )


class PatchTile(NamedTuple):
    """A shape for product_patches.comp. Its columns are pixels, in rows of `width`."""

    rows: int
    columns: int
    threads: int
    width: int
    prefetch: bool
    speed: float = 1.0

    def tiling(self, problem: Problem, device: Capabilities) -> Tiling | None:
        patches, side = problem.patches, device.matrix_side
        if patches is None or prod(patches.taps) > _MOST_TAPS:
            return None
        width = self._width(patches)
        pixels = patches.reach(0, width) * patches.reach(1, self.columns // width)
        factor_bytes = 2 * (side * prod(patches.taps) * (self.rows + 8) + pixels * (side + 8))
        constants = patches.constants() | {"TILE_WIDTH": width, "PREFETCH": self.prefetch}
        return _tiling("product_patches", self, constants, factor_bytes, device)

    def cost(self, problem: Problem) -> float:
        assert problem.patches is not None
        tiles = problem.patches.tiles(self._width(problem.patches), self.columns)
        tiles *= problem.batch * ceil_div(problem.rows, self.rows)
        return ceil_div(tiles, CORES) * self.rows * self.columns * problem.depth / self.speed

    def _width(self, patches: Patches) -> int:
        return self.columns if patches.results[1] == 1 and patches.results[0] > self.width else self.width


MATRIX_TILES = (
    MatrixTile(128, 128, 128, 32, 2, 1.0),
    MatrixTile(64, 128, 128, 32, 1, 0.8),
    MatrixTile(64, 64, 128, 64, 1, 0.65),
    PatchTile(32, 512, 128, 32, False, 1.3),
    PatchTile(32, 256, 128, 16, True, 1.05),
    PatchTile(64, 128, 128, 16, True, 0.9),
)


def matrix_tiling(problem: Problem, device: Capabilities) -> Tiling | None:
    """None where the device has no matrices that fill a tile."""
    tilings = {tile: tile.tiling(problem, device) for tile in MATRIX_TILES if device.matrix_side}
    usable = [tile for tile, tiling in tilings.items() if tiling]
    return tilings[min(usable, key=lambda tile: tile.cost(problem))] if usable else None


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
    if min(blocks[across]) < side or tile.threads > device.max_invocations:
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
