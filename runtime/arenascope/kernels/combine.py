"""The ways in which reductions, scans and scatters join values: the host's side of combine.glsl."""

import math

import numpy as np

from arenascope.ir.dtype import DType
from arenascope.ir.step import Step
from arenascope.kernels.launch import choice

UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "log_sum_exp": np.logaddexp,
}


def accumulator(dtype: DType) -> DType:
    """The type in which elements of `dtype` are combined."""
    if dtype in (DType.float64, DType.uint64):
        return dtype
    return DType.float32 if dtype.is_float else DType.int64


def identity(operation: str, dtype: DType) -> float:
    """What combining no elements gives."""
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return {"sum": 0, "prod": 1, "min": high}.get(operation, low)


def combine_constants(operation: str, dtype: DType) -> dict[str, int]:
    return {"COMBINE": choice("reduce", "COMBINE", operation), "ACCUMULATOR": accumulator(dtype).code}


def shader_for(step: Step, dtype: DType) -> str:
    """The primitive's shader, or its float64 twin."""
    return f"{step.primitive}_double" if dtype is DType.float64 else step.primitive
