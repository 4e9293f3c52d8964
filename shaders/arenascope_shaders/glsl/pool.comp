#version 460
// Pooling over three spatial axes, one invocation for each output.
#include "math.glsl"
#include "memory.glsl"
#include "launch.glsl"

const uint POOL_MAX = 0;
const uint POOL_SUM = 1;
const uint POOL_MEAN = 2;
const uint POOL_PADDED_MEAN = 3;

layout(constant_id = 0) const uint POOL = 0;
layout(constant_id = 1) const uint TYPE = FLOAT32;
layout(constant_id = 2) const bool WITH_POSITIONS = false;
layout(constant_id = 3) const bool DILATED = false;

PARAMS {
    uint64_t source;
    uint64_t result;
    uint64_t positions;
    uint invocations;
    uint channels;
    uvec2 plane_strides; // of batch and channel
    uvec3 source_strides;
    uvec3 position_strides;
    ivec3 inputs;
    uvec3 outputs;
    ivec3 kernel;
    ivec3 strides;
    ivec3 dilations;
    ivec3 before;
    ivec3 after;
    float lowest; // the maximum of a window that holds only padding
};

// How many taps lie less than `distance` past the first.
ivec3 taps_within(ivec3 distance) {
    return min(DILATED ? (max(distance, 0) + dilations - 1) / dilations : max(distance, 0), kernel);
}

uint offset_of(ivec3 place, uvec3 steps) { return place.x * steps.x + place.y * steps.y + place.z * steps.z; }

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint line = element / outputs.z, sheet = line / outputs.y, plane = sheet / outputs.x;
    ivec3 origin = ivec3(sheet % outputs.x, line % outputs.y, element % outputs.z) * strides - before;
    uint start = plane / channels * plane_strides.x + plane % channels * plane_strides.y;
    ivec3 first = taps_within(-origin), last = taps_within(inputs - origin);

    float total = POOL == POOL_MAX ? lowest : 0.0;
    ivec3 best = ivec3(-1);
    for (int i = first.x; i < last.x; i++) {
        for (int j = first.y; j < last.y; j++) {
            for (int k = first.z; k < last.z; k++) {
                ivec3 place = origin + ivec3(i, j, k) * dilations;
                float value = load_float(source, start + offset_of(place, source_strides), TYPE);
                if (POOL != POOL_MAX) {
                    total += value;
                } else if (best.z < 0 || value > total || is_nan(value)) {
                    total = value;
                    best = place;
                }
            }
        }
    }

    if (POOL == POOL_MEAN || POOL == POOL_PADDED_MEAN) {
        ivec3 counted = POOL == POOL_MEAN ? last - first : taps_within(inputs + after - origin);
        total /= float(max(counted.x * counted.y * counted.z, 1));
    }
    store_float(result, element, TYPE, total);
    if (WITH_POSITIONS) {
        uint position = plane * uint(inputs.x * inputs.y * inputs.z) + offset_of(best, position_strides);
        store_int(positions, element, INT64, best.z < 0 ? int64_t(-1) : int64_t(position));
    }
}
