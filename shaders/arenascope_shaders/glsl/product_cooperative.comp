#version 460
// A float16 product on the device's matrix units, summed in float32. The subgroups stand in a grid over the tile,
// and each keeps a block of cooperative matrices.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

#include "epilogue.glsl"

layout(constant_id = 20) const uint THREADS = 128;
layout(constant_id = 21) const uint SUBGROUPS_DOWN = 2;
layout(constant_id = 22) const uint SUBGROUPS_ACROSS = 2;
layout(constant_id = 23) const uint TILE_ROWS = 64;
layout(constant_id = 24) const uint TILE_COLUMNS = 64;
layout(constant_id = 25) const uint TILE_DEPTH = 32;
layout(constant_id = 26) const uint MATRIX_ROWS = 16;
layout(constant_id = 27) const uint MATRIX_COLUMNS = 16;
layout(constant_id = 28) const uint MATRIX_DEPTH = 16;

layout(local_size_x_id = 20) in;

#include "staging.glsl"

#define Left coopmat<float16_t, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_DEPTH, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, MATRIX_DEPTH, MATRIX_COLUMNS, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

const uint DOWN = TILE_ROWS / SUBGROUPS_DOWN / MATRIX_ROWS; // matrices of one subgroup
const uint ACROSS = TILE_COLUMNS / SUBGROUPS_ACROSS / MATRIX_COLUMNS;

// A factor's tile runs in the direction of its memory. Eight spare halves after each run spread it over the banks.
#define PITCH(side) (((ALONG_DEPTH(side) ? TILE_DEPTH : TILE_LINES(side)) + 8) / 4)
#define TILE_SIZE(side) ((ALONG_DEPTH(side) ? TILE_LINES(side) : TILE_DEPTH) * PITCH(side))
const uint LEFT_SIZE = TILE_SIZE(LEFT_SIDE);
shared f16vec4 tiles[LEFT_SIZE + TILE_SIZE(RIGHT_SIDE)];

// One band of results, a matrix high for each row of subgroups.
const uint BAND_PITCH = TILE_COLUMNS / 4 + 1;
shared vec4 band[SUBGROUPS_DOWN * MATRIX_ROWS * BAND_PITCH];

uint tile_index(uint side, uint line, uint step) {
    return side * LEFT_SIZE + (ALONG_DEPTH(side) ? line * PITCH(side) + step / 4 : step * PITCH(side) + line / 4);
}

void stash_units(uint side) {
    [[unroll]] for (uint unit = 0; unit < UNITS(side); unit++) {
        uvec2 position = unit_position(side, unit);
        uint index = tile_index(side, position.x, position.y);
        f16vec4 value = f16vec4(staged[side][unit]);
        if (ALONG_DEPTH(side) || VECTORS(side)) {
            tiles[index] = value;
        } else {
            [[unroll]] for (uint i = 0; i < 4; i++) tiles[index + i * LINES_APART(side) / 4][position.x % 4] = value[i];
        }
    }
}

void main() {
    if (group_index() >= tile_count) return;
    uvec3 tile = find_tile();
    uint down = gl_SubgroupID / SUBGROUPS_ACROSS, across = gl_SubgroupID % SUBGROUPS_ACROSS;
    find_lines(LEFT_SIDE, tile.x, tile.y);
    find_lines(RIGHT_SIDE, tile.x, tile.z);
    fetch_tile(depth_begin);

    Sums sums[DOWN * ACROSS];
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) sums[i] = Sums(0.0);
    [[dont_unroll]] for (uint depth = depth_begin; depth < depth_end; depth += TILE_DEPTH) {
        barrier();
        stash_units(LEFT_SIDE);
        stash_units(RIGHT_SIDE);
        barrier();
        fetch_tile(depth + TILE_DEPTH);
        [[unroll]] for (uint step = 0; step < TILE_DEPTH; step += MATRIX_DEPTH) {
            Right right[ACROSS];
            [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                uint index = tile_index(RIGHT_SIDE, (across * ACROSS + j) * MATRIX_COLUMNS, step);
                if (ALONG_DEPTH(RIGHT_SIDE)) coopMatLoad(right[j], tiles, index, PITCH(RIGHT_SIDE), COLUMN_MAJOR);
                else coopMatLoad(right[j], tiles, index, PITCH(RIGHT_SIDE), ROW_MAJOR);
            }
            [[unroll]] for (uint i = 0; i < DOWN; i++) {
                Left left;
                uint index = tile_index(LEFT_SIDE, (i * SUBGROUPS_DOWN + down) * MATRIX_ROWS, step);
                if (ALONG_DEPTH(LEFT_SIDE)) coopMatLoad(left, tiles, index, PITCH(LEFT_SIDE), ROW_MAJOR);
                else coopMatLoad(left, tiles, index, PITCH(LEFT_SIDE), COLUMN_MAJOR);
                [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                    sums[i * ACROSS + j] = coopMatMulAdd(left, right[j], sums[i * ACROSS + j]);
                }
            }
        }
    }

    // Which invocation holds which sum is the device's secret, so they go to the epilogue through shared memory.
    const uint band_rows = SUBGROUPS_DOWN * MATRIX_ROWS, quads = TILE_COLUMNS / 4;
    [[unroll]] for (uint i = 0; i < DOWN; i++) {
        barrier();
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            uint index = down * MATRIX_ROWS * BAND_PITCH + (across * ACROSS + j) * MATRIX_COLUMNS / 4;
            coopMatStore(sums[i * ACROSS + j], band, index, BAND_PITCH, ROW_MAJOR);
        }
        barrier();
        for (uint index = gl_LocalInvocationID.x; index < band_rows * quads; index += THREADS) {
            uint row = index / quads, quad = index % quads;
            finish_and_store(band[row * BAND_PITCH + quad], tile.x, tile.y + i * band_rows + row, tile.z + quad * 4);
        }
    }
}
