#version 460
// Elementwise programs in float32. Bools are 0 and 1.
#include "division.glsl"
#include "memory.glsl"
#include "math.glsl"
#include "operations.glsl"

#define Number float
#define Number4 vec4
#define load_number load_float
#define store_number store_float
#define load_number4 load_float4
#define store_number4 store_float4

// Whether the program takes a remainder. Mesa unrolls no loop that holds another, so with that one left in, it
// would interpret every program and keep its registers in memory.
layout(constant_id = 7) const bool LOOPS = false;

bool less(float a, float b) { return a < b; }

float divide(float a, float b) {
    precise float quotient = a / b;
    precise float refined = quotient + left_over(a, b, quotient) / b;
    return REFINE_DIVISION && is_finite(refined) && quotient != 0.0 ? refined : quotient;
}

// Exact: takes off the divisor's multiples by powers of two, largest first.
float truncated_remainder(float a, float b) {
    if (!is_finite(a) || is_nan(b) || b == 0.0) return NOT_A_NUMBER;
    precise float rest = abs(a);
    int shift = int(floatBitsToUint(abs(a)) >> 23) - int(floatBitsToUint(abs(b)) >> 23);
    for (; LOOPS && shift >= 0; shift--) {
        float multiple = uintBitsToFloat(floatBitsToUint(abs(b)) + (uint(shift) << 23));
        if (rest >= multiple) rest -= multiple;
    }
    return with_sign_of(rest, a);
}

float clip(float x, float low, float high) { return is_nan(x) ? x : min(max(x, low), high); }

float operate(uint operation, float a, float b, float c) {
    if (operation == OP_RELU && is_nan(a)) return a; // NVIDIA makes max() of the comparison, which drops NaN
    switch (operation) {
        SHARED_OPERATIONS
        case OP_DIV: return divide(a, b);
        case OP_FMOD:
        case OP_MOD: {
            float rest = truncated_remainder(a, b);
            if (operation == OP_FMOD) return rest;
            return rest == 0.0 ? with_sign_of(0.0, b) : (rest < 0.0) != (b < 0.0) ? rest + b : rest;
        }
        case OP_POW: return power(a, b);
        case OP_MIN: return nan_min(a, b);
        case OP_MAX: return nan_max(a, b);
        case OP_ABS: return abs(a);
        case OP_CLIP: return clip(a, b, c);
        case OP_FLOOR: return floor(a);
        case OP_CEIL: return ceil(a);
        case OP_ROUND: return roundEven(a);
        case OP_SQRT: return square_root(a);
        case OP_IS_NAN: return float(is_nan(a));
        case OP_ROUND_TO_HALF: return round_to_half(a);
        case OP_ROUND_TO_BFLOAT: return round_to_bfloat(a);
        case OP_EXP: return exponential(a);
        case OP_EXPM1: return exp_minus_one(a);
        case OP_LOG: return logarithm(a);
        case OP_LOG1P: return log_one_plus(a);
        case OP_SIN:
        case OP_COS: return sine(a, operation == OP_COS);
        case OP_ATAN: return arc_tangent(a);
        case OP_TANH: return hyperbolic_tangent(a);
        case OP_ERF: return error_function(a);
        case OP_SIGMOID: return sigmoid(a);
        case OP_SOFTPLUS: return softplus(a);
        case OP_GELU: return gelu(a);
        case OP_GELU_TANH: return gelu_tanh(a);
        case OP_SWISH: return a * sigmoid(a * b);
        case OP_LEAKY_RELU: return a < 0.0 ? a * b : a;
        case OP_HARD_SIGMOID: return clip(a * b + c, 0.0, 1.0);
        case OP_HARD_SWISH: return a * clip(a * b + c, 0.0, 1.0);
    }
    return a;
}

#include "elementwise.glsl"
