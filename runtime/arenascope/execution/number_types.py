"""Refuses a model whose type of numbers the adapter cannot compute in, before anything is uploaded."""

from contextlib import suppress

import arenascope_shaders
from arenascope.cancellation import checked
from arenascope.errors import InputError, ModelError
from arenascope.execution.packing import step_name
from arenascope.ir.segment import Literal, LoopEnd
from arenascope.loader.precision import has_float64
from arenascope.sizing.sizer import Sizer
from arenascope.vk.physical import PhysicalDevice
from arenascope.vk.spirv import needed_features


def require_number_types(sizer: Sizer, physical: PhysicalDevice) -> None:
    """By the kernels of a run at the default sizes, as float64 that only the host meets does no harm.

    A kernel that only other sizes take is refused when its pipeline is built.
    """
    if physical.has("shaderFloat64"):
        return
    graph = sizer.planner.prepared(sizer.target).graph
    if not has_float64(graph, {name: each for part in graph.walk() for name, each in part.constants.items()}):
        return
    with suppress(InputError, ModelError):  # a run says what is wrong with its own sizes
        for segment in sizer.try_schedule(sizer.resolver.case(None)).segments:
            for step in checked(segment.steps):
                if not isinstance(step, Literal | LoopEnd):
                    for name in {dispatch.shader for dispatch in step.dispatches(physical.capabilities)}:
                        physical.require(
                            needed_features(arenascope_shaders.load(name).spirv), step_name(step)
                        )
