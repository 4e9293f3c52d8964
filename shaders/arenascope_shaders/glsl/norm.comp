#version 460
// Layer and RMS norm of rows. The statistics are the mean and the sum of squares about it, which unlike
// the mean of squares keeps its digits when the mean is large.
#include "rows.glsl"

layout(constant_id = 10) const bool CENTERED = true;
layout(constant_id = 11) const uint SCALE = 0;
layout(constant_id = 12) const uint BIAS = 0;

float first_identity() { return 0.0; }
float fold_first(float a, float b) { return a + b; }
float weigh_first(float mean, float count) { return mean * count; }
float finish_first(float sum, float count) { return CENTERED ? sum / count : 0.0; }

float second_term(float x, float mean) { return (x - mean) * (x - mean); }
float move_second(vec2 piece, float count, float mean) { return piece.y + count * second_term(piece.x, mean); }

float finish_second(float squares, float count) { return 1.0 / square_root(squares / count + epsilon); }

vec4 rewritten(vec4 x, uint unit, float mean, float inverse_deviation) {
    precise vec4 centered = x - mean;
    x = centered * inverse_deviation;
    if (SCALE != 0) x *= load_unit(scale, SCALE, unit);
    if (BIAS != 0) x += load_unit(bias, BIAS, unit);
    return x;
}
