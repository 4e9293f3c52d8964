// The device's matrix units: float16 factors out of shared memory, and float32 sums (kernels/matrix_tiling.py).
// It must be included first. Shared memory is one array of octets, which are eight halves or four floats.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

#include "real.glsl"

layout(constant_id = 20) const uint THREADS = 128;
layout(constant_id = 21) const uint LANES = 32; // of a subgroup
layout(constant_id = 22) const uint SIDE = 16;  // of a matrix

layout(local_size_x_id = 20) in;

const uint SUBGROUPS = THREADS / LANES;

#define Left coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// The octets from one row of so many halves to the next. One spare spreads the rows over the banks.
#define PITCH(halves) ((halves) / 8 + 1)

// Between one lane's use of shared memory and another's.
#define SYNCHRONIZE_SUBGROUP \
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease)
