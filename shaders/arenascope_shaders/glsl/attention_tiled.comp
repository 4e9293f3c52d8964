#version 460
// Attention for a tile of queries: two register-blocked products for each tile of keys, with the weights passed
// from one to the other in shared memory. Heads are staged CHUNK elements at a time, so any size fits.
#include "attention.glsl"
#include "tile.glsl"

layout(constant_id = 20) const uint THREADS = 128;
layout(constant_id = 21) const uint THREAD_QUERIES = 4;
layout(constant_id = 22) const uint THREAD_KEYS = 4;
layout(constant_id = 23) const uint VALUE_CHUNKS = 1;
layout(constant_id = 24) const uint UNROLL = 1; // a divisor of CHUNK

layout(local_size_x_id = 20) in;

#define CHUNK 32
#define ACROSS 8 // invocations that share a query

const uint DOWN = THREADS / ACROSS;
const uint QUERY_QUADS = THREAD_QUERIES / 4;
const uint KEY_QUADS = THREAD_KEYS / 4;
const uint TILE_QUERIES = DOWN * THREAD_QUERIES;
const uint TILE_KEYS = ACROSS * THREAD_KEYS;

shared vec4 query_tile[TILE_VECTORS(TILE_QUERIES, CHUNK)];
shared vec4 key_tile[TILE_VECTORS(TILE_KEYS, CHUNK)];
shared vec4 value_tile[TILE_VECTORS(CHUNK, TILE_KEYS)];
shared vec4 weight_tile[TILE_VECTORS(TILE_QUERIES, TILE_KEYS)];
shared vec4 exchange[ACROSS][TILE_QUERIES / 4 + 2];

// One chunk of `lines` rows from `first` on. Rows from `end` on are zeros: unused cache entries may hold NaN.
void stage(uint view, uint kind, uint lines, uint first, uint end, uint first_column, uint size) {
    uint quad = gl_LocalInvocationID.x % ACROSS;
    uint together = min(UNROLL, lines / DOWN);
    for (uint base = 0; base < lines; base += together * DOWN) {
        vec4 loaded[UNROLL];
        uint first_line = base + gl_LocalInvocationID.x / ACROSS;
        [[unroll]] for (uint i = 0; i < together; i++) {
            uint row = first + first_line + i * DOWN;
            loaded[i] = load_quad(view, kind, row, first_column + quad * 4, row < end ? size : 0);
        }
        [[unroll]] for (uint i = 0; i < together; i++) {
            uint line = first_line + i * DOWN;
            if (view == VALUES) value_tile[TILE_INDEX(CHUNK, line, quad)] = loaded[i];
            [[unroll]] for (uint j = 0; j < 4; j++) {
                uint index = TILE_INDEX(lines, quad * 4, line / 4) + j * (lines / 4);
                if (view == QUERIES) query_tile[index][line % 4] = loaded[i][j];
                if (view == KEYS) key_tile[index][line % 4] = loaded[i][j];
            }
        }
    }
}

void stage_values(uint first_key, uint chunk) {
    stage(VALUES, VIEW2, TILE_KEYS, first_key, seen_end, (value_block * VALUE_CHUNKS + chunk) * CHUNK, value_size);
}

void main() {
    if (group_index() >= tile_count) return;
    find_work(TILE_QUERIES);
    uvec2 position = grid_position(gl_LocalInvocationID.x, ACROSS);
    uint down = position.x, across = position.y;
#define QUERY(row) (first_query + ((row) / 4 * DOWN + down) * 4 + (row) % 4)
#define KEY(quad) (first_key + ((quad) * ACROSS + across) * 4)

    vec4 sums[THREAD_QUERIES][VALUE_CHUNKS];
    vec4 peaks[QUERY_QUADS], totals[QUERY_QUADS]; // a total covers only this invocation's keys
    [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
        [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) sums[row][chunk] = vec4(0);
        peaks[row / 4][row % 4] = -INFINITY;
        totals[row / 4][row % 4] = 0.0;
    }

    for (uint first_key = seen_begin; first_key < seen_end; first_key += TILE_KEYS) {
        vec4 scores[THREAD_QUERIES][KEY_QUADS];
        [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
            [[unroll]] for (uint quad = 0; quad < KEY_QUADS; quad++) scores[row][quad] = vec4(0);
        }
        for (uint first = 0; first < max(head_size, 1); first += CHUNK) {
            barrier();
            if (head_size > CHUNK || first_key == seen_begin) {
                stage(QUERIES, VIEW0, TILE_QUERIES, first_query, query_count, first, head_size);
            }
            stage(KEYS, VIEW1, TILE_KEYS, first_key, seen_end, first, head_size);
            if (first == 0) stage_values(first_key, 0);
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
            Masks masks;
            [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
                load_masks(masks, row == 0, QUERY(row), KEY(quad), 4);
                scores[row][quad] = to_scores(scores[row][quad], masks);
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
                [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) sums[quad * 4 + i][chunk] *= shrink[i];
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

        [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
            if (chunk > 0) {
                barrier();
                stage_values(first_key, chunk);
            }
            barrier();
            [[dont_unroll]] for (uint base = 0; base < TILE_KEYS; base += UNROLL) {
                [[unroll]] for (uint step = 0; step < UNROLL; step++) {
                    vec4 values = value_tile[TILE_INDEX(CHUNK, base, across) + TILE_INDEX(CHUNK, step, 0)];
                    [[unroll]] for (uint quad = 0; quad < QUERY_QUADS; quad++) {
                        vec4 weights = weight_tile[
                            TILE_INDEX(TILE_QUERIES, base, down) + TILE_INDEX(TILE_QUERIES, step, quad * DOWN)];
                        [[unroll]] for (uint i = 0; i < 4; i++) {
                            sums[quad * 4 + i][chunk] = fma(vec4(weights[i]), values, sums[quad * 4 + i][chunk]);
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
        [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
            uint column = (value_block * VALUE_CHUNKS + chunk) * CHUNK + across * 4;
            store_quad(QUERY(row), column, sums[0][chunk], peaks[0][0], total);
        }
        [[unroll]] for (uint i = 1; i < THREAD_QUERIES; i++) {
            [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) sums[i - 1][chunk] = sums[i][chunk];
            peaks[(i - 1) / 4][(i - 1) % 4] = peaks[i / 4][i % 4];
        }
    }
}
