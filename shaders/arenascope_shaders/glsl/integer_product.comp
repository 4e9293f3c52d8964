#version 460
// Products of 8-bit matrices less their zero points, summed exactly in int32. In a convolution the left
// operand is the filters, and the right one is gathered from the image: a column for each output position.
#include "memory.glsl"

#define Number int

// `flip` is 128 for int8 and 0 for uint8: flipping a value and its zero point keeps their difference.
struct Matrix {
    uint64_t address;
    uvec3 batch_strides;
    uint row_stride;
    uint column_stride;
    uint flip;
};

struct Axis {
    uint inputs;
    uint outputs;
    uint taps;
    uint stride;
    uint dilation;
    uint before;
    uint input_stride;
};

layout(constant_id = 10) const uint SPATIAL_RANK = 0;
layout(constant_id = 11) const bool LEFT_IN_RUNS = false; // whether a run is eight aligned bytes
layout(constant_id = 12) const bool RIGHT_IN_RUNS = false;

PARAMS {
    Matrix left_values;
    Matrix right_values; // of an image, `row_stride` steps through the channels
    Matrix left_zero;    // from here on, a null address stands for zeros
    Matrix right_zero;
    Matrix sum_bias;
    Matrix scale;        // float32; without it the result is the int32 sum
    Matrix result_zero;
    Matrix result;
    Axis axes[3];
    uvec3 batch_sizes;
    uint rows;
    uint columns;
    uint depth;
    uint result_type;
};

#include "quantized_product.glsl"

uint index_of(Matrix matrix, uvec3 batch, uint row, uint column) {
    uvec3 parts = batch * matrix.batch_strides;
    return parts.x + parts.y + parts.z + row * matrix.row_stride + column * matrix.column_stride;
}

int flipped(Matrix matrix, uint index) { return int(load_bits(matrix.address, index, 8).x ^ matrix.flip); }

int flipped_zero(Matrix zero, uint flip, uvec3 batch, uint row, uint column) {
    return zero.address == 0 ? int(flip) : flipped(zero, index_of(zero, batch, row, column));
}

void load_run(Matrix matrix, uint index, uint stride, uint count, int zero, bool whole, out int run[RUN]) {
    uvec2 words = uvec2(0);
    if (whole) words = Bits64(matrix.address + index).value ^ (matrix.flip * 0x01010101u);
    [[unroll]] for (uint i = 0; i < RUN; i++) {
        if (whole) run[i] = int((words[i / 4] >> (i % 4 * 8)) & 255) - zero;
        else run[i] = (flipped(matrix, index + min(i, count - 1) * stride) - zero) * int(i < count);
    }
}

void load_left(uvec3 batch, uint row, uint start, out int run[RUN]) {
    int zero = flipped_zero(left_zero, left_values.flip, batch, row, 0);
    uint index = index_of(left_values, batch, row, start);
    load_run(left_values, index, left_values.column_stride, depth - start, zero, LEFT_IN_RUNS, run);
}

// Padding counts as the zero point. A position before the image wraps around to one far past it.
void load_patch(uvec3 batch, uint position, uint start, int zero, out int run[RUN]) {
    uint corner[3], tap[3];
    uint channel = start;
    [[unroll]] for (uint back = 1; back <= SPATIAL_RANK; back++) {
        uint a = SPATIAL_RANK - back;
        corner[a] = position % axes[a].outputs * axes[a].stride - axes[a].before;
        position /= axes[a].outputs;
        tap[a] = channel % axes[a].taps;
        channel /= axes[a].taps;
    }
    uint image = index_of(right_values, batch, 0, 0);
    [[unroll]] for (uint i = 0; i < RUN; i++) {
        uint index = image + channel * right_values.row_stride;
        bool inside = start + i < depth, carry = true;
        [[unroll]] for (uint back = 1; back <= SPATIAL_RANK; back++) {
            uint a = SPATIAL_RANK - back;
            uint at = corner[a] + tap[a] * axes[a].dilation;
            inside = inside && at < axes[a].inputs;
            index += at * axes[a].input_stride;
            tap[a] += uint(carry);
            carry = tap[a] == axes[a].taps;
            if (carry) tap[a] = 0;
        }
        channel += uint(carry);
        run[i] = (flipped(right_values, inside ? index : 0) - zero) * int(inside);
    }
}

void load_right(uvec3 batch, uint column, uint start, out int run[RUN]) {
    int zero = flipped_zero(right_zero, right_values.flip, batch, 0, column);
    uint index = index_of(right_values, batch, start, column);
    if (SPATIAL_RANK > 0) load_patch(batch, column, start, zero, run);
    else load_run(right_values, index, right_values.row_stride, depth - start, zero, RIGHT_IN_RUNS, run);
}

void store_sum(uvec3 batch, uint row, uint column, int sum) {
    uint index = index_of(result, batch, row, column);
    if (sum_bias.address != 0) sum += load_int32(sum_bias.address, index_of(sum_bias, batch, row, column), INT32);
    uint bits = uint(sum);
    if (scale.address != 0) {
        float scaled = float(sum) * load_float(scale.address, index_of(scale, batch, row, column), FLOAT32);
        bits = floatBitsToUint(scaled);
        if (result_type != FLOAT32) {
            float zero = float(flipped_zero(result_zero, result.flip, batch, row, column));
            bits = uint(clamp(roundEven(scaled) + zero, 0.0, 255.0)) ^ result.flip;
        }
    }
    if (result_type == INT32 || result_type == FLOAT32) store_bits(result.address, index, 32, uvec2(bits, 0));
    else store_bits(result.address, index, 8, uvec2(bits, 0));
}
