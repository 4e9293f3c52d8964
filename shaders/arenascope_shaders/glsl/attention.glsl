// What the attention kernels share: parameters, masks, and the storing of results (kernels/attention.py).
//
// The softmax is taken on line: a row keeps the largest score so far, and its sums are relative to that.
#ifndef ATTENTION_GLSL
#define ATTENTION_GLSL

#include "fault.glsl"
#include "math.glsl"
#include "real.glsl"
#include "walk.glsl"

// The views. Each is a matrix for every position in the batch.
#define QUERIES 0
#define KEYS 1
#define VALUES 2
#define RESULT 3
#define KEEP 4
#define BIAS 5 // and the next
#define LENGTHS 7
#define SINKS 8
#define FACTORS 9
#define VIEWS 10

// A view's type, or 0 if it is absent, and above that the flags that the macros below take out.
layout(constant_id = 0) const uint VIEW0 = 1;
layout(constant_id = 1) const uint VIEW1 = 1;
layout(constant_id = 2) const uint VIEW2 = 1;
layout(constant_id = 3) const uint VIEW3 = 1;
layout(constant_id = 4) const uint VIEW4 = 0;
layout(constant_id = 5) const uint VIEW5 = 0;
layout(constant_id = 6) const uint VIEW6 = 0;
layout(constant_id = 7) const uint VIEW7 = 0;
layout(constant_id = 8) const bool CAUSAL = false;
layout(constant_id = 9) const bool CAPPED = false;
layout(constant_id = 10) const bool FLOORED = false;
layout(constant_id = 11) const bool READS_CARRY = false;
layout(constant_id = 12) const bool WRITES_CARRY = false;
layout(constant_id = 13) const uint VIEW8 = 0;
layout(constant_id = 14) const uint VIEW9 = 0;
layout(constant_id = 15) const bool DIVIDES = false;
layout(constant_id = 16) const uint BIASES_BEFORE_FILL = 0;
layout(constant_id = 17) const bool GUARDED = false;

// Under a guard, the largest float stands for a score that would make all weights of its row NaN.
#define SPOILED uintBitsToFloat(0x7F7FFFFFu)
#define LARGEST_SCORE uintBitsToFloat(0x7F7FFFFEu)

#define TYPE(kind) (kind & 255)
#define VECTORS(kind) ((kind & 256) != 0)    // four columns are one load
#define ROWS_EQUAL(kind) ((kind & 512) != 0)
#define OCTETS(kind) ((kind & 1024) != 0)    // eight columns of float16 are one load

struct View {
    uint64_t storage;
    uint offset;
    uint row_stride;
    uint column_stride;
    uint batch_strides[MAX_AXES];
};

PARAMS {
    View views[VIEWS];
    uint64_t carry;
    uint64_t relay;
    Divisor batch_sizes[MAX_AXES];
    Divisor query_tiles;
    Divisor value_blocks;
    uint tile_count;
    uint query_count;
    uint key_count;
    uint head_size;
    uint value_size;
    uint key_begin; // this launch's share of the keys
    uint key_end;
    int causal_offset;
    int window;
    float scale;
    float softcap;
    float fill;
    float score_floor;
    uint keep_when;
    float empty_row;
    Fault fault;
};

// This workgroup's place, and the keys that any of its queries can see.
uint batch, first_query, value_block;
uint starts[VIEWS];
uint seen_begin, seen_end;
int diagonal;

void find_work(uint tile, uint tile_queries) {
    batch = tile;
    value_block = peel(batch, value_blocks);
    // Causal tiles grow with the query, and the long ones should start first.
    first_query = (query_tiles.value - 1 - peel(batch, query_tiles)) * tile_queries;
    uint rest = batch;
    [[unroll]] for (uint view = 0; view < VIEWS; view++) starts[view] = views[view].offset;
    [[unroll]] for (uint axis = 0; axis < MAX_AXES; axis++) {
        uint position = peel(rest, batch_sizes[axis]);
        [[unroll]] for (uint view = 0; view < VIEWS; view++) starts[view] += position * views[view].batch_strides[axis];
    }
    int begin = int(key_begin), end = int(key_end);
    diagonal = causal_offset;
    if (VIEW7 != 0) {
        int64_t length = load_int(views[LENGTHS].storage, starts[LENGTHS], TYPE(VIEW7));
        if (uint64_t(length) > key_count) {
            report_fault(fault, length);
            length = 0;
        }
        end = min(end, int(length));
        diagonal = int(length) - int(query_count);
    }
    if (CAUSAL) {
        // Rounded down, so that a mask's vectors stay aligned.
        begin = max(begin, (int(first_query) + diagonal - window + 1) & ~3);
        end = min(end, int(min(first_query + tile_queries, query_count)) + diagonal);
    }
    seen_begin = begin;
    seen_end = max(begin, end);
}

// Up to four neighbours in a row, with zeros from column `end` on. With VECTORS, the row must hold all four.
vec4 load_columns(uint view, uint kind, uint row, uint column, uint count, uint end) {
    uint index = starts[view] + row * views[view].row_stride;
    if (VECTORS(kind)) return load_real4_if(column < end, views[view].storage, index + column, TYPE(kind));
    vec4 value;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        uint at = index + (column + i) * views[view].column_stride;
        value[i] = load_real_if(i < count && column + i < end, views[view].storage, at, TYPE(kind));
    }
    return value;
}

vec4 load_quad(uint view, uint kind, uint row, uint column, uint end) {
    return load_columns(view, kind, row, column, 4, end);
}

// What changes the scores of one query and up to four neighbouring keys.
struct Masks {
    bvec4 filled;
    vec4 biases[2];
    vec4 factors;
};

#define NO_MASKS Masks(bvec4(false), vec4[](vec4(0), vec4(0)), vec4(1))

// `masks` holds those of an earlier query for the same keys, unless this is the `first`.
void load_masks(inout Masks masks, bool first, uint query, uint key, uint count) {
    uint row = min(query, query_count - 1);
    if (VIEW4 != 0 && (first || !ROWS_EQUAL(VIEW4))) {
        uint index = starts[KEEP] + row * views[KEEP].row_stride;
        if (VECTORS(VIEW4)) {
            uint bytes = Bits32(views[KEEP].storage + index + min(key, key_count - 4)).value;
            masks.filled = notEqual(min(uvec4(bytes) >> uvec4(0, 8, 16, 24) & 255, 1), uvec4(keep_when));
        } else {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                uint at = index + min(key + i, key_count - 1) * views[KEEP].column_stride;
                if (i < count) masks.filled[i] = min(uint(Bits8(views[KEEP].storage + at).value), 1) != keep_when;
            }
        }
    }
    if (VIEW5 != 0 && (first || !ROWS_EQUAL(VIEW5))) masks.biases[0] = load_columns(BIAS, VIEW5, row, key, count, key_count);
    if (VIEW6 != 0 && (first || !ROWS_EQUAL(VIEW6))) masks.biases[1] = load_columns(BIAS + 1, VIEW6, row, key, count, key_count);
    if (VIEW9 != 0 && (first || !ROWS_EQUAL(VIEW9))) masks.factors = load_columns(FACTORS, VIEW9, row, key, count, key_count);
}

vec4 to_scores(vec4 products, Masks masks) {
    vec4 scores = products * scale;
    if (VIEW9 != 0) scores = DIVIDES ? scores / masks.factors : scores * masks.factors;
    if (CAPPED) {
        [[unroll]] for (uint i = 0; i < 4; i++) scores[i] = softcap * hyperbolic_tangent(scores[i] / softcap);
    }
    if (VIEW4 != 0 && BIASES_BEFORE_FILL == 0) scores = mix(scores, vec4(fill), masks.filled);
    if (VIEW5 != 0) scores += masks.biases[0];
    if (VIEW4 != 0 && BIASES_BEFORE_FILL == 1) scores = mix(scores, vec4(fill), masks.filled);
    if (VIEW6 != 0) scores += masks.biases[1];
    if (VIEW4 != 0 && BIASES_BEFORE_FILL == 2) scores = mix(scores, vec4(fill), masks.filled);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (FLOORED) scores[i] = nan_max(scores[i], score_floor);
        if (GUARDED) {
            bool spoils = is_nan(scores[i]) || floatBitsToUint(scores[i]) == 0x7F800000u;
            scores[i] = spoils ? SPOILED : min(scores[i], LARGEST_SCORE);
        }
    }
    return scores;
}

bool is_seen(uint query, uint key) {
    int behind = int(query) + diagonal - int(key);
    return key < seen_end && (!CAUSAL || uint(behind) < uint(window));
}

// What a row's exponents are relative to. Without a score yet, -inf - -inf would give NaN.
float reference_of(float peak) { return peak < -3.4028234e38 ? 0.0 : peak; }

// `sums` and `total` are weighted by exp(score - peak). The carry keeps all three for every four columns.
void store_quad(uint query, uint column, vec4 sums, float peak, float total) {
    if (query >= query_count || column >= value_size) return;
    if (READS_CARRY || WRITES_CARRY) {
        Floats carried = Floats(carry + ((batch * query_count + query) * ((value_size + 3) / 4) + column / 4) * 24);
        if (READS_CARRY) {
            float joint_peak = max(peak, carried.values[4]), reference = reference_of(joint_peak);
            float mine = exp(peak - reference), earlier = exp(carried.values[4] - reference);
            [[unroll]] for (uint i = 0; i < 4; i++) sums[i] = sums[i] * mine + carried.values[i] * earlier;
            total = total * mine + carried.values[5] * earlier;
            peak = joint_peak;
        }
        if (WRITES_CARRY) {
            [[unroll]] for (uint i = 0; i < 4; i++) carried.values[i] = sums[i];
            carried.values[4] = peak;
            carried.values[5] = total;
            return;
        }
    }
    if (VIEW8 != 0) {
        float sink = load_real(views[SINKS].storage, starts[SINKS], TYPE(VIEW8));
        float reference = reference_of(max(peak, sink)), kept = exp(peak - reference);
        sums *= kept;
        total = total * kept + exp(sink - reference);
    }
    vec4 value = total == 0.0 ? vec4(empty_row) : sums / total;
    if (GUARDED && (total == 0.0 || peak == SPOILED)) {
        // The guard makes every weight 0, and 0 times a value that is not finite is still NaN.
        [[unroll]] for (uint i = 0; i < 4; i++) value[i] = is_finite(sums[i]) ? 0.0 : NOT_A_NUMBER;
    }
    uint index = starts[RESULT] + query * views[RESULT].row_stride;
    if (VECTORS(VIEW3)) {
        store_real4(views[RESULT].storage, index + column, TYPE(VIEW3), value);
        return;
    }
    [[unroll]] for (uint i = 0; i < 4; i++) {
        uint at = index + (column + i) * views[RESULT].column_stride;
        if (column + i < value_size) store_real(views[RESULT].storage, at, TYPE(VIEW3), value[i]);
    }
}

#endif
