#version 460
// Elementwise programs in float64.
#include "math_double.glsl"
#include "memory.glsl"
#include "operations.glsl"

#define Number double
#define Number4 dvec4

// lavapipe 22's roundEven misses ties in float64, and leaves what is above 2^24 as it is.
double round_to_even(double x) {
    double below = floor(x);
    precise double rest = x - below;
    bool odd = floor(below * 0.5lf) != below * 0.5lf;
    return rest > 0.5lf || (rest == 0.5lf && odd) ? below + 1.0lf : below;
}

double load_number(uint64_t base, uint index, uint type) {
    if (type == FLOAT64) return packDouble2x32(load_bits(base, index, 64));
    if (type == FLOAT32 || IS_HALF(type)) return double(load_float(base, index, type));
    int64_t whole = load_int(base, index, type);
    return type == UINT64 ? double(uint64_t(whole)) : double(whole);
}

void store_number(uint64_t base, uint index, uint type, double value) {
    if (type == FLOAT64) store_bits(base, index, 64, unpackDouble2x32(value));
    else if (type == FLOAT32 || IS_HALF(type)) store_float(base, index, type, float(value));
    else store_int(base, index, type, type == UINT64 ? int64_t(uint64_t(value)) : int64_t(value));
}

bool less(double a, double b) { return a < b; }

double operate(uint operation, double a, double b, double c) {
    switch (operation) {
        SHARED_OPERATIONS
        case OP_DIV: { precise double quotient = a / b; return quotient; }
        case OP_MIN: return is_nan(b) || b < a ? b : a;
        case OP_MAX: return is_nan(b) || b > a ? b : a;
        case OP_ABS: return abs(a);
        case OP_CLIP: return is_nan(a) ? a : min(max(a, b), c);
        case OP_FLOOR: return floor(a);
        case OP_CEIL: return ceil(a);
        case OP_ROUND: return round_to_even(a);
        case OP_SQRT: return sqrt(a);
        case OP_EXP: return exponential(a);
        case OP_EXPM1: return exp_minus_one(a);
        case OP_LOG: return logarithm(a);
        case OP_LOG1P: return log_one_plus(a);
        case OP_TANH: return hyperbolic_tangent(a);
        case OP_IS_NAN: return double(is_nan(a));
    }
    return a;
}

#include "elementwise.glsl"
