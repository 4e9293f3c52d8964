#version 460
// Apart, because not every adapter has float64.
#define WITH_FLOAT64
#include "reduce.glsl"
