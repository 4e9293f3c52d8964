#version 460
// Pools boxes of an image into a grid of bins, one invocation for each bin and channel. Vectors are (x, y).
#include "fault.glsl"
#include "interpolation.glsl"
#include "launch.glsl"
#include "math.glsl"
#include "memory.glsl"

const uint POOL_ALIGNED_MEAN = 0;
const uint POOL_ALIGNED_MAX = 1;
const uint POOL_MAX = 2;

const uint MAX_SAMPLES = 20000;

layout(constant_id = 0) const uint POOL = 0;
layout(constant_id = 1) const uint TYPE = FLOAT32;
layout(constant_id = 2) const uint OWNER_TYPE = INT64;

PARAMS {
    Fault fault;
    uint64_t images;
    uint64_t boxes;
    uint64_t owners;
    uint64_t result;
    int64_t oversized; // the fault for a bin of more than MAX_SAMPLES
    uint invocations;
    uint batch;
    uint channels;
    uvec2 plane_strides; // of batch and channel
    uvec2 strides;
    ivec2 sizes;
    uvec2 bins;
    uvec2 box_strides; // between boxes, and between their four numbers
    uint owner_stride;
    float scale;
    uint half_pixel;
    int samples; // along each side of a bin; 0 for one to a pixel
};

uint plane;

float pixel(ivec2 place) { return load_float(images, plane + place.x * strides.x + place.y * strides.y, TYPE); }

vec2 bin_sides(vec2 extent) {
    return vec2(rounded_quotient(extent.x, float(bins.x)), rounded_quotient(extent.y, float(bins.y)));
}

bool affordable(vec2 counts) {
    bool finite = is_finite(counts.x) && is_finite(counts.y);
    if (finite && max(counts.x, 1.0) * max(counts.y, 1.0) <= float(MAX_SAMPLES)) return true;
    report_fault(fault, oversized);
    return false;
}

// The four weighted neighbours of a point.
vec4 neighbours(vec2 point) {
    if (!all(greaterThanEqual(point, vec2(-1))) || !all(lessThanEqual(point, vec2(sizes)))) return vec4(0);
    point = clamp(point, vec2(0), vec2(sizes - 1));
    ivec2 low = clamp(ivec2(point), ivec2(0), sizes - 1), high = min(low + 1, sizes - 1);
    vec2 far = point - vec2(low), near = 1.0 - far;
    vec4 values = vec4(pixel(low), pixel(ivec2(high.x, low.y)), pixel(ivec2(low.x, high.y)), pixel(high));
    return values * vec4(near.x * near.y, far.x * near.y, near.x * far.y, far.x * far.y);
}

float aligned(vec4 box, vec2 bin) {
    box -= half_pixel != 0 ? 0.5 : 0.0;
    vec2 extent = half_pixel != 0 ? box.zw - box.xy : max(box.zw - box.xy, 1.0);
    vec2 side = bin_sides(extent), counts = samples > 0 ? vec2(samples) : ceil(side);
    if (!affordable(counts)) return 0.0;
    float total = 0.0;
    for (int i = 0; i < int(counts.y); i++) {
        for (int j = 0; j < int(counts.x); j++) {
            vec4 parts = neighbours(box.xy + bin * side + (vec2(j, i) + 0.5) * side / counts);
            float highest = max(max(parts.x, parts.y), max(parts.z, parts.w));
            if (POOL == POOL_ALIGNED_MEAN) total += parts.x + parts.y + parts.z + parts.w;
            else total = i + j == 0 ? highest : max(total, highest);
        }
    }
    return POOL == POOL_ALIGNED_MEAN ? total / max(counts.x * counts.y, 1.0) : total;
}

float whole_pixels(vec4 box, vec2 bin) {
    box = sign(box) * floor(abs(box) + 0.5);
    vec2 side = bin_sides(max(box.zw - box.xy + 1.0, 1.0));
    precise vec4 edges = vec4(floor(bin * side), ceil((bin + 1.0) * side)) + box.xyxy;
    ivec4 span = clamp(ivec4(clamp(edges, vec4(0), vec4(sizes.xyxy))), ivec4(0), sizes.xyxy);
    if (any(greaterThanEqual(span.xy, span.zw)) || !affordable(vec2(span.zw - span.xy))) return 0.0;
    float highest = -INFINITY;
    for (int y = span.y; y < span.w; y++) {
        for (int x = span.x; x < span.z; x++) highest = max(highest, pixel(ivec2(x, y)));
    }
    return highest;
}

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint line = element / bins.x, sheet = line / bins.y, region = sheet / channels;
    uint at = region * owner_stride;
    int64_t owner = OWNER_TYPE == TYPE ? int64_t(load_float(owners, at, TYPE)) : load_int(owners, at, OWNER_TYPE);
    if (uint64_t(owner) >= uint64_t(batch)) {
        report_fault(fault, owner);
        return;
    }
    plane = uint(owner) * plane_strides.x + sheet % channels * plane_strides.y;
    vec4 box;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        box[i] = load_float(boxes, region * box_strides.x + i * box_strides.y, TYPE) * scale;
    }
    if (!is_finite(box.x + box.y + box.z + box.w)) report_fault(fault, oversized);
    vec2 bin = vec2(element % bins.x, line % bins.y);
    store_float(result, element, TYPE, POOL == POOL_MAX ? whole_pixels(box, bin) : aligned(box, bin));
}
