#version 460
// Rows that each go through the matrix of the expert that was chosen for them (kernels/expert_matmul.py).
//
// On the thin path the batch counts the choices. On the tiled path it counts the experts, and an expert's
// rows are its stretch of the choices in their order by expert.
#include "memory.glsl"

#define Number float

PARAMS {
    uint64_t left_values;
    uint64_t codes;
    uint64_t scales;
    uint64_t zero_points;
    uint64_t bias;
    uint64_t result;
    uint64_t choices; // int64, each below the number of experts
    uint64_t order;   // int32
    uvec3 batch_sizes;
    uint rows;
    uint columns;
    uint depth;
    uint blocks;
    uint block_shift;
    uint row_runs;
    uint choice_count;
    uint choices_per_row;
    float levels[16];
};

uint stretch_start;

uint expert_of(uint choice) { return load_bits(choices, choice, 64).x; }

// No valid place needs the clamps, but lavapipe 26 crashes without them, as if it loaded ahead of a condition.
uint ordered(uint place) { return min(load_bits(order, min(place, choice_count - 1), 32).x, choice_count - 1); }

uint ordered_before(uint expert) {
    uint low = 0, high = choice_count;
    while (low < high) {
        uint middle = (low + high) / 2;
        if (expert_of(ordered(middle)) < expert) low = middle + 1;
        else high = middle;
    }
    return low;
}

uint find_stretch(uint expert) {
    stretch_start = ordered_before(expert);
    return ordered_before(expert + 1) - stretch_start;
}

#define ROWS_IN(batch) find_stretch(batch.x)

#include "quantized_product.glsl"
#include "packed_weights.glsl"

uint choice_at(uvec3 batch, uint row) { return LANES == 0 ? ordered(stretch_start + row) : batch.x; }

uint weights_row(uvec3 batch, uint column) { return (LANES == 0 ? batch.x : expert_of(batch.x)) * columns + column; }

void load_left(uvec3 batch, uint row, uint start, out float run[RUN]) {
    load_floats(left_values, choice_at(batch, row) / choices_per_row, start, run);
}

void load_right(uvec3 batch, uint column, uint start, out float run[RUN]) {
    if (BITS >= 16) load_floats(codes, weights_row(batch, column), start, run);
    else decode(weights_row(batch, column), start, run);
}

void store_sum(uvec3 batch, uint row, uint column, float sum) {
    if (bias != 0) sum += load_float(bias, weights_row(batch, column), TYPE);
    store_float(result, choice_at(batch, row) * columns + column, TYPE, sum);
}
