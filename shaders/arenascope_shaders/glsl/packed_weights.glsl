// Float rows, and weights that are quantized in blocks along the depth with a packed row for each column of
// the result. A block is a whole number of runs, so a run has one scale and lies inside its row.
//
// The including file defines the Params members that are used here, and includes quantized_product.glsl.

layout(constant_id = 10) const uint TYPE = FLOAT32;
layout(constant_id = 11) const uint BITS = 4;
layout(constant_id = 12) const uint ZERO_TYPE = 0; // none, UINT8 packed like the weights, or a float type
layout(constant_id = 13) const bool LEFT_IN_RUNS = false; // whether every run is whole and aligned
layout(constant_id = 14) const bool HAS_LEVELS = false;

void load_floats(uint64_t values, uint row, uint start, out float run[RUN]) {
    [[unroll]] for (uint i = 0; i < RUN; i += 4) {
        vec4 four = vec4(0);
        if (LEFT_IN_RUNS) four = load_float4(values, row * depth + start + i, TYPE);
        [[unroll]] for (uint j = 0; j < 4; j++) {
            if (!LEFT_IN_RUNS && start + i + j < depth) four[j] = load_float(values, row * depth + start + i + j, TYPE);
            run[i + j] = four[j];
        }
    }
}

float code_at(uint word, uint place) { return float((word >> (place * BITS)) & ((1u << BITS) - 1)); }

void decode(uint column, uint start, out float run[RUN]) {
    uint block = start >> block_shift;
    float scale = load_float(scales, column * blocks + block, TYPE);
    float zero = float(1u << (BITS - 1));
    if (ZERO_TYPE == UINT8) {
        uint row_bytes = (blocks * BITS + 7) / 8;
        zero = code_at(load_bits(zero_points, column * row_bytes + block * BITS / 8, 8).x, block % (8 / BITS));
    } else if (ZERO_TYPE != 0) {
        zero = load_float(zero_points, column * blocks + block, ZERO_TYPE);
    }
    uvec2 words = load_bits(codes, column * row_runs + start / RUN, RUN * BITS);
    [[unroll]] for (uint i = 0; i < RUN; i++) {
        if (HAS_LEVELS) run[i] = levels[(words.x >> ((i ^ 1) * 4)) & 15] * scale;
        else run[i] = (code_at(words[i * BITS / 32], i % (32 / BITS)) - zero) * scale;
    }
}
