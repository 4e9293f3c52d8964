// Turns indices from data into offsets, for gather and scatter (kernels/indexing.py).
#include "fault.glsl"
#include "memory.glsl"
#include "launch.glsl"

#define MAX_DEPTH 32

layout(constant_id = 0) const uint RANK = 1;
layout(constant_id = 1) const uint DEPTH = 1; // indices for each element
layout(constant_id = 2) const uint INDEX_TYPE = INT64;
layout(constant_id = 3) const uint BITS = 32; // moved by one invocation

// The walk's three views are the table, the indices and the elements taken from or put into the table.
PARAMS {
    Fault fault;
    uint64_t table;
    uint64_t indices;
    uint64_t elements;
    uint64_t claims; // scatter only
    uvec3 starts;
    uint index_stride;
    uint granule; // scatter only: neighbours that share their indices
    uint invocations;
    Axis axes[MAX_AXES];
    uvec2 indexed[MAX_DEPTH]; // size and stride in the table
};

DEFINE_WALK(walk, axes, RANK)

// This invocation's place in each view. False if it has none, or an index is out of range.
bool locate(out uint element, out uvec3 at) {
    if (!take_element(invocations, element)) return false;
    at = starts + walk(element);
    bool valid = true;
    [[unroll]] for (uint level = 0; level < DEPTH; level++) {
        int64_t given = load_int(indices, at.y + level * index_stride, INDEX_TYPE);
        int64_t index = given < 0 ? given + int64_t(indexed[level].x) : given;
        if (uint64_t(index) >= uint64_t(indexed[level].x)) {
            report_fault(fault, given);
            valid = false;
        }
        at.x += uint(index) * indexed[level].y;
    }
    return valid;
}

void move(uint64_t source, uint from, uint64_t target, uint to) {
    if (BITS == 128) Bits128(target + to * 16).value = Bits128(source + from * 16).value;
    else store_bits(target, to, BITS, load_bits(source, from, BITS));
}
