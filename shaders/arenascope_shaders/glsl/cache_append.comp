#version 460
// Builds a key or value cache in which each batch entry has its own length: the entry's past, then its new
// rows, then zeros. Where the past already lies in the result, only the new rows are written.
#include "memory.glsl"
#include "fault.glsl"
#include "launch.glsl"

layout(constant_id = 0) const uint BITS = 32;
layout(constant_id = 1) const bool IN_PLACE = false;

struct View {
    uint64_t address;
    uvec4 strides; // batch, head, position, feature
};

PARAMS {
    View past;
    View fresh;
    View result;
    uint64_t lengths; // int32 [batch], with the new rows counted
    Fault fault;
    uvec4 sizes; // of what is written
    uint invocations;
    uint rows;
    uint past_rows;
    uint fresh_rows;
};

uint index_of(View view, uvec4 position) {
    uvec4 parts = position * view.strides;
    return parts.x + parts.y + parts.z + parts.w;
}

uvec2 load(View view, uvec4 position) { return load_bits(view.address, index_of(view, position), BITS); }

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint row = element / sizes.w;
    uvec4 position = uvec4(row / sizes.z / sizes.y, row / sizes.z % sizes.y, row % sizes.z, element % sizes.w);

    int length = load_int32(lengths, position.x, INT32);
    uint start = uint(length) - fresh_rows;
    uvec2 value = uvec2(0);
    bool is_sound = uint(length) <= rows && start <= past_rows;
    if (IN_PLACE && is_sound) position.z += start;
    if (!is_sound) report_fault(fault, int64_t(length));
    else if (position.z < start) value = load(past, position);
    else if (position.z < uint(length)) value = load(fresh, position - uvec4(0, 0, start, 0));
    store_bits(result.address, index_of(result, position), BITS, value);
}
