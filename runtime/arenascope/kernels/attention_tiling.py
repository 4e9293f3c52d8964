"""Which kernel computes an attention step, and in tiles of what size."""

from typing import NamedTuple

from arenascope.ir.step import Capabilities
from arenascope.kernels.tiling import CORES
from arenascope.units import ceil_div

CHUNK = 32
"""Elements of a head that the kernels handle at a time."""

_FEW_QUERIES = 3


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
        threads = 32 if device.software else 1024 if heads.keys > 1024 else 256
        return single_rows(min(threads, 1 << device.max_invocations.bit_length() - 1))
    if device.software and device.subgroup_shuffle and 0 < device.subgroup_size <= CHUNK:
        lanes = device.subgroup_size
        many = heads.queries > 2 * lanes and heads.value_chunks <= 2
        return shuffled(lanes, 4 if many else 2)
    roomy = device.shared_bytes >= 46 * 1024 and device.max_invocations >= 256
    if roomy and heads.batch * ceil_div(heads.queries, 128) >= CORES and heads.queries > 64:
        return tiled(heads, 256, 4, 4)
    return tiled(heads, 128, 4, 4)


def single_rows(threads: int) -> Tiling:
    return Tiling("attention_row", 1, {"THREADS": threads}, range(4))


def shuffled(lanes: int, thread_queries: int) -> Tiling:
    constants = {"THREADS": lanes, "THREAD_QUERIES": thread_queries}
    return Tiling("attention_shuffled", lanes * thread_queries, constants, range(3, 4))


def tiled(heads: Heads, threads: int, thread_queries: int, thread_keys: int, unroll: int = 16) -> Tiling:
    constants = {
        "THREADS": threads,
        "THREAD_QUERIES": thread_queries,
        "THREAD_KEYS": thread_keys,
        "UNROLL": unroll,
        "ONE_CHUNK": heads.size <= CHUNK,
    }
    return Tiling("attention_tiled", threads // 8 * thread_queries, constants, range(7))
