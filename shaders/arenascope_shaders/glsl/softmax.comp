#version 460
// Softmax of rows. The statistics are the largest element and the sum of exponentials relative to it.
#include "rows.glsl"

layout(constant_id = 10) const bool LOGARITHM = false;

// Finite, so that a piece of only -inf adds nothing to its row instead of making it NaN.
float first_identity() { return -3.4028234664e38; }
float fold_first(float a, float b) { return max(a, b); }
float weigh_first(float largest, float count) { return largest; }
float finish_first(float largest, float count) { return largest; }

float second_term(float x, float largest) { return exponential(x - largest); }
float move_second(vec2 piece, float count, float largest) { return piece.y * exponential(piece.x - largest); }

float finish_second(float sum, float count) {
    return sum == 0.0 ? NOT_A_NUMBER : LOGARITHM ? logarithm(sum) : 1.0 / sum;
}

vec4 rewritten(vec4 x, uint unit, float largest, float finished) {
    precise vec4 shifted = x - largest;
    if (LOGARITHM) return shifted - finished;
    [[unroll]] for (uint i = 0; i < WIDTH; i++) x[i] = exponential(shifted[i]) * finished;
    return x;
}
