"""Which kernel computes an attention step, and in tiles of what size."""

from collections.abc import Mapping
from typing import NamedTuple

from arenascope.ir.step import Capabilities
from arenascope.kernels.tiling import CORES, largest_group
from arenascope.units import KIB, ceil_div

CHUNK = 32
"""Elements of a head that the kernels handle at a time."""

_FEW_QUERIES = 3
_LARGE_TILE_BYTES = 46 * KIB
_WIDE_TEAM_BYTES = 54 * KIB


class Heads(NamedTuple):
    batch: int
    queries: int
    keys: int
    size: int
    value_chunks: int


class Tiling(NamedTuple):
    shader: str
    queries: int
    constants: dict[str, int]
    vector_views: range  # those of attention.glsl that the kernel may move four columns at a time


def choose_tiling(heads: Heads, device: Capabilities) -> Tiling:
    if heads.queries <= _FEW_QUERIES:
        threads = 128 if heads.keys <= 128 else 256 if heads.keys <= 1024 else 512
        threads = 32 if device.software else largest_group(threads, device)
        return Tiling("attention_row", 1, {"THREADS": threads}, range(4))
    if device.software and device.subgroup_shuffle and 0 < device.subgroup_size <= CHUNK:
        lanes = device.subgroup_size
        thread_queries = 4 if heads.queries > 2 * lanes and heads.value_chunks <= 2 else 2
        constants = {"THREADS": lanes, "THREAD_QUERIES": thread_queries}
        return Tiling("attention_shuffled", lanes * thread_queries, constants, range(3, 4))
    if device.few_registers:
        return _lean(heads, device)
    if device.shared_bytes < _LARGE_TILE_BYTES or device.max_invocations < 256 or heads.keys <= 32:
        return _tiled(heads, 128, thread_keys=4)
    many = heads.queries > 64 and heads.batch * ceil_div(heads.queries, 128) >= CORES
    if many and heads.value_chunks == 1:
        return _tiled(heads, 256, thread_keys=4)
    return _tiled(heads, 128, thread_keys=8)


def _lean(heads: Heads, device: Capabilities) -> Tiling:
    """With 32 sums to an invocation and no prefetching, Intel's 128 registers are enough."""
    lean = {"PREFETCH": False, "UNROLL": 4 // heads.value_chunks}
    if heads.value_chunks > 2 and device.shared_bytes >= _WIDE_TEAM_BYTES and device.max_invocations >= 256:
        return _tiled(heads, 256, thread_keys=4, across=16, changes=lean)
    return _tiled(heads, 128, thread_keys=4, changes=lean)


def _tiled(
    heads: Heads, threads: int, *, thread_keys: int, across: int = 8, changes: Mapping[str, int] | None = None
) -> Tiling:
    constants = {
        "THREADS": threads,
        "THREAD_QUERIES": 4,
        "THREAD_KEYS": thread_keys,
        "ACROSS": across,
        "UNROLL": 16,
        "ONE_CHUNK": heads.size <= CHUNK,
        **(changes or {}),
    }
    return Tiling("attention_tiled", threads // across * 4, constants, range(7))
