"""Launching one invocation for each element of strided views: the host's side of launch.glsl."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import arenascope_shaders
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, spread
from arenascope.ir.tensor import Shape, coalesce
from arenascope.units import ceil_div

GROUP_SIZE = 256

MAX_LOOP = 60_000
"""Iterations that one invocation may make: lavapipe 22 silently ends all its loops after 65,535."""


WORD = 0xFFFFFFFF
"""Masks a negative stride or offset, which wraps around in a shader."""


def walk(shape: Shape, *strides: Shape) -> list[dict[str, Any]]:
    """The `Axis` array that takes up to three views through `shape`. Its length is the shader's rank."""
    sizes, merged = coalesce(shape, strides)
    axes = [{"size": size, "strides": [view[axis] for view in merged]} for axis, size in enumerate(sizes)]
    return axes or [{"size": 1, "strides": [0] * len(strides)}]


def for_each(
    shader: str, count: int, params: Mapping[str, Any], constants: Mapping[str, int], cost: int = 1
) -> Dispatch:
    """`count` invocations, each of which touches about `cost` elements."""
    groups = spread(ceil_div(count, GROUP_SIZE))
    return Dispatch(shader, groups, {**params, "invocations": count}, constants, count * cost)


def spans(count: int, most: int) -> list[tuple[int, int]]:
    """The beginning and end of each launch's share. There is one even of nothing."""
    launches = max(ceil_div(count, most), 1)
    return [(at * most, min((at + 1) * most, count)) for at in range(launches)]


def choice(shader: str, family: str, name: str) -> int:
    """The number that the shader declares as `FAMILY_NAME`."""
    return arenascope_shaders.load(shader).enums[f"{family}_{name.upper()}"]


def division_constants(device: Capabilities) -> dict[str, bool]:
    """Those of division.glsl."""
    return {"REFINE_DIVISION": not device.software, "FMA_ROUNDS_ONCE": device.fma_rounds_once}


def bits_of(value: float, dtype: DType) -> int:
    """How `dtype` stores `value`."""
    return int.from_bytes(np.asarray(value).astype(dtype.numpy).tobytes(), "little")
