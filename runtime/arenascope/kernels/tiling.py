"""Which kernel computes a product, and in tiles of what size."""

from typing import Any, NamedTuple

from arenascope.ir.dtype import REALS, DType
from arenascope.ir.step import Capabilities
from arenascope.ir.symbolic import is_symbol, plain, replayed
from arenascope.kernels.matrix_tiling import matrix_tiling
from arenascope.kernels.problem import CORES, Problem, Slide, Tiling
from arenascope.units import KIB, ceil_div, round_up

_FEW_ROWS = 8
_MAX_TAPS = 32
_MAX_TAPS_IN_REGISTERS = 49
_MAX_UNROLL = 16
_GATHER_ROWS = 12  # reading the right factor element by element costs as much as multiplying so many rows
_EPILOGUE_STEPS = 32  # starting and storing a tile costs as much as so many steps of its depth


class Tile(NamedTuple):
    """A shape for product_tiled.comp, and two figures fitted to its times on an NVIDIA H200."""

    rows: int
    columns: int
    depth: int
    threads: int
    thread_rows: int
    thread_columns: int
    speed: float  # relative, with every core full
    idle: float  # the time that a core loses while it is not full, in tiles

    @property
    def slices(self) -> int:
        return self.threads * self.thread_rows * self.thread_columns // (self.rows * self.columns)

    def fits(self, device: Capabilities) -> bool:
        buffers = 2 * self.depth * (self.rows + self.columns + 4)
        sums = self.threads * self.thread_columns * 4 if self.slices > 1 else 0
        return 4 * max(buffers, sums) <= device.shared_bytes and self.threads <= device.max_invocations

    def cost(self, problem: Problem) -> float:
        tiles = problem.batch * ceil_div(problem.rows, self.rows) * ceil_div(problem.columns, self.columns)
        step = self.columns * (self.rows / self.speed + (0 if problem.right_vectors else _GATHER_ROWS))
        steps = round_up(problem.depth, self.depth) + _EPILOGUE_STEPS
        return (ceil_div(tiles, CORES) + self.idle) * steps * step

    def tiling(self) -> Tiling:
        constants = {
            "THREADS": self.threads,
            "THREAD_ROWS": self.thread_rows,
            "THREAD_COLUMNS": self.thread_columns,
            "TILE_ROWS": self.rows,
            "TILE_COLUMNS": self.columns,
            "TILE_DEPTH": self.depth,
            "UNROLL": min(_MAX_UNROLL, self.depth // self.slices),
        }
        return Tiling("product_tiled", self.rows, self.columns, constants)


# Large results do best in shallow tiles, of which a core's shared memory holds more.
TILES = (
    Tile(128, 64, 8, 128, 8, 8, speed=0.97, idle=0.45),
    Tile(64, 128, 8, 128, 8, 8, speed=0.97, idle=0.45),
    Tile(64, 64, 16, 128, 8, 4, speed=0.78, idle=0.15),
    Tile(32, 128, 16, 128, 8, 4, speed=0.7, idle=0.3),
    Tile(32, 32, 16, 128, 4, 4, speed=0.62, idle=0.6),
    Tile(32, 32, 32, 256, 4, 4, speed=0.54, idle=0.2),
    Tile(16, 32, 64, 256, 4, 4, speed=0.33, idle=0.0),
)

# Intel's compiler spills with more than 16 sums to an invocation. The first tile's figures are a guess.
LEAN_TILES = (
    Tile(64, 64, 16, 256, 4, 4, speed=0.7, idle=0.3),
    *[tile for tile in TILES if tile.thread_rows * tile.thread_columns <= 16],
)


def tiling_of(problem: Problem, device: Capabilities) -> Tiling:
    """A trace chooses anew for each size, and so holds for all tiles of one shader."""
    chosen = replayed(choose_tiling, problem, device)
    if not is_symbol(chosen):
        return chosen
    shader, names = plain(replayed(_kind, chosen))
    rows, columns, tiles_per_group, *constants = replayed(_numbers, chosen)
    return Tiling(shader, rows, columns, dict(zip(names, constants, strict=True)), tiles_per_group)


def _kind(tiling: Tiling) -> list[Any]:
    return [tiling.shader, tuple(tiling.constants)]


def _numbers(tiling: Tiling) -> tuple[int, ...]:
    return tiling.rows, tiling.columns, tiling.tiles_per_group, *tiling.constants.values()


def choose_tiling(problem: Problem, device: Capabilities) -> Tiling:
    if problem.dtype not in REALS:
        return Tiling("product_double" if problem.dtype.is_float else "product_int", 1, 1, {}, 64)
    slides = problem.slides
    if problem.rows == 1 and slides and slides[0].taps <= _MAX_TAPS and problem.depth <= _MAX_TAPS**2:
        return _for_a_sliding_window(problem, device)
    fills_matrices = problem.dtype is DType.float16 and (problem.rows > _FEW_ROWS or problem.patches)
    if fills_matrices and (found := matrix_tiling(problem, device)):
        return found
    if device.software:
        return _for_a_cpu(problem, device)
    if problem.rows <= _FEW_ROWS:
        return _for_few_rows(problem, device)
    tiles = LEAN_TILES if device.few_registers else TILES
    return min((tile for tile in tiles if tile.fits(device)), key=lambda tile: tile.cost(problem)).tiling()


def largest_group(threads: int, device: Capabilities) -> int:
    """`threads`, a power of two, or the largest one that the device allows."""
    return min(threads, 1 << device.max_invocations.bit_length() - 1)


def _for_a_cpu(problem: Problem, device: Capabilities) -> Tiling:
    """Shared memory is no nearer there than any other, and all that counts is to make few loads."""
    lanes = device.subgroup_size
    if problem.rows == 1:
        return direct(1, 4, threads=32, step=4) if problem.right_along_depth else direct(1, 8, threads=32)
    if problem.columns < 2 * lanes or not (lanes and device.subgroup_shuffle):
        return direct(8, 4, threads=32)
    rows = 8 if problem.rows <= 8 else 16 if problem.rows <= 16 else 32
    columns = 4 if problem.columns <= 4 * lanes else 8
    constants = {"THREADS": lanes, "THREAD_ROWS": rows, "THREAD_COLUMNS": columns}
    return Tiling("product_shuffled", rows, columns * lanes, constants)


def _for_few_rows(problem: Problem, device: Capabilities) -> Tiling:
    """The right factor is read once, so all that counts is to have many loads in flight."""
    rows = 1 if problem.rows == 1 else 4
    if problem.depth < 128:
        return direct(rows, 4, threads=128)
    tiles = problem.batch * ceil_div(problem.rows, rows) * ceil_div(problem.columns, 4)
    threads, slices = largest_group(256, device), 32
    if problem.depth >= 1024 and not (problem.right_along_depth and tiles > 4 * CORES):
        threads = largest_group(
            1024 if rows == 1 else 512 if device.shared_bytes >= 32 * KIB else 256, device
        )
        # Neighbouring tiles share a request to memory, so a workgroup takes as many as leave no core idle.
        slices = max(threads // (4 if tiles <= 4 * CORES else 8 if tiles <= 8 * CORES else 16), 8)
    return direct(rows, 4, threads=threads, step=4, slices=slices, slices_first=problem.right_along_depth)


def _for_a_sliding_window(problem: Problem, device: Capabilities) -> Tiling:
    along, *across = problem.slides
    if across and across[0].length >= 12 and not (device.software or device.few_registers):
        many = problem.batch * problem.columns >= 16 * 1024 * CORES
        if many and along.taps * across[0].taps <= _MAX_TAPS_IN_REGISTERS:
            return sliding(problem, 4, 4)
    return sliding(problem, 8 if device.software or along.taps >= 5 * along.stride else 4, 1)


def direct(
    rows: int,
    columns: int,
    *,
    threads: int,
    step: int = 1,
    slices: int = 1,
    slices_first: bool = False,
) -> Tiling:
    """Each invocation reads its own factors, and `slices` of them share a tile's depth."""
    constants = {
        "THREADS": threads,
        "THREAD_ROWS": rows,
        "THREAD_COLUMNS": columns,
        "DEPTH_STEP": step,
        "SLICES": slices,
        "SLICES_FIRST": slices_first,
    }
    return Tiling("product_direct", rows, columns, constants, threads // slices)


def sliding(problem: Problem, columns: int, runs: int) -> Tiling:
    """Each invocation takes so many `columns` of so many `runs` that lie below one another."""
    along, across = problem.slides[0], problem.slides[1] if runs > 1 else Slide(1, 1, 1)
    constants = {
        "THREADS": 128,
        "THREAD_COLUMNS": columns,
        "TAPS": along.taps,
        "STRIDE": along.stride,
        "THREAD_RUNS": runs,
        "TAPS_DOWN": across.taps,
        "STRIDE_DOWN": across.stride,
        "BATCH_LANES": 8 if problem.right_along_batch and problem.batch % 8 == 0 else 1,
    }
    return Tiling("product_sliding", 1, columns, constants, constants["THREADS"])
