// What the shaders that resample images share.
#ifndef INTERPOLATION_GLSL
#define INTERPOLATION_GLSL

#include "division.glsl"

const uint MODE_NEAREST = 0;
const uint MODE_LINEAR = 1;
const uint MODE_CUBIC = 2;

// Which pixel is taken can hang on the last bit, so this rounds as IEEE division does.
float rounded_quotient(float dividend, float divisor) {
    precise float quotient = dividend / divisor;
    if (REFINE_DIVISION) quotient += left_over(dividend, divisor, quotient) / divisor;
    return quotient;
}

// The weight of a sample at some distance from the point. `a` shapes Keys' cubic kernel.
float tap_weight(uint mode, float distance, float a) {
    float x = abs(distance);
    if (mode == MODE_LINEAR) return max(1.0 - x, 0.0);
    if (x <= 1.0) return ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
    return x < 2.0 ? a * (((x - 5.0) * x + 8.0) * x - 4.0) : 0.0;
}

#endif
