#version 460
// Reads images of up to three axes at points that are data, one invocation for each output.
#include "interpolation.glsl"
#include "launch.glsl"
#include "math.glsl"
#include "memory.glsl"

const uint PADDING_ZEROS = 0;
const uint PADDING_BORDER = 1;
const uint PADDING_REFLECTION = 2;

layout(constant_id = 0) const uint RANK = 1;
layout(constant_id = 1) const uint SPATIAL = 2;
layout(constant_id = 2) const uint TYPE = FLOAT32;
layout(constant_id = 3) const uint POINT_TYPE = FLOAT32;
layout(constant_id = 4) const uint MODE = 1;

// The walk's views are the image and the points. The vectors run from the last spatial axis to the first.
PARAMS {
    uint64_t image;
    uint64_t points;
    uint64_t result;
    uint invocations;
    uint padding;
    uint normalized; // whether -1 and 1 are the image's edges
    float margin;    // from the centre of the outermost pixel to the edge
    uint coordinate_stride;
    ivec3 sizes;
    uvec3 strides;
    Axis axes[MAX_AXES];
};

DEFINE_WALK(walk, axes, RANK)

float reflected(float x, int size) {
    float span = float(size - 1) + 2.0 * margin;
    if (span == 0.0) return 0.0;
    float travelled = abs(x + margin), turns = floor(travelled / span), rest = travelled - turns * span;
    return (fract(turns * 0.5) == 0.0 ? rest : span - rest) - margin;
}

float coordinate(uint axis, float given) {
    int size = sizes[axis];
    precise float x = given;
    if (normalized != 0) x = margin == 0.0 ? (x + 1.0) * 0.5 * float(size - 1) : ((x + 1.0) * float(size) - 1.0) * 0.5;
    x = is_nan(x) ? -1e9 : clamp(x, -1e9, 1e9); // so that it converts to an int
    return MODE == MODE_NEAREST ? roundEven(x) : x;
}

// Padding applies to each tap and not to the point, as in PyTorch and ONNX Runtime.
void add_tap(uint axis, float x, int tap, inout float weight, inout uint at) {
    if (axis >= SPATIAL) return;
    int place = int(floor(x)) + tap;
    if (MODE != MODE_NEAREST) weight *= tap_weight(MODE, float(tap) - fract(x), -0.75);
    if (padding == PADDING_ZEROS && uint(place) >= uint(sizes[axis])) weight = 0.0;
    if (padding == PADDING_REFLECTION) place = int(roundEven(reflected(float(place), sizes[axis])));
    at += uint(clamp(place, 0, sizes[axis] - 1)) * strides[axis];
}

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uvec3 starts = walk(element);
    vec3 x = vec3(0);
    [[unroll]] for (uint axis = 0; axis < SPATIAL; axis++) {
        x[axis] = coordinate(axis, load_float(points, starts.y + axis * coordinate_stride, POINT_TYPE));
    }
    int first = MODE == MODE_CUBIC ? -1 : 0, last = MODE == MODE_CUBIC ? 2 : MODE == MODE_LINEAR ? 1 : 0;
    float total = 0.0;
    for (int i = SPATIAL > 2 ? first : last; i <= last; i++) {
        for (int j = SPATIAL > 1 ? first : last; j <= last; j++) {
            for (int k = first; k <= last; k++) {
                float weight = 1.0;
                uint at = starts.x;
                add_tap(2, x.z, i, weight, at);
                add_tap(1, x.y, j, weight, at);
                add_tap(0, x.x, k, weight, at);
                if (weight != 0.0) total += weight * load_float(image, at, TYPE);
            }
        }
    }
    store_float(result, element, TYPE, total);
}
