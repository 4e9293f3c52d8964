#version 460
// A product in which each invocation reads its factors straight from memory. It serves where staging them in
// shared memory gains nothing: with few rows, as in a matrix by a vector.
#include "epilogue.glsl"

layout(constant_id = 20) const uint THREADS = 32;
layout(constant_id = 21) const uint THREAD_ROWS = 8;
layout(constant_id = 22) const uint THREAD_COLUMNS = 8;
layout(constant_id = 23) const uint DEPTH_STEP = 1;       // 1 or 4
layout(constant_id = 24) const uint SLICES = 1;           // invocations that share one tile's depth
layout(constant_id = 25) const bool SLICES_FIRST = false; // whether neighbouring invocations differ in slice

layout(local_size_x_id = 20) in;

const uint ROW_QUADS = (THREAD_ROWS + 3) / 4;
const uint COLUMN_QUADS = THREAD_COLUMNS / 4;
const uint TILES = THREADS / SLICES;
const uint SUMS = THREAD_ROWS * COLUMN_QUADS;

shared vec4 slice_sums[SLICES > 1 ? THREADS * SUMS : 1];

// Column k of the result holds `count` lines from `first` on, at depth `depth + k`.
mat4 fetch_block(uint side, uint batch, uint first, uint count, uint depth) {
    mat4 block = mat4(0);
    if (DEPTH_STEP == 4 && ALONG_DEPTH(side)) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (i < count) block[i] = fetch_along_depth(side, line_place(side, batch, first + i), depth);
        }
        return transpose(block);
    }
    [[unroll]] for (uint k = 0; k < DEPTH_STEP; k++) {
        uvec4 along = walk_depth(side, depth + k);
        bool wanted = k == 0 || depth + k < depth_end;
        if (has_line_vectors(side)) {
            block[k] = fetch_vector(side, unit_place(side, batch, first) + along, wanted);
        } else {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                if (i < count) block[k][i] = fetch(side, line_place(side, batch, first + i) + along, wanted);
            }
        }
    }
    return block;
}

void main() {
    uint thread = gl_LocalInvocationID.x;
    uint slice = SLICES_FIRST ? thread % SLICES : thread / TILES;
    uint tile = group_index() * TILES + (SLICES_FIRST ? thread / SLICES : thread % TILES);
    bool has_tile = tile < tile_count;
    if (SLICES == 1 && !has_tile) return;
    uint batch = min(tile, tile_count - 1);
    uint first_column = peel(batch, column_tiles) * THREAD_COLUMNS;
    uint first_row = peel(batch, row_tiles) * THREAD_ROWS;

    vec4 sums[SUMS];
    [[unroll]] for (uint i = 0; i < SUMS; i++) sums[i] = vec4(0);
    for (uint depth = depth_begin + slice * DEPTH_STEP; depth < depth_end; depth += SLICES * DEPTH_STEP) {
        mat4 left[ROW_QUADS], right[COLUMN_QUADS];
        [[unroll]] for (uint i = 0; i < ROW_QUADS; i++) {
            left[i] = fetch_block(LEFT_SIDE, batch, first_row + 4 * i, THREAD_ROWS - 4 * i, depth);
        }
        [[unroll]] for (uint i = 0; i < COLUMN_QUADS; i++) {
            right[i] = fetch_block(RIGHT_SIDE, batch, first_column + 4 * i, 4, depth);
        }
        [[unroll]] for (uint k = 0; k < DEPTH_STEP; k++) {
            [[unroll]] for (uint i = 0; i < SUMS; i++) {
                uint row = i / COLUMN_QUADS;
                sums[i] = fma(vec4(left[row / 4][k][row % 4]), right[i % COLUMN_QUADS][k], sums[i]);
            }
        }
    }

    if (SLICES > 1) {
        [[unroll]] for (uint i = 0; i < SUMS; i++) slice_sums[i * THREADS + thread] = sums[i];
        barrier();
        // Many slices are first added up in teams of eight.
        const uint apart = SLICES_FIRST ? 1 : TILES, teams = SLICES > 32 ? SLICES / 8 : SLICES;
        if (teams < SLICES) {
            [[unroll]] for (uint i = 0; i < SUMS; i++) {
                if (slice >= teams) continue;
                [[unroll]] for (uint other = 1; other < 8; other++) sums[i] += slice_sums[i * THREADS + thread + other * teams * apart];
                slice_sums[i * THREADS + thread] = sums[i];
            }
            barrier();
        }
        // Each of the first slices adds up one of the tile's sums.
        uint row = first_row + slice / COLUMN_QUADS, column = first_column + slice % COLUMN_QUADS * 4;
        if (!has_tile || slice >= SUMS) return;
        vec4 total = vec4(0);
        [[unroll]] for (uint i = 0; i < teams; i++) total += slice_sums[slice * THREADS + thread + (i - slice) * apart];
        finish_and_store(total, batch, row, column);
        return;
    }

    // The rows move up through the registers, so that the epilogue is compiled once and not for every row.
    [[dont_unroll]] for (uint row = first_row; row < min(first_row + THREAD_ROWS, ROW_COUNT); row++) {
        [[unroll]] for (uint i = 0; i < COLUMN_QUADS; i++) finish_and_store(sums[i], batch, row, first_column + 4 * i);
        [[unroll]] for (uint i = COLUMN_QUADS; i < SUMS; i++) sums[i - COLUMN_QUADS] = sums[i];
    }
}
