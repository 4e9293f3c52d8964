"""Which kernel computes a product, and in tiles of what size."""

from typing import NamedTuple

from arenascope.errors import ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities
from arenascope.units import ceil_div, round_up

_CORES = 128  # Vulkan does not say how many a GPU has. Too high a guess only makes for smaller tiles.
_FEW_ROWS = 8


class Problem(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int
    dtype: DType
    right_along_depth: bool  # whether neighbours in the right factor's memory differ in depth


class Tiling(NamedTuple):
    shader: str
    rows: int
    columns: int
    tiles_per_group: int
    constants: dict[str, int | bool]
    uses_vectors: bool = True  # if not, the factors' layout makes no further variants


class Tile(NamedTuple):
    """A shape for product_tiled.comp. `speed` is relative to the best, with all cores busy."""

    rows: int
    columns: int
    depth: int
    threads: int
    thread_rows: int
    thread_columns: int
    speed: float

    @property
    def slices(self) -> int:
        return self.threads * self.thread_rows * self.thread_columns // (self.rows * self.columns)

    def fits(self, device: Capabilities) -> bool:
        buffers = 2 * self.depth * (self.rows + self.columns + 4)
        sums = self.slices * self.rows * self.columns if self.slices > 1 else 0
        return 4 * max(buffers, sums) <= device.shared_bytes and self.threads <= device.max_invocations

    def cost(self, problem: Problem) -> float:
        tiles = problem.batch * ceil_div(problem.rows, self.rows) * ceil_div(problem.columns, self.columns)
        work = self.rows * self.columns * round_up(problem.depth + 16, self.depth)
        return ceil_div(tiles, _CORES) * work / self.speed

    def tiling(self, unroll: int = 16) -> Tiling:
        constants = {
            "THREADS": self.threads,
            "THREAD_ROWS": self.thread_rows,
            "THREAD_COLUMNS": self.thread_columns,
            "TILE_ROWS": self.rows,
            "TILE_COLUMNS": self.columns,
            "TILE_DEPTH": self.depth,
            "UNROLL": min(unroll, self.depth // self.slices),
        }
        return Tiling("product_tiled", self.rows, self.columns, 1, constants)


TILES = (
    Tile(128, 128, 8, 256, 8, 8, 1.0),
    Tile(128, 64, 16, 128, 8, 8, 0.95),
    Tile(64, 128, 16, 128, 8, 8, 0.95),
    Tile(64, 64, 16, 128, 8, 4, 0.8),
    Tile(32, 64, 32, 256, 8, 4, 0.65),
    Tile(32, 32, 32, 256, 4, 4, 0.5),
    Tile(16, 32, 64, 256, 4, 4, 0.35),
    Tile(32, 32, 16, 128, 4, 4, 0.3),
)


def choose_tiling(problem: Problem, device: Capabilities) -> Tiling:
    if problem.dtype is DType.float64 and not device.float64:
        raise ModelError(
            "The model multiplies float64 matrices, and this adapter lacks shaderFloat64. "
            "Choose another adapter, or export the model in float32."
        )
    if problem.dtype not in (DType.float32, DType.float16):
        return Tiling("product_double" if problem.dtype.is_float else "product_int", 1, 1, 64, {}, False)
    if problem.dtype is DType.float16 and device.cooperative_shapes and problem.rows > _FEW_ROWS:
        return _cooperative(problem, device)
    if device.software:
        # On a CPU, shared memory is no nearer than any other, and each load is a loop over the lanes.
        return direct(1 if problem.rows == 1 else 4 if problem.rows <= 4 else 8, 8, threads=32)
    if problem.rows <= _FEW_ROWS:
        return _few_rows(problem, device)
    return min((tile for tile in TILES if tile.fits(device)), key=lambda tile: tile.cost(problem)).tiling()


def _few_rows(problem: Problem, device: Capabilities) -> Tiling:
    """The right factor is read once, so all that counts is to have many loads in flight."""
    rows = 1 if problem.rows == 1 else 4
    if problem.depth < 128:
        return direct(rows, 4, threads=128)
    threads = min(256, device.max_invocations)
    return direct(rows, 4, threads=threads, slices=32, slices_first=problem.right_along_depth)


def direct(rows: int, columns: int, *, threads: int, slices: int = 1, slices_first: bool = False) -> Tiling:
    """Each invocation reads its own factors, and `slices` of them share a tile's depth."""
    constants = {
        "THREADS": threads,
        "THREAD_ROWS": rows,
        "THREAD_COLUMNS": columns,
        "DEPTH_STEP": 4 if slices > 1 else 1,
        "SLICES": slices,
        "SLICES_FIRST": slices_first,
    }
    return Tiling("product_direct", rows, columns, threads // slices, constants, threads > 32)


def _cooperative(problem: Problem, device: Capabilities) -> Tiling:
    large = problem.batch * (problem.rows // 128) * (problem.columns // 128) >= _CORES
    return cooperative(device, 128, 128, 32, 2, 4) if large else cooperative(device, 64, 64, 32, 2, 2)


def cooperative(device: Capabilities, rows: int, columns: int, depth: int, down: int, across: int) -> Tiling:
    matrix_rows, matrix_columns, matrix_depth = max(device.cooperative_shapes)
    if device.software:
        rows, columns, depth, down, across = 32, 32, 16, 2, 2
    constants = {
        "THREADS": down * across * device.subgroup_size,
        "SUBGROUPS_DOWN": down,
        "SUBGROUPS_ACROSS": across,
        "TILE_ROWS": rows,
        "TILE_COLUMNS": columns,
        "TILE_DEPTH": depth,
        "MATRIX_ROWS": matrix_rows,
        "MATRIX_COLUMNS": matrix_columns,
        "MATRIX_DEPTH": matrix_depth,
    }
    return Tiling("product_cooperative", rows, columns, 1, constants)
