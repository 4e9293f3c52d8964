#version 460
// Surrounds a strided view with a constant, or with copies of its own elements.
#include "memory.glsl"
#include "launch.glsl"

const uint MODE_CONSTANT = 0;
const uint MODE_EDGE = 1;
const uint MODE_REFLECT = 2;
const uint MODE_WRAP = 3;

layout(constant_id = 0) const uint RANK = 1;
layout(constant_id = 1) const uint BITS = 32;
layout(constant_id = 2) const uint MODE = 0;

struct PaddedAxis {
    uint padded;
    int size;
    int before;
    uint stride;
};

PARAMS {
    uint64_t source;
    uint64_t result;
    uint64_t fill;
    uint start;
    uint invocations;
    PaddedAxis axes[MAX_AXES];
};

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint left = element, at = start;
    bool inside = true;
    [[unroll]] for (uint back = 1; back <= RANK; back++) {
        PaddedAxis axis = axes[RANK - back];
        int place = int(left % axis.padded) - axis.before;
        left /= axis.padded;
        if (MODE == MODE_CONSTANT) inside = inside && uint(place) < uint(axis.size);
        if (MODE == MODE_EDGE) place = clamp(place, 0, axis.size - 1);
        if (MODE == MODE_REFLECT) {
            uint period = max(2 * uint(axis.size - 1), 1), phase = uint(abs(place)) % period;
            place = int(min(phase, period - phase));
        }
        if (MODE == MODE_WRAP) place = place < 0 ? axis.size - 1 - ~place % axis.size : place % axis.size;
        at += uint(place) * axis.stride;
    }
    uvec2 value = unpackUint2x32(fill);
    if (inside) value = load_bits(source, at, BITS);
    store_bits(result, element, BITS, value);
}
