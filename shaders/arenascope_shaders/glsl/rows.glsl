// What softmax and the norms share: two statistics of each row, the second relative to the first, and then
// a pass that rewrites the row. A team of LANES invocations takes one piece of a row. Where a row has
// several pieces, one dispatch measures them and the next merges the measurements and rewrites.
//
// The including file defines the functions declared below.
#include "memory.glsl"
#include "math.glsl"

#define GROUP_SIZE 256
#define MAX_ROW_RANK 4
#define MAX_COLUMN_RANK 3
#define MAX_CACHED 8

const uint STAGE_WHOLE = 0;
const uint STAGE_MEASURE = 1;
const uint STAGE_REWRITE = 2;

// A view's constant is its type, plus one of these bits if a unit's elements are not one load. 0 is no view.
const uint REPEATED = 256;
const uint GATHERED = 512;

layout(local_size_x = GROUP_SIZE) in;

layout(constant_id = 0) const uint STAGE = 0;
layout(constant_id = 1) const uint LANES = 1;  // a power of two
layout(constant_id = 2) const uint WIDTH = 1;  // elements in one unit: 1 or 4
layout(constant_id = 3) const uint CACHED = 0; // units that an invocation keeps in registers
layout(constant_id = 4) const uint ROW_RANK = 1;
layout(constant_id = 5) const uint COLUMN_RANK = 1;
layout(constant_id = 6) const uint SOURCE = FLOAT32;
layout(constant_id = 7) const uint RESULT = FLOAT32;

struct View {
    uint64_t address;
    uint row_strides[MAX_ROW_RANK];
    uint column_strides[MAX_COLUMN_RANK]; // the last is for a whole unit
    uint element_stride;
};

PARAMS {
    View source;
    View result;
    View scale;
    View bias;
    uint64_t measurements; // two floats for each piece
    uint row_sizes[MAX_ROW_RANK];
    uint column_sizes[MAX_COLUMN_RANK];
    uint teams;
    uint pieces;
    uint piece_units;
    uint row_units;
    float epsilon;
};

// The first statistic: folded from `first_identity` with `fold_first`, then finished over so many elements.
float first_identity();
float fold_first(float a, float b);
float weigh_first(float first, float count);
float finish_first(float folded, float count);

// The second is a sum: of these terms over elements, or of measurements moved to the row's first statistic.
float second_term(float x, float first);
float move_second(vec2 measured, float count, float first);

float finish_second(float second, float count);
vec4 rewritten(vec4 x, uint unit, float first, float finished);

uint row_position[MAX_ROW_RANK];

uint element_index(View view, uint unit) {
    uint index = 0;
    [[unroll]] for (uint axis = 0; axis < ROW_RANK; axis++) index += row_position[axis] * view.row_strides[axis];
    [[unroll]] for (uint back = 1; back < COLUMN_RANK; back++) {
        index += unit % column_sizes[COLUMN_RANK - back] * view.column_strides[COLUMN_RANK - back];
        unit /= column_sizes[COLUMN_RANK - back];
    }
    return index + unit * view.column_strides[0];
}

vec4 load_unit(View view, uint kind, uint unit) {
    uint index = element_index(view, unit);
    uint type = IS_HALF(kind % REPEATED) ? kind % REPEATED : FLOAT32;
    if (WIDTH == 4 && kind < REPEATED) return load_float4(view.address, index, type);
    vec4 value = vec4(load_float(view.address, index, type));
    [[unroll]] for (uint i = 1; i < 4; i++) {
        if (kind >= GATHERED) value[i] = load_float(view.address, index + i * view.element_stride, type);
    }
    return value;
}

void store_unit(uint unit, vec4 value) {
    if (WIDTH == 4) store_float4(result.address, element_index(result, unit), RESULT, value);
    else store_float(result.address, element_index(result, unit), RESULT, value.x);
}

shared float exchange[GROUP_SIZE];

// Every invocation of a team gets the same bits, since all fold in the same order.
float fold_team(float value, bool is_first) {
    [[unroll]] for (uint step = 1; step < LANES; step *= 8) {
        uint radix = min(LANES / step, 8);
        uint start = gl_LocalInvocationID.x & ~((radix - 1) * step);
        exchange[gl_LocalInvocationID.x] = value;
        barrier();
        value = exchange[start];
        [[unroll]] for (uint i = 1; i < radix; i++) {
            float other = exchange[start + i * step];
            value = is_first ? fold_first(value, other) : value + other;
        }
        barrier();
    }
    return value;
}

float unit_first(vec4 x) { return WIDTH == 1 ? x.x : fold_first(fold_first(x.x, x.y), fold_first(x.z, x.w)); }

float unit_second(vec4 x, float first) {
    if (WIDTH == 1) return second_term(x.x, first);
    return second_term(x.x, first) + second_term(x.y, first) + (second_term(x.z, first) + second_term(x.w, first));
}

float piece_elements(uint piece) { return float(min(piece_units, row_units - piece * piece_units) * WIDTH); }

vec2 measured(uint team) { return uintBitsToFloat(Bits64(measurements + team * 8).value); }

void main() {
    uint lane = gl_LocalInvocationID.x % LANES;
    uint team = group_index() * (GROUP_SIZE / LANES) + gl_LocalInvocationID.x / LANES;
    uint row = STAGE == STAGE_WHOLE ? team : team / pieces;
    uint piece = STAGE == STAGE_WHOLE ? 0 : team % pieces;

    uint remaining = row;
    [[unroll]] for (uint back = 1; back < ROW_RANK; back++) {
        row_position[ROW_RANK - back] = remaining % row_sizes[ROW_RANK - back];
        remaining /= row_sizes[ROW_RANK - back];
    }
    row_position[0] = remaining;

    // A team past the work has an empty piece: it must still reach the barriers.
    bool working = team < teams;
    uint begin = piece * piece_units + lane;
    uint end = working ? min((piece + 1) * piece_units, row_units) : 0;
    uint uncached = begin + CACHED * LANES;

    vec4 cache[MAX_CACHED];
    // Those past the end repeat the last, so that all loads are in flight together.
    if (begin < end) {
        [[unroll]] for (uint i = 0; i < CACHED; i++) cache[i] = load_unit(source, SOURCE, min(begin + i * LANES, end - 1));
    }

    float first = first_identity(), second = 0.0;
    float row_elements = float(row_units * WIDTH);
    if (STAGE == STAGE_REWRITE) {
        uint count = working ? pieces : 0;
        for (uint other = lane; other < count; other += LANES) {
            first = fold_first(first, weigh_first(measured(row * pieces + other).x, piece_elements(other)));
        }
        first = finish_first(fold_team(first, true), row_elements);
        for (uint other = lane; other < count; other += LANES) {
            second += move_second(measured(row * pieces + other), piece_elements(other), first);
        }
    } else {
        [[unroll]] for (uint i = 0; i < CACHED; i++) {
            if (begin + i * LANES < end) first = fold_first(first, unit_first(cache[i]));
        }
        for (uint unit = uncached; unit < end; unit += LANES) {
            first = fold_first(first, unit_first(load_unit(source, SOURCE, unit)));
        }
        first = finish_first(fold_team(first, true), piece_elements(piece));
        [[unroll]] for (uint i = 0; i < CACHED; i++) {
            if (begin + i * LANES < end) second += unit_second(cache[i], first);
        }
        for (uint unit = uncached; unit < end; unit += LANES) {
            second += unit_second(load_unit(source, SOURCE, unit), first);
        }
    }
    second = fold_team(second, false);

    if (STAGE == STAGE_MEASURE) {
        if (working && lane == 0) Bits64(measurements + team * 8).value = floatBitsToUint(vec2(first, second));
        return;
    }
    float finished = finish_second(second, row_elements);
    if (begin >= end) return;
    [[unroll]] for (uint i = 0; i < CACHED; i++) cache[i] = rewritten(cache[i], min(begin + i * LANES, end - 1), first, finished);
    [[unroll]] for (uint i = 0; i < CACHED; i++) {
        if (begin + i * LANES < end) store_unit(begin + i * LANES, cache[i]);
    }
    for (uint unit = uncached; unit < end; unit += LANES) {
        store_unit(unit, rewritten(load_unit(source, SOURCE, unit), unit, first, finished));
    }
}
