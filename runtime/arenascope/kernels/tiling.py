"""Which kernel computes a product, and in tiles of what size."""

from typing import NamedTuple

from arenascope.errors import ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities


class Problem(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int
    dtype: DType
    right_along_depth: bool  # whether neighbours in the right factor's memory differ in depth
    right_vectors: bool


class Tiling(NamedTuple):
    shader: str
    rows: int
    columns: int
    tiles_per_group: int
    constants: dict[str, int | bool]
    shares_memory: bool = False


def choose_tiling(problem: Problem, device: Capabilities) -> Tiling:
    if problem.dtype is DType.float64 and not device.float64:
        raise ModelError(
            "The model multiplies float64 matrices, and this adapter lacks shaderFloat64. "
            "Choose another adapter, or export the model in float32."
        )
    if problem.dtype not in (DType.float32, DType.float16):
        return Tiling("product_double" if problem.dtype.is_float else "product_int", 1, 1, 64, {})
    return direct(1 if problem.rows == 1 else 4 if problem.rows <= 4 else 8, 8, threads=32)


def direct(
    rows: int, columns: int, *, threads: int, step: int = 1, slices: int = 1, slices_first: bool = False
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
    return Tiling("product_direct", rows, columns, threads // slices, constants)
