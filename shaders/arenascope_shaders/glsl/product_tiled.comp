#version 460
// A product in tiles: a workgroup stages both factors in shared memory, and each invocation keeps a block of sums
// in registers. The next tile is on its way from memory while this one is multiplied.
#include "epilogue.glsl"
#include "tile.glsl"

layout(constant_id = 20) const uint THREADS = 256;
layout(constant_id = 21) const uint THREAD_ROWS = 8;
layout(constant_id = 22) const uint THREAD_COLUMNS = 8;
layout(constant_id = 23) const uint TILE_ROWS = 128;
layout(constant_id = 24) const uint TILE_COLUMNS = 128;
layout(constant_id = 25) const uint TILE_DEPTH = 8;
layout(constant_id = 26) const uint UNROLL = 8; // steps of the depth; a multiple of 4

layout(local_size_x_id = 20) in;

#include "staging.glsl"

const uint DOWN = TILE_ROWS / THREAD_ROWS;
const uint ACROSS = TILE_COLUMNS / THREAD_COLUMNS;
const uint ROW_QUADS = THREAD_ROWS / 4;
const uint COLUMN_QUADS = THREAD_COLUMNS / 4;

// With more invocations than the tile has blocks, each slice of them takes a part of the tile's depth. That keeps
// the device busy when the result is small, and needs no scratch.
const uint SLICES = THREADS / (DOWN * ACROSS);
const uint SLICE_DEPTH = TILE_DEPTH / SLICES;

const uint LEFT_VECTORS = TILE_VECTORS(TILE_ROWS, TILE_DEPTH);
const uint BUFFER_VECTORS = LEFT_VECTORS + TILE_VECTORS(TILE_COLUMNS, TILE_DEPTH);
const uint BAND_VECTORS = DOWN * TILE_COLUMNS; // four rows of each invocation of a slice
const uint SLICE_VECTORS = SLICES > 1 ? SLICES * BAND_VECTORS : 0;

// Two buffers of factors, and in the end the slices' sums.
shared vec4 tiles[2 * BUFFER_VECTORS > SLICE_VECTORS ? 2 * BUFFER_VECTORS : SLICE_VECTORS];

void stash_units(uint side, uint start) {
    uint lines = TILE_LINES(side);
    [[unroll]] for (uint unit = 0; unit < UNITS(side); unit++) {
        uvec2 position = unit_position(side, unit);
        uint index = start + TILE_INDEX(lines, position.y, position.x / 4);
        if (has_line_vectors(side)) {
            tiles[index] = staged[side][unit];
        } else {
            uint apart = ALONG_DEPTH(side) ? lines / 4 : LINES_APART(side) / 4;
            [[unroll]] for (uint i = 0; i < 4; i++) tiles[index + i * apart][position.x % 4] = staged[side][unit][i];
        }
    }
}

void stash_tile(uint start) {
    stash_units(LEFT_SIDE, start);
    stash_units(RIGHT_SIDE, start + LEFT_VECTORS);
    barrier();
}

void main() {
    if (group_index() >= tile_count) return;
    uvec3 tile = find_tile() * uvec3(1, TILE_ROWS, TILE_COLUMNS);
    uint batch = tile.x, thread = gl_LocalInvocationID.x, slice = SLICES > 1 ? thread / (DOWN * ACROSS) : 0;
    uvec2 position = grid_position(thread % (DOWN * ACROSS), ACROSS);
    find_lines(LEFT_SIDE, batch, tile.y);
    find_lines(RIGHT_SIDE, batch, tile.z);
    fetch_tile(depth_begin);
    stash_tile(0);

    vec4 sums[THREAD_ROWS][COLUMN_QUADS];
    [[unroll]] for (uint row = 0; row < THREAD_ROWS; row++) {
        [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) sums[row][quad] = vec4(0);
    }
    uint start = 0;
    [[dont_unroll]] for (uint depth = depth_begin; depth < depth_end; depth += TILE_DEPTH) {
        fetch_tile(depth + TILE_DEPTH);
        uint left_index = start + TILE_INDEX(TILE_ROWS, slice * SLICE_DEPTH, position.x);
        uint right_index = start + LEFT_VECTORS + TILE_INDEX(TILE_COLUMNS, slice * SLICE_DEPTH, position.y);
        [[dont_unroll]] for (uint done = 0; done < SLICE_DEPTH; done += UNROLL) {
            [[unroll]] for (uint step = 0; step < UNROLL; step++) {
                vec4 left[ROW_QUADS], right[COLUMN_QUADS];
                [[unroll]] for (uint quad = 0; quad < ROW_QUADS; quad++) {
                    left[quad] = tiles[left_index + TILE_INDEX(TILE_ROWS, step, quad * DOWN)];
                }
                [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) {
                    right[quad] = tiles[right_index + TILE_INDEX(TILE_COLUMNS, step, quad * ACROSS)];
                }
                [[unroll]] for (uint row = 0; row < THREAD_ROWS; row++) {
                    [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) {
                        sums[row][quad] = fma(vec4(left[row / 4][row % 4]), right[quad], sums[row][quad]);
                    }
                }
            }
            left_index += TILE_INDEX(TILE_ROWS, UNROLL, 0);
            right_index += TILE_INDEX(TILE_COLUMNS, UNROLL, 0);
        }
        start = BUFFER_VECTORS - start;
        stash_tile(start);
    }

    // Four rows at a time: their loads are in flight together, and the code stays small.
    [[dont_unroll]] for (uint band = 0; band < ROW_QUADS; band++) {
        uint first_row = tile.y + band * DOWN * 4;
        if (SLICES > 1) {
            if (band > 0) barrier();
            [[unroll]] for (uint row = 0; row < 4; row++) {
                uint index = slice * BAND_VECTORS + (position.x * 4 + row) * (TILE_COLUMNS / 4) + position.y;
                [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) tiles[index + quad * ACROSS] = sums[row][quad];
            }
            barrier();
            for (uint index = thread; index < BAND_VECTORS; index += THREADS) {
                vec4 total = tiles[index];
                [[unroll]] for (uint other = 1; other < SLICES; other++) total += tiles[other * BAND_VECTORS + index];
                uint quads = TILE_COLUMNS / 4;
                finish_and_store(total, batch, first_row + index / quads, tile.z + index % quads * 4);
            }
        } else {
            first_row += position.x * 4;
            uint first_column = tile.z + position.y * 4;
            uvec4 places[4];
            [[unroll]] for (uint row = 0; row < 4; row++) {
                places[row] = row_place(batch, first_row + row);
                [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) {
                    sums[row][quad] = finish(sums[row][quad], places[row], first_column + quad * ACROSS * 4);
                }
            }
            [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) {
                uint column = first_column + quad * ACROSS * 4;
                [[unroll]] for (uint row = 0; row < 4; row++) {
                    store_result(sums[row][quad], places[row], column, first_row + row < ROW_COUNT);
                }
            }
        }
        [[unroll]] for (uint row = 4; row < THREAD_ROWS; row++) {
            [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) sums[row - 4][quad] = sums[row][quad];
        }
    }
}
