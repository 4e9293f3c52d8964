// The running value of a reduction, scan or scatter (kernels/combine.py). It is held as the bits of an
// ACCUMULATOR: FLOAT32, INT64, UINT64, or FLOAT64 where the shader defines WITH_FLOAT64.
#ifndef COMBINE_GLSL
#define COMBINE_GLSL

#include "math.glsl"
#include "memory.glsl"

const uint COMBINE_SUM = 0;
const uint COMBINE_PROD = 1;
const uint COMBINE_MAX = 2;
const uint COMBINE_MIN = 3;
const uint COMBINE_LOG_SUM_EXP = 4;

layout(constant_id = 100) const uint COMBINE = 0;
layout(constant_id = 101) const uint ACCUMULATOR = FLOAT32;

#define Value uvec2

Value of_float(float x) { return Value(floatBitsToUint(x), 0); }
float as_float(Value v) { return uintBitsToFloat(v.x); }
Value of_int(int64_t x) { return unpackUint2x32(uint64_t(x)); }
int64_t as_int(Value v) { return int64_t(packUint2x32(v)); }

#ifdef WITH_FLOAT64
#define ARITHMETIC(a, operator, b) unpackDouble2x32(packDouble2x32(a) operator packDouble2x32(b))
#else
#define ARITHMETIC(a, operator, b) \
    (ACCUMULATOR == FLOAT32 ? of_float(as_float(a) operator as_float(b)) : of_int(as_int(a) operator as_int(b)))
#endif

Value load_value(uint64_t base, uint index, uint type) {
    if (ACCUMULATOR == FLOAT32) return of_float(load_float(base, index, type));
    return of_int(load_int(base, index, type));
}

void store_value(uint64_t base, uint index, uint type, Value value) {
    if (ACCUMULATOR == FLOAT32) store_float(base, index, type, as_float(value));
    else store_int(base, index, type, as_int(value));
}

bool is_nan_value(Value v) {
    if (ACCUMULATOR == FLOAT64) return (packUint2x32(v) << 1) > 0xFFE0000000000000ul;
    return ACCUMULATOR == FLOAT32 && is_nan(as_float(v));
}

bool is_less(Value a, Value b) {
#ifdef WITH_FLOAT64
    return packDouble2x32(a) < packDouble2x32(b);
#else
    if (ACCUMULATOR == FLOAT32) return as_float(a) < as_float(b);
    return ACCUMULATOR == UINT64 ? packUint2x32(a) < packUint2x32(b) : as_int(a) < as_int(b);
#endif
}

// Whether `a` is strictly nearer to the maximum or minimum sought. As in numpy, NaN beats every number.
bool beats(Value a, Value b) {
    if (is_nan_value(b)) return false;
    return is_nan_value(a) || (COMBINE == COMBINE_MAX ? is_less(b, a) : is_less(a, b));
}

float log_add_exp(float a, float b) {
    float high = nan_max(a, b);
    return is_finite(high) ? high + log_one_plus(exponential(min(a, b) - high)) : high;
}

Value combine(Value a, Value b) {
    if (COMBINE == COMBINE_SUM) return ARITHMETIC(a, +, b);
    if (COMBINE == COMBINE_PROD) return ARITHMETIC(a, *, b);
    if (COMBINE == COMBINE_LOG_SUM_EXP) return of_float(log_add_exp(as_float(a), as_float(b)));
    return beats(b, a) ? b : a;
}

#endif
