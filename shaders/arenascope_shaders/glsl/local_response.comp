#version 460
// Local response normalization: each element is damped by the squares of its neighbouring channels.
#include "memory.glsl"
#include "math.glsl"
#include "launch.glsl"

layout(constant_id = 0) const uint TYPE = FLOAT32;

PARAMS {
    uint64_t source;
    uint64_t result;
    uint invocations;
    uint channels;
    uint channel_stride;
    uint before;
    uint after;
    float weight;
    float bias;
    float exponent;
};

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint channel = element / channel_stride % channels;
    uint first = element - min(before, channel) * channel_stride;
    uint last = element + min(after, channels - 1 - channel) * channel_stride;
    float squares = 0.0;
    for (uint at = first; at <= last; at += channel_stride) {
        float neighbour = load_float(source, at, TYPE);
        squares += neighbour * neighbour;
    }
    store_float(result, element, TYPE, load_float(source, element, TYPE) * power(bias + weight * squares, -exponent));
}
