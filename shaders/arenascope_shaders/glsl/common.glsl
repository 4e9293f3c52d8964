// What every shader starts with: extensions, the Params block's layout and workgroup numbering.
//
// Two limits bind every kernel. Mesa's lavapipe 22 silently stops an invocation after 65,535 loop
// iterations, all its loops together; and nothing checks a buffer device address, so an index that comes
// from data must be checked before use (fault.glsl).
#ifndef COMMON_GLSL
#define COMMON_GLSL

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#define PARAMS layout(set = 0, binding = 0, scalar) uniform Params

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)

// The number of this workgroup in a grid made by `spread`. The last few may lie past the work.
uint group_index() {
    return (gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y) * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

#endif
