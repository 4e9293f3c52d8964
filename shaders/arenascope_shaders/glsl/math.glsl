// Functions to float32 accuracy with IEEE's special cases. GLSL's own leave NaN handling open, and Vulkan
// asks only 11 bits of sin and cos and 12 of atan.
#ifndef MATH_GLSL
#define MATH_GLSL

#include "common.glsl"

#define PI 3.14159265358979

// By bits, since a compiler may assume that isnan() and isinf() are false.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) > 0x7F800000u; }
bool is_infinite(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) == 0x7F800000u; }
bool is_finite(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) < 0x7F800000u; }

float with_sign_of(float magnitude, float source) {
    return uintBitsToFloat((floatBitsToUint(magnitude) & 0x7FFFFFFFu) | (floatBitsToUint(source) & 0x80000000u));
}

float nan_max(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : max(a, b); }
float nan_min(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : min(a, b); }

float exponential(float x) { return is_nan(x) ? x : x > 88.73 ? INFINITY : x < -104.0 ? 0.0 : exp(x); }

float logarithm(float x) {
    return x == 0.0 ? -INFINITY : x < 0.0 ? NOT_A_NUMBER : is_finite(x) ? log(x) : x;
}

float square_root(float x) { return x < 0.0 ? NOT_A_NUMBER : is_finite(x) ? sqrt(x) : x; }

// Near zero these two use their series, where the plain forms cancel.
float exp_minus_one(float x) {
    float series = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x / 720.0)))));
    return abs(x) < 0.2 ? series : exponential(x) - 1.0;
}

float log_one_plus(float x) {
    float s = x / (2.0 + x), s2 = s * s;
    return abs(x) < 0.25 ? 2.0 * s * (1.0 + s2 * (1.0 / 3.0 + s2 * (0.2 + s2 / 7.0))) : logarithm(1.0 + x);
}

// Here and in `gelu`, mix() selects without a branch, so that the values of an epilogue are worked on together.
float sigmoid(float x) { return mix(mix(1.0 / (1.0 + exp(-clamp(x, -87.0, 87.0))), 0.0, x < -87.0), x, is_nan(x)); }

float softplus(float x) { return nan_max(x, 0.0) + log_one_plus(exponential(-abs(x))); }

float hyperbolic_tangent(float x) {
    float grown = exp_minus_one(2.0 * min(abs(x), 10.0));
    return is_nan(x) ? x : with_sign_of(abs(x) > 9.0 ? 1.0 : grown / (grown + 2.0), x);
}

// 1 - erf(x) for x >= 0, within 1.5e-7 (Abramowitz and Stegun, 7.1.26).
float erf_tail(float x) {
    float t = 1.0 / (1.0 + 0.3275911 * x);
    float series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    return t * series * exp(-x * x);
}

float error_function(float x) {
    float x2 = x * x;
    float series = 1.1283791671 * x * (1.0 + x2 * (-1.0 / 3.0 + x2 * (0.1 + x2 * (-1.0 / 42.0 + x2 / 216.0))));
    return is_nan(x) || abs(x) < 0.35 ? series : with_sign_of(1.0 - erf_tail(min(abs(x), 9.0)), x);
}

float gelu(float x) {
    float tail = mix(0.5 * erf_tail(abs(x) * 0.70710678119), 0.0, abs(x) > 12.0);
    return x * mix(1.0 - tail, tail, x < 0.0);
}

float gelu_tanh(float x) { return x * sigmoid(1.5957691216 * x * (1.0 + 0.044715 * x * x)); }

// The sine of an angle within pi / 4 of zero, plus so many quarter turns.
float turned_sine(float r, uint quarters) {
    float r2 = r * r;
    float sine = r + r * r2 * (-1.0 / 6.0 + r2 * (1.0 / 120.0 + r2 * (-1.0 / 5040.0 + r2 / 362880.0)));
    float cosine = 1.0 + r2 * (-0.5 + r2 * (1.0 / 24.0 + r2 * (-1.0 / 720.0 + r2 / 40320.0)));
    float value = (quarters & 1) == 0 ? sine : cosine;
    return (quarters & 2) == 0 ? value : -value;
}

// The fraction of |x| / 2 pi in 64 bits, high word first, for |x| from 2^-9 on. It is worked out in integers:
// a compiler may merge steps in floats, and fma() may round twice.
uvec2 fraction_of_turn(float x) {
    const uint inverse[7] = uint[](0, 0x28BE60DBu, 0x9391054Au, 0x7F09D5F4u, 0x7D4D3770u, 0x36D8A566u, 0x4F10E410u);
    uint bits = floatBitsToUint(x), mantissa = bits & 0x7FFFFFu | 0x800000u;
    uint skipped = (bits >> 23 & 255) - 118; // these leading bits of 1 / 2 pi give only whole turns
    uvec3 words = uvec3(0);
    [[unroll]] for (uint i = 0; i < 5; i++) {
        if (skipped / 32 == i) words = uvec3(inverse[i], inverse[i + 1], inverse[i + 2]);
    }
    uvec2 window = words.xy << skipped % 32 | words.yz >> 1 >> 31 - skipped % 32;
    uint carried, low;
    umulExtended(mantissa, window.y, carried, low);
    return uvec2(mantissa * window.x + carried, low);
}

// Or the cosine, of any float.
float sine(float x, bool cosine) {
    uvec2 turn = fraction_of_turn(x);
    uint quarters = (turn.x + 0x20000000u) >> 30;
    float rest = (float(int(turn.x - (quarters << 30))) + float(turn.y) / 4294967296.0) * (PI / 2147483648.0);
    bool small = abs(x) < PI / 4.0;
    float value = turned_sine(small ? abs(x) : rest, (small ? 0 : quarters) + uint(cosine));
    uint flip = cosine ? 0 : floatBitsToUint(x) & 0x80000000u;
    return is_finite(x) ? uintBitsToFloat(floatBitsToUint(value) ^ flip) : NOT_A_NUMBER;
}

float arc_tangent(float x) {
    float a = min(abs(x), 1e30);
    float t = a > 1.0 ? 1.0 / a : a;
    float h = t / (1.0 + sqrt(1.0 + t * t)); // the half angle's tangent, small enough for the series
    float h2 = h * h;
    float rest = 1.0 / 9.0 + h2 * (-1.0 / 11.0 + h2 * (1.0 / 13.0 - h2 / 15.0));
    float angle = 2.0 * h * (1.0 + h2 * (-1.0 / 3.0 + h2 * (0.2 + h2 * (-1.0 / 7.0 + h2 * rest))));
    return is_nan(x) ? x : with_sign_of(a > 1.0 ? PI / 2.0 - angle : angle, x);
}

// GLSL's pow is undefined for a base of zero or below.
float power(float base, float exponent) {
    if (exponent == 0.0 || base == 1.0) return 1.0;
    if (is_nan(base) || is_nan(exponent)) return NOT_A_NUMBER;
    bool whole = floor(exponent) == exponent;
    if (base < 0.0 && !whole && is_finite(base)) return NOT_A_NUMBER;
    float size = abs(base);
    float value = size == 1.0 ? 1.0 : exponential(exponent * logarithm(size));
    if (whole && abs(exponent) < 32.0) {
        // Products keep small whole powers exact.
        value = 1.0;
        [[unroll]] for (int bit = 0; bit < 5; bit++) {
            if (((int(abs(exponent)) >> bit) & 1) != 0) value *= size;
            size *= size;
        }
        if (exponent < 0.0) value = 1.0 / value;
    }
    return whole && is_finite(exponent) && fract(exponent * 0.5) != 0.0 ? with_sign_of(value, base) : value;
}

#endif
