// The weight of a sample at some distance from the point that is interpolated.
#ifndef INTERPOLATION_GLSL
#define INTERPOLATION_GLSL

const uint MODE_NEAREST = 0;
const uint MODE_LINEAR = 1;
const uint MODE_CUBIC = 2;

// `a` shapes Keys' cubic kernel.
float tap_weight(uint mode, float distance, float a) {
    float x = abs(distance);
    if (mode == MODE_LINEAR) return max(1.0 - x, 0.0);
    if (x <= 1.0) return ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
    return x < 2.0 ? a * (((x - 5.0) * x + 8.0) * x - 4.0) : 0.0;
}

#endif
