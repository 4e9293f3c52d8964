#version 460
// Resamples up to three axes at once, one invocation for each output.
#include "interpolation.glsl"
#include "memory.glsl"
#include "launch.glsl"

const uint ROUND_FLOOR = 0;
const uint ROUND_CEIL = 1;
const uint ROUND_ROUND_PREFER_FLOOR = 2;
const uint ROUND_ROUND_PREFER_CEIL = 3;

layout(constant_id = 0) const uint RANK = 1;
layout(constant_id = 1) const uint RESIZED = 1;
layout(constant_id = 2) const uint TYPE = FLOAT32;
layout(constant_id = 3) const uint RESULT_TYPE = FLOAT32;
layout(constant_id = 4) const uint MODE = 0;
layout(constant_id = 5) const bool ANTIALIAS = false; // then only one axis is resized

struct ResizedAxis {
    uint inner; // outputs in the axes after this one
    uint outputs;
    int inputs;
    uint stride;
    float shift;
    float numerator;
    float denominator;
    float offset;
};

PARAMS {
    uint64_t source;
    uint64_t result;
    uint64_t fill;
    uint invocations;
    uint rounding;
    uint extrapolate;
    uint exclude_outside;
    float cubic_a;
    float sharpness; // below 1 the filter is widened
    int reach;       // taps on each side
    vec2 limits;     // of an integer result
    ResizedAxis resized[3];
    Axis axes[MAX_AXES]; // a resized one has stride 0 here
};

DEFINE_WALK(walk, axes, RANK)

float coordinate(ResizedAxis axis, uint element) {
    precise float scaled = (float(element / axis.inner % axis.outputs) + axis.shift) * axis.numerator;
    precise float moved = rounded_quotient(scaled, axis.denominator) + axis.offset;
    return moved;
}

// This close to halfway is a tie that rounding has blurred, as in ONNX Runtime.
#define TIE 1e-6

int nearest(float x) {
    float below = floor(x), rest = x - below;
    bool up = rounding == ROUND_CEIL ? rest > 0.0
            : rounding == ROUND_ROUND_PREFER_FLOOR ? rest > 0.5 + TIE
            : rounding == ROUND_ROUND_PREFER_CEIL && rest >= 0.5 - TIE;
    return int(below) + int(up);
}

uint offset_of(uint axis, int place) { return uint(clamp(place, 0, resized[axis].inputs - 1)) * resized[axis].stride; }

void add_tap(uint axis, float x, int tap, inout float weight, inout uint at) {
    if (axis >= RESIZED) return;
    int place = int(floor(x)) + tap;
    weight *= tap_weight(MODE, (float(tap) - fract(x)) * sharpness, cubic_a);
    if (exclude_outside != 0 && uint(place) >= uint(resized[axis].inputs)) weight = 0.0;
    at += offset_of(axis, place);
}

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint start = walk(element).x;
    vec3 x = vec3(0);
    bool outside = false;
    [[unroll]] for (uint axis = 0; axis < RESIZED; axis++) {
        x[axis] = coordinate(resized[axis], element);
        outside = outside || x[axis] < 0.0 || x[axis] > float(resized[axis].inputs - 1);
    }
    if (extrapolate != 0 && outside) {
        store_bits(result, element, type_bits(RESULT_TYPE), unpackUint2x32(fill));
        return;
    }
    if (MODE == MODE_NEAREST) {
        [[unroll]] for (uint axis = 0; axis < RESIZED; axis++) start += offset_of(axis, nearest(x[axis]));
        store_bits(result, element, type_bits(TYPE), load_bits(source, start, type_bits(TYPE)));
        return;
    }

    int side = ANTIALIAS ? reach : MODE == MODE_CUBIC ? 2 : 1;
    float total = 0.0, weights = 0.0;
    for (int i = RESIZED > 2 ? 1 - side : side; i <= side; i++) {
        for (int j = RESIZED > 1 ? 1 - side : side; j <= side; j++) {
            for (int k = 1 - side; k <= side; k++) {
                float weight = 1.0;
                uint at = start;
                add_tap(2, x.z, i, weight, at);
                add_tap(1, x.y, j, weight, at);
                add_tap(0, x.x, k, weight, at);
                total += weight * load_float(source, at, TYPE);
                weights += weight;
            }
        }
    }
    total /= weights;
    if (RESULT_TYPE != FLOAT32 && !IS_HALF(RESULT_TYPE)) total = clamp(roundEven(total), limits.x, limits.y);
    store_float(result, element, RESULT_TYPE, total);
}
