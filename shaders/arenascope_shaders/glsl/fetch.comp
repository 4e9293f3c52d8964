#version 460
// Copies bytes across the bus. A few workgroups keep it full, and leave the device to the step beside them.
#include "launch.glsl"
#include "memory.glsl"

#define IN_FLIGHT 4

PARAMS {
    uint64_t source;
    uint64_t result;
    uint count;  // of 16 bytes
    uint stride; // the invocations in all
};

void main() {
    for (uint first = group_index() * GROUP_SIZE + gl_LocalInvocationID.x; first < count; first += IN_FLIGHT * stride) {
        uvec4 values[IN_FLIGHT];
        [[unroll]] for (uint each = 0; each < IN_FLIGHT; each++) {
            values[each] = Bits128(source + 16 * min(first + each * stride, count - 1)).value;
        }
        [[unroll]] for (uint each = 0; each < IN_FLIGHT; each++) {
            if (first + each * stride < count) Bits128(result + 16 * (first + each * stride)).value = values[each];
        }
    }
}
