#version 460
// A float matrix times weights that are quantized in blocks.
#include "memory.glsl"

#define Number float

PARAMS {
    uint64_t left_values;
    uint64_t codes;
    uint64_t scales;
    uint64_t zero_points;
    uint64_t bias;
    uint64_t result;
    uvec3 batch_sizes;
    uint rows;
    uint columns;
    uint depth;
    uint blocks;
    uint block_shift;
    uint row_runs;
    float levels[16];
};

#include "quantized_product.glsl"
#include "packed_weights.glsl"

void load_left(uvec3 batch, uint row, uint start, out float run[RUN]) { load_floats(left_values, row, start, run); }

void load_right(uvec3 batch, uint column, uint start, out float run[RUN]) { decode(column, start, run); }

void store_sum(uvec3 batch, uint row, uint column, float sum) {
    if (bias != 0) sum += load_float(bias, column, TYPE);
    store_float(result, row * columns + column, TYPE, sum);
}
