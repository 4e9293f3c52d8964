#version 460
// Attention for a CPU driver, where a load is a slow loop over the lanes and a shuffle is one instruction. Each
// lane has queries of its own. Keys and values are the same for all, so each loads a few and shuffles them round.
#extension GL_KHR_shader_subgroup_shuffle : require

#include "attention.glsl"

layout(constant_id = 20) const uint THREADS = 8; // one subgroup, of at most 32
layout(constant_id = 21) const uint THREAD_QUERIES = 4;
layout(constant_id = 23) const uint VALUE_CHUNKS = 1; // of 32 columns

layout(local_size_x_id = 20) in;

#define TILE_KEYS 32

const uint COLUMNS = VALUE_CHUNKS * 32;

float load_element(uint view, uint kind, uint row, uint column) {
    uint index = starts[view] + row * views[view].row_stride + column * views[view].column_stride;
    return load_real(views[view].storage, index, TYPE(kind));
}

// Arrays move up through the registers, so that a loop over them is compiled once and not for every entry.
void main() {
    if (group_index() >= tile_count) return;
    find_work(group_index(), THREADS * THREAD_QUERIES);
    uint lane = gl_SubgroupInvocationID, first_column = value_block * COLUMNS;
#define QUERY(row) (first_query + (row) * THREADS + lane)

    vec4 sums[THREAD_QUERIES][COLUMNS / 4];
    float peaks[THREAD_QUERIES], totals[THREAD_QUERIES];
    [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
        [[unroll]] for (uint quad = 0; quad < COLUMNS / 4; quad++) sums[row][quad] = vec4(0);
        peaks[row] = -INFINITY;
        totals[row] = 0.0;
    }

    for (uint first_key = seen_begin; first_key < seen_end; first_key += TILE_KEYS) {
        float products[THREAD_QUERIES][TILE_KEYS];
        [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
            [[unroll]] for (uint key = 0; key < TILE_KEYS; key++) products[row][key] = 0.0;
        }
        for (uint at = 0; at < head_size; at++) {
            float keys[TILE_KEYS / THREADS];
            [[unroll]] for (uint i = 0; i < TILE_KEYS / THREADS; i++) {
                keys[i] = load_element(KEYS, VIEW1, min(first_key + i * THREADS + lane, seen_end - 1), at);
            }
            [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
                float query = load_element(QUERIES, VIEW0, min(QUERY(row), query_count - 1), at);
                [[unroll]] for (uint key = 0; key < TILE_KEYS; key++) {
                    products[row][key] = fma(query, subgroupShuffle(keys[key / THREADS], key % THREADS), products[row][key]);
                }
            }
        }

        [[dont_unroll]] for (uint key = first_key; key < min(first_key + TILE_KEYS, seen_end); key++) {
            float values[COLUMNS / THREADS];
            [[unroll]] for (uint i = 0; i < COLUMNS / THREADS; i++) {
                values[i] = load_element(VALUES, VIEW2, key, min(first_column + i * THREADS + lane, value_size - 1));
            }
            Masks masks = NO_MASKS;
            [[unroll]] for (uint row = 0; row < THREAD_QUERIES; row++) {
                load_masks(masks, row == 0, QUERY(row), key, 1);
                float score = is_seen(QUERY(row), key) ? to_scores(vec4(products[row][0]), masks).x : -INFINITY;
                float peak = max(peaks[row], score), reference = reference_of(peak);
                float shrink = exp(peaks[row] - reference), weight = exp(score - reference);
                peaks[row] = peak;
                totals[row] = totals[row] * shrink + weight;
                [[unroll]] for (uint i = 0; i < COLUMNS; i++) {
                    float value = subgroupShuffle(values[i / THREADS], i % THREADS);
                    sums[row][i / 4][i % 4] = fma(weight, value, sums[row][i / 4][i % 4] * shrink);
                }
                [[unroll]] for (uint i = 1; i < TILE_KEYS; i++) products[row][i - 1] = products[row][i];
            }
        }
    }

    const uint quads = COLUMNS / 4;
    [[dont_unroll]] for (uint done = 0; done < THREAD_QUERIES * quads; done++) {
        store_quad(QUERY(done / quads), first_column + done % quads * 4, sums[0][0], peaks[0], totals[0]);
        [[unroll]] for (uint i = 1; i < THREAD_QUERIES * quads; i++) sums[(i - 1) / quads][(i - 1) % quads] = sums[i / quads][i % quads];
        [[unroll]] for (uint row = 1; row < THREAD_QUERIES; row++) {
            if (done % quads == quads - 1) {
                peaks[row - 1] = peaks[row];
                totals[row - 1] = totals[row];
            }
        }
    }
}
