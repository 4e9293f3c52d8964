#version 460
// A product with one row whose right factor is a sliding window: a depthwise convolution. Neighbouring results
// share most of their taps, so an invocation loads what lies under its block of them once.

// A run is the columns' innermost axis. No tile crosses from one into the next.
uint run_end;
#define COLUMNS_END run_end

// An invocation may take several runs, of the `stack` that lie below one another.
#define MORE_PARAMS Divisor run_tiles; Divisor stack_tiles; uint stack;

#include "epilogue.glsl"

layout(constant_id = 20) const uint THREADS = 128;
layout(constant_id = 21) const uint THREAD_RUNS = 1;
layout(constant_id = 22) const uint THREAD_COLUMNS = 4;
layout(constant_id = 23) const uint TAPS = 3;        // the depth's innermost axis
layout(constant_id = 24) const uint STRIDE = 1;      // taps from one column to the next
layout(constant_id = 25) const uint TAPS_DOWN = 1;   // the same from one run to the next, if it takes several
layout(constant_id = 26) const uint STRIDE_DOWN = 1;
layout(constant_id = 27) const uint BATCH_LANES = 1; // neighbouring invocations that differ in batch position

layout(local_size_x_id = 20) in;

const uint QUADS = THREAD_COLUMNS / 4;
const uint STRETCH = (THREAD_COLUMNS - 1) * STRIDE + TAPS;
const uint STRETCHES = (THREAD_RUNS - 1) * STRIDE_DOWN + TAPS_DOWN;

void main() {
    uint tile = group_index() * THREADS + gl_LocalInvocationID.x, batch = tile / BATCH_LANES;
    if (tile >= tile_count) return;
    uint run = peel(batch, column_tiles), run_length = factors[RIGHT_SIDE].lines[0].size.value;
    batch = batch * BATCH_LANES + tile % BATCH_LANES;
    uint along_run = peel(run, run_tiles) * THREAD_COLUMNS, in_stack = peel(run, stack_tiles) * THREAD_RUNS;
    uint run_start = (run * stack + in_stack) * run_length;
    // What lies beyond may not exist.
    uint reach = (run_length - along_run - 1) * STRIDE + TAPS;
    uint reach_down = (stack - in_stack - 1) * STRIDE_DOWN + TAPS_DOWN;
    uvec4 left = line_place(LEFT_SIDE, batch, 0), right = line_place(RIGHT_SIDE, batch, run_start + along_run);

    vec4 sums[THREAD_RUNS * QUADS];
    [[unroll]] for (uint i = 0; i < THREAD_RUNS * QUADS; i++) sums[i] = vec4(0);
    for (uint depth = depth_begin; depth < depth_end; depth += TAPS * TAPS_DOWN) {
        float weights[TAPS * TAPS_DOWN];
        [[unroll]] for (uint i = 0; i < TAPS * TAPS_DOWN; i++) {
            weights[i] = fetch(LEFT_SIDE, left + walk_depth(LEFT_SIDE, depth + i), true);
        }
        uvec4 corner = right + walk_depth(RIGHT_SIDE, depth);
        [[unroll]] for (uint y = 0; y < STRETCHES; y++) {
            uvec4 first = corner + y * factors[RIGHT_SIDE].depth[1].strides;
            float stretch[STRETCH];
            [[unroll]] for (uint i = 0; i < STRETCH; i++) {
                stretch[i] = fetch(RIGHT_SIDE, first + i * factors[RIGHT_SIDE].depth[0].strides, i < reach && y < reach_down);
            }
            [[unroll]] for (uint down = 0; down < THREAD_RUNS; down++) {
                uint row = y - down * STRIDE_DOWN; // of the taps
                [[unroll]] for (uint tap = 0; tap < TAPS; tap++) {
                    [[unroll]] for (uint i = 0; i < THREAD_COLUMNS; i++) {
                        uint at = down * QUADS + i / 4;
                        if (row < TAPS_DOWN) sums[at][i % 4] = fma(weights[row * TAPS + tap], stretch[i * STRIDE + tap], sums[at][i % 4]);
                    }
                }
            }
        }
    }
    [[unroll]] for (uint i = 0; i < THREAD_RUNS * QUADS; i++) {
        uint start = run_start + i / QUADS * run_length;
        run_end = in_stack + i / QUADS < stack ? start + run_length : 0;
        finish_and_store(sums[i], batch, 0, start + along_run + i % QUADS * 4);
    }
}
