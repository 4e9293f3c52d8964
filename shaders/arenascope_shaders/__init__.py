"""Compute shaders: GLSL sources, and the SPIR-V built from them."""
