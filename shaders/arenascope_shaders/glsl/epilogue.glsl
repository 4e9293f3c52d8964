// Turns four neighbouring sums of a product into results, and stores them (kernels/epilogue.py).
#ifndef EPILOGUE_GLSL
#define EPILOGUE_GLSL

#include "math.glsl"
#include "operations.glsl"
#include "product.glsl"

#ifndef COLUMNS_END
#define COLUMNS_END COLUMN_COUNT
#endif

layout(constant_id = 10) const uint ACTIVATION = 0;
layout(constant_id = 11) const bool RESIDUAL_LAST = false;

float limited(float x, float low, float high) { return is_nan(x) ? x : min(max(x, low), high); }

float activate(float x) {
    float alpha = activation_arguments.x, beta = activation_arguments.y;
    switch (ACTIVATION) {
        case OP_RELU: return nan_max(x, 0.0); // a plain comparison becomes max() on NVIDIA, which drops NaN
        case OP_CLIP: return limited(x, alpha, beta);
        case OP_SIGMOID: return sigmoid(x);
        case OP_TANH: return hyperbolic_tangent(x);
        case OP_GELU: return gelu(x);
        case OP_GELU_TANH: return gelu_tanh(x);
        case OP_SWISH: return x * sigmoid(x * alpha);
        case OP_LEAKY_RELU: return x < 0.0 ? x * alpha : x;
        case OP_HARD_SIGMOID: return limited(x * alpha + beta, 0.0, 1.0);
        case OP_HARD_SWISH: return x * limited(x * alpha + beta, 0.0, 1.0);
    }
    return x;
}

// From the `view`th of `results`. Columns past the last one repeat it.
vec4 load_addend(uint view, uint kind, uvec4 row, uint column) {
    uint type = kind & 255, access = kind >> 8;
    if (access == ACCESS_REPEATED) return vec4(load_real(results[view], row[view], type));
    if (access == ACCESS_VECTOR) {
        return load_real4(results[view], (row + walk_columns(min(column, COLUMN_COUNT - 4)))[view], type);
    }
    vec4 value;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        value[i] = load_real(results[view], (row + walk_columns(min(column + i, COLUMN_COUNT - 1)))[view], type);
    }
    return value;
}

// Apart from storing: the output may be the residual, so no compiler moves these loads above a store.
vec4 finish(vec4 sums, uvec4 row, uint column) {
    if (CARRY != 0) sums += load_addend(3, CARRY, row, column);
    vec4 value = sums * scale;
    if (BIAS != 0) value += load_addend(1, BIAS, row, column);
    if (RESIDUAL != 0 && !RESIDUAL_LAST) value += load_addend(2, RESIDUAL, row, column);
    [[unroll]] for (uint i = 0; i < 4; i++) value[i] = activate(value[i]);
    if (RESIDUAL != 0 && RESIDUAL_LAST) value += load_addend(2, RESIDUAL, row, column);
    return value;
}

void store_result(vec4 value, uvec4 row, uint column, bool wanted) {
    [[unroll]] for (uint i = 0; i < (OUT >> 8 == ACCESS_VECTOR ? 1 : 4); i++) {
        // Outside the branch, so that a compiler can share it between rows.
        uint index = (row + walk_columns(column + i)).x;
        if (all(bvec2(wanted, column + i < COLUMNS_END))) {
            if (OUT >> 8 == ACCESS_VECTOR) store_real4(results[0], index, OUT & 255, value);
            else store_real(results[0], index, OUT & 255, value[i]);
        }
    }
}

void finish_and_store(vec4 sums, uint batch, uint row, uint column) {
    uvec4 place = row_place(batch, row);
    store_result(finish(sums, place, column), place, column, row < ROW_COUNT);
}

#endif
