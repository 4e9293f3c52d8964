#version 460
// Float16 attention with both products on the matrix units. Each subgroup keeps its queries and their sums in
// registers. The scores pass through shared memory, where the lanes turn them into weights in place.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "matrices.glsl"

#include "attention.glsl"

layout(constant_id = 23) const uint VALUE_CHUNKS = 1; // of 32 columns
layout(constant_id = 24) const uint HEAD = 64;        // its size, rounded up to whole matrices
layout(constant_id = 25) const uint DOWN = 1;         // a subgroup's matrices of queries
layout(constant_id = 26) const uint TILE_KEYS = 32;

// Weights are at most 1. Times this power of two, float16 keeps the digits of small ones too.
#define WEIGHT_EXPONENT 14
#define LOG2_E 1.4426950409

const uint COLUMNS = VALUE_CHUNKS * 32;
const uint TILE_QUERIES = SUBGROUPS * DOWN * SIDE;
const uint TEAM = TILE_KEYS / 8;              // the lanes that share a query, with eight keys each
const uint ROWS = DOWN * SIDE * TEAM / LANES; // the queries of a lane

const uint SCORE_PITCH = TILE_KEYS / 4 + 1;
const uint VALUES_AT = TILE_KEYS * PITCH(HEAD);
const uint SCORES_AT = VALUES_AT + TILE_KEYS * PITCH(COLUMNS);
shared uvec4 octets[LARGER(SCORES_AT + TILE_QUERIES * SCORE_PITCH, TILE_QUERIES * PITCH(HEAD))];
shared float shrinks[TILE_QUERIES];

#define WIDTH(view) (view == VALUES ? COLUMNS : HEAD)
#define COUNT(view) ((view == QUERIES ? TILE_QUERIES : TILE_KEYS) * WIDTH(view) / 8) // of a tile's octets
#define UNITS(view) CEIL_DIV(COUNT(view), THREADS)

uvec4 prefetched[3][8];

// Rows past the end are zeros: the unused part of a cache may hold NaN.
uvec4 load_unit(uint view, uint first_row, uint unit) {
    uint octet = gl_LocalInvocationID.x + unit * THREADS, row = first_row + octet / (WIDTH(view) / 8);
    uint column = octet % (WIDTH(view) / 8) * 8 + (view == VALUES ? value_block * COLUMNS : 0);
    uint kind = view == QUERIES ? VIEW0 : view == KEYS ? VIEW1 : VIEW2;
    bool wanted = octet < COUNT(view) && row < (view == QUERIES ? query_count : seen_end);
    uint end = !wanted ? 0 : view == VALUES ? value_size : head_size;
    uvec4 value = uvec4(0);
    if (!OCTETS(kind)) {
        vec4 low = load_quad(view, kind, row, column, end), high = load_quad(view, kind, row, column + 4, end);
        value = uvec4(packHalf2x16(low.xy), packHalf2x16(low.zw), packHalf2x16(high.xy), packHalf2x16(high.zw));
    } else if (column < end) {
        value = load_octet(views[view].storage, starts[view] + row * views[view].row_stride + column);
    }
    return value;
}

void stash_unit(uint view, uint unit, uvec4 value) {
    uint octet = gl_LocalInvocationID.x + unit * THREADS;
    if (octet < COUNT(view)) octets[(view == VALUES ? VALUES_AT : 0) + octet + octet / (WIDTH(view) / 8)] = value;
}

void prefetch(uint view, uint first_key) {
    [[unroll]] for (uint unit = 0; unit < UNITS(view); unit++) prefetched[view][unit] = load_unit(view, first_key, unit);
}

void stage(uint view, uint next_key) {
    [[unroll]] for (uint unit = 0; unit < UNITS(view); unit++) stash_unit(view, unit, prefetched[view][unit]);
    prefetch(view, next_key);
}

float largest(vec4 x) { return max(max(x.x, x.y), max(x.z, x.w)); }

void main() {
    if (group_index() >= tile_count) return;
    find_work(group_index(), TILE_QUERIES);
    // Neighbouring lanes take different rows, which spreads their reads over the banks.
    uint lane = gl_SubgroupInvocationID, member = lane / 2 % TEAM, block = gl_SubgroupID * DOWN * SIDE;
    uint block_at = SCORES_AT + block * SCORE_PITCH;
#define ROW(row) (block + lane % 2 + lane / (2 * TEAM) * 2 + (row) * (LANES / TEAM))
#define ROW_AT(row) (SCORES_AT + ROW(row) * SCORE_PITCH)

    prefetch(KEYS, seen_begin);
    prefetch(VALUES, seen_begin);
    [[unroll]] for (uint unit = 0; unit < UNITS(QUERIES); unit++) stash_unit(QUERIES, unit, load_unit(QUERIES, first_query, unit));
    barrier();
    const uint steps = HEAD / SIDE, across = COLUMNS / SIDE;
    Left queries[DOWN * steps];
    [[unroll]] for (uint i = 0; i < DOWN * steps; i++) {
        coopMatLoad(queries[i], octets, (block + i / steps * SIDE) * PITCH(HEAD) + i % steps * SIDE / 8, PITCH(HEAD), ROW_MAJOR);
    }
    Sums sums[DOWN * across];
    [[unroll]] for (uint i = 0; i < DOWN * across; i++) sums[i] = Sums(0.0);
    float peaks[ROWS], totals[ROWS]; // a total covers only this lane's keys
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        peaks[row] = -INFINITY;
        totals[row] = 0.0;
    }

    [[dont_unroll]] for (uint first_key = seen_begin; first_key < seen_end; first_key += TILE_KEYS) {
        barrier();
        stage(KEYS, first_key + TILE_KEYS);
        stage(VALUES, first_key + TILE_KEYS);
        barrier();
        uint key = first_key + member * 8;
        Masks masks[2] = {NO_MASKS, NO_MASKS};
        [[unroll]] for (uint quad = 0; quad < 2; quad++) load_masks(masks[quad], true, first_query + ROW(0), key + quad * 4, 4);

        [[unroll]] for (uint j = 0; j < TILE_KEYS; j += SIDE) {
            Sums products[DOWN];
            [[unroll]] for (uint i = 0; i < DOWN; i++) products[i] = Sums(0.0);
            [[unroll]] for (uint step = 0; step < steps; step++) {
                Right keys;
                coopMatLoad(keys, octets, j * PITCH(HEAD) + step * SIDE / 8, PITCH(HEAD), COLUMN_MAJOR);
                [[unroll]] for (uint i = 0; i < DOWN; i++) products[i] = coopMatMulAdd(queries[i * steps + step], keys, products[i]);
            }
            [[unroll]] for (uint i = 0; i < DOWN; i++) {
                coopMatStore(products[i], octets, block_at + i * SIDE * SCORE_PITCH + j / 4, SCORE_PITCH, ROW_MAJOR);
            }
        }
        SYNCHRONIZE_SUBGROUP;

        vec4 scores[ROWS * 2];
        [[unroll]] for (uint i = 0; i < ROWS * 2; i++) {
            if (i >= 2) load_masks(masks[i % 2], false, first_query + ROW(i / 2), key + i % 2 * 4, 4);
            scores[i] = to_scores(uintBitsToFloat(octets[ROW_AT(i / 2) + member * 2 + i % 2]), masks[i % 2]);
        }
        // Every query sees every key of the tile if that holds in its two far corners.
        if (!is_seen(first_query, first_key + TILE_KEYS - 1) || !is_seen(first_query + TILE_QUERIES - 1, first_key)) {
            [[unroll]] for (uint i = 0; i < ROWS * 8; i++) {
                if (!is_seen(first_query + ROW(i / 8), key + i % 8)) scores[i / 4][i % 4] = -INFINITY;
            }
        }
        SYNCHRONIZE_SUBGROUP;
        [[unroll]] for (uint row = 0; row < ROWS; row++) {
            float peak = max(peaks[row], largest(max(scores[row * 2], scores[row * 2 + 1])));
            [[unroll]] for (uint other = 1; other < TEAM; other *= 2) peak = max(peak, subgroupShuffleXor(peak, 2 * other));
            float reference = reference_of(peak), shrink = exp(peaks[row] - reference);
            precise vec4 low = scores[row * 2] - reference, high = scores[row * 2 + 1] - reference;
            vec4 first = exp2(low * LOG2_E + WEIGHT_EXPONENT), second = exp2(high * LOG2_E + WEIGHT_EXPONENT);
            peaks[row] = peak;
            totals[row] = totals[row] * shrink + dot(first + second, vec4(1));
            if (member == 0) shrinks[ROW(row)] = shrink;
            octets[ROW_AT(row) + member] = uvec4(
                pack_halves(first.xy, FLOAT16), pack_halves(first.zw, FLOAT16),
                pack_halves(second.xy, FLOAT16), pack_halves(second.zw, FLOAT16));
        }
        SYNCHRONIZE_SUBGROUP;

        [[unroll]] for (uint i = 0; i < DOWN; i++) {
            Sums shrink; // with a stride of zero, every column is the same
            coopMatLoad(shrink, shrinks, block + i * SIDE, 0, COLUMN_MAJOR);
            [[unroll]] for (uint j = 0; j < across; j++) sums[i * across + j] = sums[i * across + j] * shrink;
        }
        [[unroll]] for (uint step = 0; step < TILE_KEYS; step += SIDE) {
            Left weights[DOWN];
            [[unroll]] for (uint i = 0; i < DOWN; i++) {
                coopMatLoad(weights[i], octets, block_at + i * SIDE * SCORE_PITCH + step / 8, SCORE_PITCH, ROW_MAJOR);
            }
            [[unroll]] for (uint j = 0; j < across; j++) {
                Right values;
                coopMatLoad(values, octets, VALUES_AT + step * PITCH(COLUMNS) + j * SIDE / 8, PITCH(COLUMNS), ROW_MAJOR);
                [[unroll]] for (uint i = 0; i < DOWN; i++) sums[i * across + j] = coopMatMulAdd(weights[i], values, sums[i * across + j]);
            }
        }
    }

    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        [[unroll]] for (uint other = 1; other < TEAM; other *= 2) totals[row] += subgroupShuffleXor(totals[row], 2 * other);
    }
    barrier(); // with no key to see, other subgroups may still be reading their queries
    const float unscale = 1.0 / (1 << WEIGHT_EXPONENT);
    [[dont_unroll]] for (uint first = 0; first < COLUMNS; first += TILE_KEYS) {
        SYNCHRONIZE_SUBGROUP;
        [[unroll]] for (uint i = 0; i < DOWN * across; i++) {
            uint column = i % across * SIDE, index = block_at + i / across * SIDE * SCORE_PITCH + column % TILE_KEYS / 4;
            if (column / TILE_KEYS * TILE_KEYS == first) coopMatStore(sums[i], octets, index, SCORE_PITCH, ROW_MAJOR);
        }
        SYNCHRONIZE_SUBGROUP;
        [[unroll]] for (uint i = 0; i < ROWS * 2; i++) {
            uint quad = i % 2 * TEAM + member, column = first + quad * 4;
            vec4 value = uintBitsToFloat(octets[ROW_AT(i / 2) + quad]) * unscale;
            if (column < COLUMNS) store_quad(first_query + ROW(i / 2), value_block * COLUMNS + column, value, peaks[i / 2], totals[i / 2] * unscale);
        }
    }
}
