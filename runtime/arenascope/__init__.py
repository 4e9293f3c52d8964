"""Plan and measure the GPU memory of ONNX models. Importing this needs no Vulkan driver and no Qt."""

from arenascope.conversation.stages import Stage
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
from arenascope.loader import read_tensor
from arenascope.model import Dimension, Model, TensorInfo, UnsupportedError, load
from arenascope.plan import Generation, MissedFusion, Plan, PlanSlices, PlanStep, PlanTensor, PlanWeight
from arenascope.rewriting import Rewrite
from arenascope.session import Session
from arenascope.sizing.fit import Fit
from arenascope.stats import Adapter, Heap, SessionInfo
from arenascope.units import format_bytes
from arenascope.vk.instance import adapters
from arenascope.vk.selection import choose_adapter

__all__ = [
    "Adapter",
    "AdapterError",
    "CancelledError",
    "DeviceLostError",
    "Dimension",
    "Error",
    "Fit",
    "Generation",
    "Heap",
    "InputError",
    "MissedFusion",
    "Model",
    "ModelError",
    "OutOfMemoryError",
    "Plan",
    "PlanSlices",
    "PlanStep",
    "PlanTensor",
    "PlanWeight",
    "Rewrite",
    "Session",
    "SessionError",
    "SessionInfo",
    "Stage",
    "TensorInfo",
    "UnsupportedError",
    "adapters",
    "choose_adapter",
    "format_bytes",
    "load",
    "read_tensor",
]
