// Several strided axes that one flat index counts through, for up to four views at once (kernels/walk.py).
#ifndef WALK_GLSL
#define WALK_GLSL

#include "common.glsl"

#define MAX_AXES 4

struct Divisor {
    uint value;
    uint multiplier;
    uint shift;
};

// For a dividend below 2^31. GPUs have no integer division in hardware, and this takes three instructions.
uint quotient(uint dividend, Divisor divisor) {
    uint high, low;
    umulExtended(dividend, divisor.multiplier, high, low);
    return (high + dividend) >> divisor.shift;
}

// For any dividend, and two instructions more.
uint wide_quotient(uint dividend, Divisor divisor) {
    uint high, low;
    umulExtended(dividend, divisor.multiplier, high, low);
    return uint((uint64_t(high) + dividend) >> divisor.shift);
}

// Takes the remainder off `index` and returns it, leaving the quotient.
uint peel(inout uint index, Divisor divisor) {
    uint whole = index;
    index = quotient(whole, divisor);
    return whole - index * divisor.value;
}

// Innermost first. A negative stride wraps around.
struct Axis {
    Divisor size;
    uvec4 strides;
};

// The body of a function of `uint index` that gives each view's offset there. A macro, since a function would
// copy the array out of the uniform block.
#define WALK(axes, rank) \
    uvec4 place = uvec4(0); \
    [[unroll]] for (uint axis = 0; axis < rank; axis++) { \
        place += (axis + 1 < rank ? peel(index, axes[axis].size) : index) * axes[axis].strides; \
    } \
    return place;

#endif
