#version 460
// A product for a CPU driver. There a load is a slow loop over the lanes and a shuffle is one instruction, so the
// lanes of a subgroup take the same rows: each loads a few of them, and all get the rest by shuffles.
#extension GL_KHR_shader_subgroup_shuffle : require

#include "epilogue.glsl"

layout(constant_id = 20) const uint THREADS = 8; // one subgroup
layout(constant_id = 21) const uint THREAD_ROWS = 32;
layout(constant_id = 22) const uint THREAD_COLUMNS = 8;

layout(local_size_x_id = 20) in;

const uint LOADED_ROWS = (THREAD_ROWS + THREADS - 1) / THREADS;
const uint COLUMN_QUADS = THREAD_COLUMNS / 4;

void main() {
    if (group_index() >= tile_count) return;
    uint batch = group_index(), lane = gl_SubgroupInvocationID;
    uint first_column = (peel(batch, column_tiles) * THREADS + lane) * THREAD_COLUMNS;
    uint first_row = peel(batch, row_tiles) * THREAD_ROWS;

    uvec4 rows[LOADED_ROWS], columns[THREAD_COLUMNS];
    [[unroll]] for (uint i = 0; i < LOADED_ROWS; i++) rows[i] = line_place(LEFT_SIDE, batch, first_row + i * THREADS + lane);
    [[unroll]] for (uint i = 0; i < THREAD_COLUMNS; i++) columns[i] = unit_place(RIGHT_SIDE, batch, first_column + i);

    vec4 sums[THREAD_ROWS][COLUMN_QUADS];
    [[unroll]] for (uint row = 0; row < THREAD_ROWS; row++) {
        [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) sums[row][quad] = vec4(0);
    }
    for (uint depth = depth_begin; depth < depth_end; depth++) {
        float left[LOADED_ROWS];
        vec4 right[COLUMN_QUADS];
        uvec4 along = walk_depth(LEFT_SIDE, depth);
        [[unroll]] for (uint i = 0; i < LOADED_ROWS; i++) left[i] = fetch(LEFT_SIDE, rows[i] + along, true);
        along = walk_depth(RIGHT_SIDE, depth);
        [[unroll]] for (uint i = 0; i < THREAD_COLUMNS; i++) {
            if (!has_line_vectors(RIGHT_SIDE)) right[i / 4][i % 4] = fetch(RIGHT_SIDE, columns[i] + along, true);
            else if (i % 4 == 0) right[i / 4] = fetch_vector(RIGHT_SIDE, columns[i] + along, true);
        }
        [[unroll]] for (uint row = 0; row < THREAD_ROWS; row++) {
            vec4 factor = vec4(subgroupShuffle(left[row / THREADS], row % THREADS));
            [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) sums[row][quad] = fma(factor, right[quad], sums[row][quad]);
        }
    }

    // The rows move up through the registers, so that the epilogue is compiled once and not for every row.
    [[dont_unroll]] for (uint row = first_row; row < min(first_row + THREAD_ROWS, ROW_COUNT); row++) {
        [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) {
            finish_and_store(sums[0][quad], batch, row, first_column + 4 * quad);
            [[unroll]] for (uint i = 1; i < THREAD_ROWS; i++) sums[i - 1][quad] = sums[i][quad];
        }
    }
}
