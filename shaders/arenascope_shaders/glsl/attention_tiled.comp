#version 460
// Attention for a tile of queries: two register-blocked products for each tile of keys, with the weights passed
// from one to the other in shared memory. Heads are staged CHUNK elements at a time, so any size fits.
#include "attention.glsl"
#include "tile.glsl"

layout(constant_id = 20) const uint THREADS = 128;
layout(constant_id = 21) const uint THREAD_QUERIES = 4;
layout(constant_id = 22) const uint THREAD_KEYS = 4;
layout(constant_id = 23) const uint VALUE_CHUNKS = 1; // of 32 columns
layout(constant_id = 24) const uint UNROLL = 1; // a divisor of CHUNK
layout(constant_id = 25) const uint ACROSS = 8; // invocations that share a query
layout(constant_id = 26) const bool ONE_CHUNK = false; // in a head, so that the queries are staged only once
layout(constant_id = 27) const bool PREFETCH = true;   // it hides the wait for memory, and takes registers

layout(local_size_x_id = 20) in;

#define CHUNK 32

const uint DOWN = THREADS / ACROSS;
const uint QUERY_QUADS = THREAD_QUERIES / 4;
const uint KEY_QUADS = THREAD_KEYS / 4;
const uint TILE_QUERIES = DOWN * THREAD_QUERIES;
const uint TILE_KEYS = ACROSS * THREAD_KEYS;
const uint STRIP = ACROSS * 4; // the columns of the values that are staged at a time
const uint STRIPS = VALUE_CHUNKS * CHUNK / STRIP;

shared vec4 query_tile[TILE_VECTORS(TILE_QUERIES, CHUNK)];
shared vec4 key_tile[TILE_VECTORS(TILE_KEYS, CHUNK)];
shared vec4 value_tile[TILE_VECTORS(STRIP, TILE_KEYS)];
shared vec4 weight_tile[TILE_VECTORS(TILE_QUERIES, TILE_KEYS)];
shared vec4 exchange[ACROSS][TILE_QUERIES / 4 + 2];

#define LINES(view) (view == QUERIES ? TILE_QUERIES : TILE_KEYS)
#define QUADS(view) (view == VALUES ? ACROSS : CHUNK / 4)
#define APART(view) (THREADS / QUADS(view)) // the rows from one of an invocation's units to the next
#define UNITS(view) (LINES(view) / APART(view))

// A chunk is named by its first row and column. Each invocation moves a few units of four columns.
uvec2 awaited[3];
vec4 prefetched[3][8];

// Rows past the end are zeros: the unused part of a cache may hold NaN.
vec4 load_unit(uint view, uvec2 chunk, uint unit) {
    uint thread = gl_LocalInvocationID.x, row = chunk.x + thread / QUADS(view) + unit * APART(view);
    uint kind = view == QUERIES ? VIEW0 : view == KEYS ? VIEW1 : VIEW2;
    uint size = view == VALUES ? value_size : head_size;
    bool wanted = row < (view == QUERIES ? query_count : seen_end);
    return load_quad(view, kind, row, chunk.y + thread % QUADS(view) * 4, wanted ? size : 0);
}

void stash_unit(uint view, uint unit, vec4 value) {
    uint line = gl_LocalInvocationID.x / QUADS(view), quad = gl_LocalInvocationID.x % QUADS(view);
    if (view == VALUES) value_tile[TILE_INDEX(STRIP, line, quad) + TILE_INDEX(STRIP, unit * APART(view), 0)] = value;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        uint index = TILE_INDEX(LINES(view), quad * 4, line / 4) + TILE_INDEX(LINES(view), i, unit * APART(view) / 4);
        if (view == QUERIES) query_tile[index][line % 4] = value[i];
        if (view == KEYS) key_tile[index][line % 4] = value[i];
    }
}

void prefetch(uint view, uvec2 chunk) {
    awaited[view] = chunk;
    [[unroll]] for (uint unit = 0; unit < UNITS(view); unit++) {
        if (PREFETCH) prefetched[view][unit] = load_unit(view, chunk, unit);
    }
}

// The prefetched chunk goes to shared memory, and the `next` one sets out from memory.
void stage(uint view, uvec2 next) {
    [[unroll]] for (uint unit = 0; unit < UNITS(view); unit++) {
        stash_unit(view, unit, PREFETCH ? prefetched[view][unit] : load_unit(view, awaited[view], unit));
    }
    if (view != QUERIES || !ONE_CHUNK) prefetch(view, next);
}

void main() {
    if (group_index() >= tile_count) return;
    find_work(group_index(), TILE_QUERIES);
    uvec2 position = grid_position(gl_LocalInvocationID.x, ACROSS);
    uint down = position.x, across = position.y;
#define QUERY(row) (first_query + ((row) / 4 * DOWN + down) * 4 + (row) % 4)
#define KEY(quad) (first_key + ((quad) * ACROSS + across) * 4)

    vec4 sums[THREAD_QUERIES][STRIPS];
    vec4 peaks[QUERY_QUADS], totals[QUERY_QUADS]; // a total covers only this invocation's keys
    [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
        [[unroll]] for (uint strip = 0; strip < STRIPS; strip++) sums[row][strip] = vec4(0);
        peaks[row / 4][row % 4] = -INFINITY;
        totals[row / 4][row % 4] = 0.0;
    }

    uint first_value = value_block * STRIPS * STRIP;
    prefetch(QUERIES, uvec2(first_query, 0));
    prefetch(KEYS, uvec2(seen_begin, 0));
    prefetch(VALUES, uvec2(seen_begin, first_value));
    if (ONE_CHUNK) stage(QUERIES, uvec2(0));

    for (uint first_key = seen_begin; first_key < seen_end; first_key += TILE_KEYS) {
        Masks masks[KEY_QUADS];
        [[unroll]] for (uint quad = 0; quad < KEY_QUADS; quad++) load_masks(masks[quad], true, QUERY(0), KEY(quad), 4);
        vec4 scores[THREAD_QUERIES][KEY_QUADS];
        [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
            [[unroll]] for (uint quad = 0; quad < KEY_QUADS; quad++) scores[row][quad] = vec4(0);
        }
        for (uint first = 0; first < (ONE_CHUNK ? CHUNK : head_size); first += CHUNK) {
            bool last = ONE_CHUNK || first + CHUNK >= head_size;
            if (first > 0) barrier();
            stage(KEYS, last ? uvec2(first_key + TILE_KEYS, 0) : uvec2(first_key, first + CHUNK));
            if (!ONE_CHUNK) stage(QUERIES, uvec2(first_query, last ? 0 : first + CHUNK));
            barrier();
            [[dont_unroll]] for (uint base = 0; base < CHUNK; base += UNROLL) {
                [[unroll]] for (uint step = 0; step < UNROLL; step++) {
                    vec4 queries[QUERY_QUADS];
                    [[unroll]] for (uint quad = 0; quad < QUERY_QUADS; quad++) {
                        queries[quad] = query_tile[
                            TILE_INDEX(TILE_QUERIES, base, down) + TILE_INDEX(TILE_QUERIES, step, quad * DOWN)];
                    }
                    [[unroll]] for (uint quad = 0; quad < KEY_QUADS; quad++) {
                        vec4 keys = key_tile[
                            TILE_INDEX(TILE_KEYS, base, across) + TILE_INDEX(TILE_KEYS, step, quad * ACROSS)];
                        [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
                            scores[row][quad] = fma(vec4(queries[row / 4][row % 4]), keys, scores[row][quad]);
                        }
                    }
                }
            }
        }

        [[unroll]] for (uint quad = 0; quad < KEY_QUADS; quad++) {
            [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
                if (row > 0) load_masks(masks[quad], false, QUERY(row), KEY(quad), 4);
                scores[row][quad] = to_scores(scores[row][quad], masks[quad]);
            }
        }
        // Every query sees every key of the tile if that holds in its two far corners.
        if (!is_seen(first_query, first_key + TILE_KEYS - 1) || !is_seen(first_query + TILE_QUERIES - 1, first_key)) {
            [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
                [[unroll]] for (uint key = 0; key < THREAD_KEYS; key++) {
                    if (!is_seen(QUERY(row), KEY(key / 4) + key % 4)) scores[row][key / 4][key % 4] = -INFINITY;
                }
            }
        }

        [[unroll]] for (uint quad = 0; quad < QUERY_QUADS; quad++) {
            vec4 peak = peaks[quad];
            [[unroll]] for (uint i = 0; i < 4; i++) {
                [[unroll]] for (uint key = 0; key < THREAD_KEYS; key++) {
                    peak[i] = max(peak[i], scores[quad * 4 + i][key / 4][key % 4]);
                }
            }
            exchange[across][quad * DOWN + down] = peak;
        }
        barrier();
        [[unroll]] for (uint quad = 0; quad < QUERY_QUADS; quad++) {
            vec4 peak = exchange[0][quad * DOWN + down];
            for (uint other = 1; other < ACROSS; other++) peak = max(peak, exchange[other][quad * DOWN + down]);
            vec4 reference;
            [[unroll]] for (uint i = 0; i < 4; i++) reference[i] = reference_of(peak[i]);
            vec4 shrink = exp(peaks[quad] - reference);
            peaks[quad] = peak;
            totals[quad] *= shrink;
            [[unroll]] for (uint i = 0; i < 4; i++) {
                [[unroll]] for (uint strip = 0; strip < STRIPS; strip++) sums[quad * 4 + i][strip] *= shrink[i];
            }
            [[unroll]] for (uint key = 0; key < THREAD_KEYS; key++) {
                vec4 weights;
                [[unroll]] for (uint i = 0; i < 4; i++) weights[i] = scores[quad * 4 + i][key / 4][key % 4];
                weights = exp(weights - reference);
                totals[quad] += weights;
                weight_tile[TILE_INDEX(TILE_QUERIES, across * 4, down)
                    + TILE_INDEX(TILE_QUERIES, key / 4 * ACROSS * 4 + key % 4, quad * DOWN)] = weights;
            }
        }

        [[unroll]] for (uint strip = 0; strip < STRIPS; strip++) {
            uint next = (strip + 1) % STRIPS;
            if (strip > 0) barrier();
            stage(VALUES, uvec2(first_key + (next == 0 ? TILE_KEYS : 0), first_value + next * STRIP));
            barrier();
            [[dont_unroll]] for (uint base = 0; base < TILE_KEYS; base += UNROLL) {
                [[unroll]] for (uint step = 0; step < UNROLL; step++) {
                    vec4 values = value_tile[TILE_INDEX(STRIP, base, across) + TILE_INDEX(STRIP, step, 0)];
                    [[unroll]] for (uint quad = 0; quad < QUERY_QUADS; quad++) {
                        vec4 weights = weight_tile[
                            TILE_INDEX(TILE_QUERIES, base, down) + TILE_INDEX(TILE_QUERIES, step, quad * DOWN)];
                        [[unroll]] for (uint i = 0; i < 4; i++) {
                            sums[quad * 4 + i][strip] = fma(vec4(weights[i]), values, sums[quad * 4 + i][strip]);
                        }
                    }
                }
            }
        }
    }

    [[unroll]] for (uint quad = 0; quad < QUERY_QUADS; quad++) exchange[across][quad * DOWN + down] = totals[quad];
    barrier();
    // The rows move up through the registers, so that storing is compiled once and not for every row.
    [[dont_unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
        float total = 0.0;
        for (uint other = 0; other < ACROSS; other++) total += exchange[other][row / 4 * DOWN + down][row % 4];
        [[unroll]] for (uint strip = 0; strip < STRIPS; strip++) {
            uint column = first_value + strip * STRIP + across * 4;
            store_quad(QUERY(row), column, sums[0][strip], peaks[0][0], total);
        }
        [[unroll]] for (uint i = 1; i < THREAD_QUERIES; i++) {
            [[unroll]] for (uint strip = 0; strip < STRIPS; strip++) sums[i - 1][strip] = sums[i][strip];
            peaks[(i - 1) / 4][(i - 1) % 4] = peaks[i / 4][i % 4];
        }
    }
}
