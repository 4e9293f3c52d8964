// One invocation for each element, which finds its place in up to three strided views (kernels/launch.py).
#ifndef LAUNCH_GLSL
#define LAUNCH_GLSL

#include "common.glsl"

#define GROUP_SIZE 256
#define MAX_AXES 32

layout(local_size_x = GROUP_SIZE) in;

struct Axis {
    uint size;
    uvec3 strides;
};

// Defines `uvec3 name(uint element)`: how far that element of `axes` lies from the start of each view.
#define DEFINE_WALK(name, axes, rank)                                   \
    uvec3 name(uint element) {                                          \
        uvec3 offsets = uvec3(0);                                       \
        [[unroll]] for (uint back = 1; back < rank; back++) {           \
            offsets += element % axes[rank - back].size * axes[rank - back].strides; \
            element /= axes[rank - back].size;                          \
        }                                                               \
        return offsets + element * axes[0].strides;                     \
    }

// Numbers this invocation. False if it lies past the first `count`.
bool take_element(uint count, out uint element) {
    element = group_index() * GROUP_SIZE + gl_LocalInvocationID.x;
    return group_index() <= count / GROUP_SIZE && element < count;
}

#endif
