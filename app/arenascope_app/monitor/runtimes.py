"""The one place where a runtime's name becomes its implementation."""

from collections.abc import Callable

from arenascope_app.monitor.onnx_runtime import OnnxRuntime
from arenascope_app.monitor.runtime import Runtime
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.monitor.vulkan_runtime import VulkanRuntime

RUNTIMES: dict[str, Callable[[Target], Runtime]] = {OUR_RUNTIME: VulkanRuntime, ONNX_RUNTIME: OnnxRuntime}


def runtime_for(target: Target) -> Runtime:
    """With no session open yet, so it costs nothing."""
    return RUNTIMES[target.runtime](target)
