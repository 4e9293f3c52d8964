#version 460
// Elementwise programs in 64-bit integers. A narrower result wraps around when it is stored.
#include "memory.glsl"
#include "operations.glsl"

#define Number int64_t
#define Number4 i64vec4
#define load_number load_int
#define store_number store_int

layout(constant_id = 6) const bool UNSIGNED = false;
layout(constant_id = 7) const bool LOOPS = false; // whether it takes a power: see elementwise_float.comp

bool less(int64_t a, int64_t b) { return UNSIGNED ? uint64_t(a) < uint64_t(b) : a < b; }

int64_t magnitude(int64_t a) { return less(a, 0) ? -a : a; }

// Towards zero, and 0 for a divisor of 0. Dividing magnitudes avoids the trap on the lowest number over -1.
int64_t divide(int64_t a, int64_t b) {
    int64_t quotient = int64_t(uint64_t(magnitude(a)) / uint64_t(b == 0 ? 1 : magnitude(b)));
    return b == 0 ? 0 : less(a, 0) != less(b, 0) ? -quotient : quotient;
}

int64_t power(int64_t base, int64_t exponent) {
    if (less(exponent, 0) && magnitude(base) != 1) return 0;
    int64_t value = 1;
    for (uint64_t left = uint64_t(magnitude(exponent)); LOOPS && left != 0; left >>= 1) {
        if ((left & 1) != 0) value *= base;
        base *= base;
    }
    return value;
}

// 24 well-mixed bits of a counter and a seed (the SplitMix64 finalizer).
int64_t hash(int64_t counter, int64_t seed) {
    uint64_t z = uint64_t(counter + 1) * 0x9E3779B97F4A7C15ul + uint64_t(seed);
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ul;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBul;
    return int64_t(z >> 40);
}

int64_t operate(uint operation, int64_t a, int64_t b, int64_t c) {
    switch (operation) {
        SHARED_OPERATIONS
        case OP_DIV:
        case OP_FMOD:
        case OP_MOD: {
            int64_t quotient = divide(a, b);
            int64_t rest = b == 0 ? 0 : a - quotient * b;
            if (operation == OP_DIV) return quotient;
            return operation == OP_MOD && rest != 0 && less(rest, 0) != less(b, 0) ? rest + b : rest;
        }
        case OP_POW: return power(a, b);
        case OP_MIN: return less(b, a) ? b : a;
        case OP_MAX: return less(a, b) ? b : a;
        case OP_ABS: return magnitude(a);
        case OP_CLIP: {
            int64_t raised = less(a, b) ? b : a;
            return less(c, raised) ? c : raised;
        }
        case OP_BIT_AND: return a & b;
        case OP_BIT_OR: return a | b;
        case OP_BIT_XOR: return a ^ b;
        case OP_BIT_NOT: return ~a;
        case OP_SHIFT_LEFT: return uint64_t(b) < 64 ? a << uint(b) : 0;
        case OP_SHIFT_RIGHT:
            if (UNSIGNED) return uint64_t(b) < 64 ? int64_t(uint64_t(a) >> uint(b)) : 0;
            return a >> (uint64_t(b) < 64 ? uint(b) : 63);
        case OP_HASH: return hash(a, b);
    }
    return a;
}

#include "elementwise.glsl"
