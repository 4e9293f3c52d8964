#version 460
// A product with one row whose right factor is a sliding window: a depthwise convolution. Neighbouring columns
// share most of their taps, so an invocation loads the stretch under its columns once.

// A run is the columns' innermost axis. No tile crosses from one into the next.
uint run_end;
#define COLUMNS_END run_end

#include "epilogue.glsl"

layout(constant_id = 20) const uint THREADS = 128;
layout(constant_id = 22) const uint THREAD_COLUMNS = 4;
layout(constant_id = 23) const uint TAPS = 3;   // the depth's innermost axis
layout(constant_id = 24) const uint STRIDE = 1; // taps from one column to the next

layout(local_size_x_id = 20) in;

const uint STRETCH = (THREAD_COLUMNS - 1) * STRIDE + TAPS;

void main() {
    uint batch = group_index() * THREADS + gl_LocalInvocationID.x;
    if (batch >= tile_count) return;
    uint run = peel(batch, column_tiles), run_length = factors[RIGHT_SIDE].lines[0].size.value;
    uint along_run = peel(run, run_tiles) * THREAD_COLUMNS;
    uint first_column = run * run_length + along_run;
    run_end = (run + 1) * run_length;
    uint reach = (run_length - along_run - 1) * STRIDE + TAPS; // what lies beyond may not exist
    uvec4 left = line_place(LEFT_SIDE, batch, 0), right = line_place(RIGHT_SIDE, batch, first_column);

    vec4 sums[THREAD_COLUMNS / 4];
    [[unroll]] for (uint quad = 0; quad < THREAD_COLUMNS / 4; quad++) sums[quad] = vec4(0);
    for (uint depth = depth_begin; depth < depth_end; depth += TAPS) {
        uvec4 first = right + walk_depth(RIGHT_SIDE, depth);
        float stretch[STRETCH];
        [[unroll]] for (uint i = 0; i < STRETCH; i++) {
            stretch[i] = fetch(RIGHT_SIDE, first + i * factors[RIGHT_SIDE].depth[0].strides, i < reach);
        }
        [[unroll]] for (uint tap = 0; tap < TAPS; tap++) {
            float weight = fetch(LEFT_SIDE, left + walk_depth(LEFT_SIDE, depth + tap), true);
            [[unroll]] for (uint i = 0; i < THREAD_COLUMNS; i++) {
                sums[i / 4][i % 4] = fma(weight, stretch[i * STRIDE + tap], sums[i / 4][i % 4]);
            }
        }
    }
    [[unroll]] for (uint quad = 0; quad < THREAD_COLUMNS / 4; quad++) {
        finish_and_store(sums[quad], batch, 0, first_column + 4 * quad);
    }
}
