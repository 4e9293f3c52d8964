#version 460
// Attention for one query, as when a decoder generates a token. Each invocation scores one key of a tile, and
// then sums four columns of the values over a share of that tile.
#include "attention.glsl"

layout(constant_id = 20) const uint THREADS = 128;
layout(constant_id = 23) const uint VALUE_CHUNKS = 1; // of 32 columns

layout(local_size_x_id = 20) in;

const uint QUADS = VALUE_CHUNKS * 8;
const uint SHARES = THREADS / QUADS;

shared vec4 scores[THREADS / 4];
shared vec4 share_sums[THREADS];
shared float share_totals[THREADS];

void main() {
    if (group_index() >= tile_count) return;
    find_work(1);
    uint thread = gl_LocalInvocationID.x, share = thread / QUADS;
    uint column = (value_block * QUADS + thread % QUADS) * 4;

    vec4 sums = vec4(0);
    float peak = -INFINITY, total = 0.0;
    for (uint first_key = seen_begin; first_key < seen_end; first_key += THREADS) {
        uint key = min(first_key + thread, seen_end - 1);
        vec4 products = vec4(0);
        for (uint at = 0; at < head_size; at += 4) {
            vec4 query = load_quad(QUERIES, VIEW0, first_query, at, head_size);
            products = fma(query, load_quad(KEYS, VIEW1, key, at, head_size), products);
        }
        Masks masks = NO_MASKS;
        load_masks(masks, true, first_query, key, 1);
        float score = to_scores(vec4(dot(products, vec4(1))), masks).x;
        barrier();
        scores[thread / 4][thread % 4] = is_seen(first_query, first_key + thread) ? score : -INFINITY;
        barrier();

        vec4 peaks = vec4(peak);
        for (uint i = 0; i < THREADS / 4; i++) peaks = max(peaks, scores[i]);
        float new_peak = max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
        float reference = reference_of(new_peak), shrink = exp(peak - reference);
        peak = new_peak;
        sums *= shrink;
        total *= shrink;
        for (uint i = share; i < min(THREADS, seen_end - first_key); i += SHARES) {
            float weight = exp(scores[i / 4][i % 4] - reference);
            sums = fma(vec4(weight), load_quad(VALUES, VIEW2, first_key + i, column, value_size), sums);
            total += weight;
        }
    }

    share_sums[thread] = sums;
    share_totals[thread] = total;
    barrier();
    if (share > 0) return;
    for (uint other = thread + QUADS; other < THREADS; other += QUADS) {
        sums += share_sums[other];
        total += share_totals[other];
    }
    store_quad(first_query, column, sums, peak, total);
}
