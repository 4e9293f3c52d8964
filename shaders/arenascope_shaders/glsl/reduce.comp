#version 460
#include "reduce.glsl"
