#version 460
// One stage of a mixed-radix Stockham transform of complex float32 rows. An invocation sums `radix` terms into
// one output; after the stage, transforms of length `span` are complete.
#include "launch.glsl"
#include "math.glsl"
#include "memory.glsl"

PARAMS {
    uint64_t source;
    uint64_t result;
    uint invocations;
    uint count;
    uint radix;
    uint span;
    float direction; // the sign of the exponent
    float scale;
};

// Whole quarter turns come off in integers, so that they are exact.
vec2 root_of_unity(uint phase) {
    uint quarters = (4 * phase + span / 2) / span;
    float rest = float(int(4 * phase - quarters * span)) / float(span) * (PI / 2.0);
    return vec2(turned_sine(rest, quarters + 1), direction * turned_sine(rest, quarters));
}

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint place = element % count, frequency = place % span, done = span / radix;
    uint at = element - place + place / span * done + frequency % done;
    vec2 total = vec2(0);
    for (uint term = 0, phase = 0; term < radix; term++, phase = (phase + frequency) % span) {
        vec2 value = uintBitsToFloat(load_bits(source, at + term * (count / radix), 64)), root = root_of_unity(phase);
        total += vec2(value.x * root.x - value.y * root.y, value.x * root.y + value.y * root.x);
    }
    store_bits(result, element, 64, floatBitsToUint(total * scale));
}
