// Exponentials and logarithms in float64, which Vulkan lacks. They are within a few units of the last place.
#ifndef MATH_DOUBLE_GLSL
#define MATH_DOUBLE_GLSL

#include "common.glsl"

// The natural logarithm of 2 in two parts, the first short enough to multiply exactly.
#define LN2_HIGH 0.693147180369123816490lf
#define LN2_LOW 1.90821492927058770002e-10lf

bool is_nan(double x) { return (packUint2x32(unpackDouble2x32(x)) << 1) > 0xFFE0000000000000ul; }
bool is_finite(double x) { return (unpackDouble2x32(x).y & 0x7FF00000u) != 0x7FF00000u; }

double power_of_two(int exponent) { return packDouble2x32(uvec2(0, uint(exponent + 1023) << 20)); }

// exp(x) - 1 for |x| up to half of ln 2.
double exp_series(double x) {
    double sum = 1.0lf;
    [[unroll]] for (int term = 14; term > 1; term--) sum = 1.0lf + sum * x * (1.0lf / term);
    return sum * x;
}

double exponential(double x) {
    if (is_nan(x)) return x;
    x = clamp(x, -800.0lf, 800.0lf);
    double halvings = roundEven(x / LN2_HIGH);
    precise double rest = x - halvings * LN2_HIGH - halvings * LN2_LOW;
    // Scaled in two steps, so that it overflows and underflows as it should.
    int first = int(halvings) / 2;
    precise double value = (1.0lf + exp_series(rest)) * power_of_two(first) * power_of_two(int(halvings) - first);
    return value;
}

double exp_minus_one(double x) { return abs(x) < 0.34lf ? exp_series(x) : exponential(x) - 1.0lf; }

double hyperbolic_tangent(double x) {
    double grown = exp_minus_one(2.0lf * min(abs(x), 20.0lf));
    return is_nan(x) ? x : sign(x) * grown / (grown + 2.0lf);
}

// log((1 + s) / (1 - s)) for |s| up to 0.18.
double log_series(double s) {
    double sum = 0.0lf;
    [[unroll]] for (int term = 23; term > 0; term -= 2) sum = 1.0lf / term + sum * s * s;
    return 2.0lf * s * sum;
}

double logarithm(double x) {
    if (is_nan(x)) return x;
    if (x <= 0.0lf) return double(x == 0.0lf ? -INFINITY : NOT_A_NUMBER);
    if (!is_finite(x)) return x;
    int raised = x < 1e-300lf ? 100 : 0; // out of the subnormal range
    uvec2 bits = unpackDouble2x32(x * power_of_two(raised));
    int exponent = int(bits.y - 0x3FE6A09Eu) >> 20; // leaves a factor between the roots of 1/2 and 2
    double factor = packDouble2x32(uvec2(bits.x, bits.y - (uint(exponent) << 20)));
    double doublings = exponent - raised;
    return doublings * LN2_HIGH + (doublings * LN2_LOW + log_series((factor - 1.0lf) / (factor + 1.0lf)));
}

double log_one_plus(double x) { return abs(x) < 0.29lf ? log_series(x / (2.0lf + x)) : logarithm(1.0lf + x); }

#endif
