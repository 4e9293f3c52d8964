"""Compute shaders: GLSL sources in `glsl/`, and the SPIR-V built from them in `spirv/`."""

from arenascope_shaders.shader import Shader, load

__all__ = ["Shader", "load"]
