"""Which kernel computes an attention step, and in tiles of what size."""

from collections.abc import Mapping
from typing import NamedTuple

from arenascope.ir.step import RELAY_BYTES, Capabilities
from arenascope.kernels.problem import CORES
from arenascope.kernels.tiling import largest_group
from arenascope.units import KIB, ceil_div, round_up

CHUNK = 32
"""Elements of a head that the kernels handle at a time."""

_FEW_QUERIES = 3
_KEYS_WORTH_SPLITTING = 768
_RELAYED_QUAD_BYTES = 24
_LARGEST_MATRIX_HEAD = 256  # a subgroup keeps its queries in registers
_LARGE_TILE_BYTES = 46 * KIB
_WIDE_TEAM_BYTES = 54 * KIB


class Heads(NamedTuple):
    batch: int
    queries: int
    keys: int
    size: int
    value_chunks: int
    value_blocks: int
    in_float16: bool


class Tiling(NamedTuple):
    shader: str
    queries: int
    constants: dict[str, int]
    vector_views: range  # those of attention.glsl that the kernel may move four columns at a time
    splits: int = 1  # the workgroups that share a tile's keys


def choose_tiling(heads: Heads, device: Capabilities) -> Tiling:
    if heads.queries <= _FEW_QUERIES:
        return _for_few_queries(heads, device)
    if heads.in_float16 and (found := _on_matrices(heads, device)):
        return found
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


def _for_few_queries(heads: Heads, device: Capabilities) -> Tiling:
    """Few heads leave most cores idle, so each gets more invocations, and then more workgroups."""
    quads, rows = heads.value_chunks * CHUNK // 4, heads.batch * heads.queries * heads.value_blocks
    threads = largest_group(256 if heads.keys <= 128 or rows > CORES else 512, device)
    splits = 1
    if heads.keys > _KEYS_WORTH_SPLITTING and not device.software:
        # Those of the second dispatch are its shares.
        most = min(threads // quads, RELAY_BYTES // (rows * quads * _RELAYED_QUAD_BYTES), 4 * CORES // rows)
        splits, threads = 1 << max(most.bit_length() - 1, 0), largest_group(256, device)
    constants = {
        "THREADS": 32 if device.software else threads,
        "HEAD_STEPS": min(ceil_div(heads.size, 16), 2 * heads.value_chunks),
    }
    return Tiling("attention_row", 1, constants, range(4), splits)


def _on_matrices(heads: Heads, device: Capabilities) -> Tiling | None:
    """None if the tile does not suit the device."""
    if not (device.gains_from_matrices and device.subgroup_shuffle) or heads.size > _LARGEST_MATRIX_HEAD:
        return None
    threads, down, keys = 128, 1, 32  # each subgroup takes `down` matrices of queries
    side, lanes = device.matrix_side, device.subgroup_size
    head, queries = round_up(heads.size, side), threads // lanes * down * side
    staged_bytes = 2 * keys * (head + heads.value_chunks * CHUNK + 16) + 4 * queries * (keys + 4)
    if max(staged_bytes, 2 * queries * (head + 8)) + 4 * queries > device.shared_bytes:
        return None
    if not keys // 4 <= lanes <= down * side * keys // 8 or keys * head > 64 * threads:
        return None
    constants = {
        "THREADS": threads,
        "LANES": lanes,
        "SIDE": side,
        "HEAD": head,
        "DOWN": down,
        "TILE_KEYS": keys,
    }
    return Tiling("attention_cooperative", queries, constants, range(7))


def _lean(heads: Heads, device: Capabilities) -> Tiling:
    """With 32 sums to an invocation and no prefetching, Intel's 128 registers are enough."""
    lean = {"PREFETCH": False, "UNROLL": 4 if heads.value_chunks == 1 else 1}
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
