"""Plan and measure the GPU memory of ONNX models. Importing this needs no Vulkan driver and no Qt."""

from arenascope.errors import (
    AdapterError,
    CancelledError,
    DeviceLostError,
    Error,
    InputError,
    ModelError,
    OutOfMemoryError,
    SessionError,
)
from arenascope.fit import Fit
from arenascope.model import Dimension, Model, TensorInfo, load
from arenascope.plan import Plan, PlanStep, PlanTensor, PlanWeight
from arenascope.stats import Adapter, Heap, SessionInfo
from arenascope.units import format_bytes

__all__ = [
    "Adapter",
    "AdapterError",
    "CancelledError",
    "DeviceLostError",
    "Dimension",
    "Error",
    "Fit",
    "Heap",
    "InputError",
    "Model",
    "ModelError",
    "OutOfMemoryError",
    "Plan",
    "PlanStep",
    "PlanTensor",
    "PlanWeight",
    "SessionError",
    "SessionInfo",
    "TensorInfo",
    "format_bytes",
    "load",
]
