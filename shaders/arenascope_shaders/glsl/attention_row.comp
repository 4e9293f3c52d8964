#version 460
// Attention for one query, as when a decoder generates a token. The keys are dealt out in shares. The invocations
// of a share sum four columns of the values each, with a softmax of their own, and in the end the shares are merged.
//
// Few heads with many keys would leave most cores idle. Then SPLITS workgroups take a part of the keys each, and
// leave their sums in the relay, where a second dispatch finds them as its shares.
#include "attention.glsl"

layout(constant_id = 20) const uint THREADS = 128;
layout(constant_id = 23) const uint VALUE_CHUNKS = 1; // of 32 columns
layout(constant_id = 24) const uint HEAD_STEPS = 1;   // of 16 elements, whose loads are in flight together
layout(constant_id = 25) const uint SPLITS = 1;
layout(constant_id = 26) const bool MERGES = false;

layout(local_size_x_id = 20) in;

#define SHARE_KEYS 8 // in one tile

const uint QUADS = VALUE_CHUNKS * 8;
const uint SHARES = THREADS / QUADS;
const uint TILE_KEYS = SHARES * SHARE_KEYS;
const uint ROUNDS = TILE_KEYS * 4 / THREADS; // four invocations multiply one key

shared float products[TILE_KEYS * 4];
shared float scores[TILE_KEYS];
shared vec4 share_sums[THREADS];
shared vec2 share_weights[SHARES]; // the peak and the total

vec4 sums = vec4(0);
float peak = -INFINITY, total = 0.0;

// Returns what exponents are now relative to.
float raise_peak(float new_peak) {
    float reference = reference_of(new_peak), shrink = exp(peak - reference);
    peak = new_peak;
    sums *= shrink;
    total *= shrink;
    return reference;
}

void score_tile(uint first_key) {
    uint thread = gl_LocalInvocationID.x;
    vec4 parts[ROUNDS];
    [[unroll]] for (uint i = 0; i < ROUNDS; i++) parts[i] = vec4(0);
    for (uint first = thread % 4 * 4; first < head_size; first += HEAD_STEPS * 16) {
        [[unroll]] for (uint step = 0; step < HEAD_STEPS; step++) {
            vec4 query = load_quad(QUERIES, VIEW0, first_query, first + step * 16, head_size);
            [[unroll]] for (uint i = 0; i < ROUNDS; i++) {
                uint key = min(first_key + (thread + i * THREADS) / 4, seen_end - 1);
                parts[i] = fma(query, load_quad(KEYS, VIEW1, key, first + step * 16, head_size), parts[i]);
            }
        }
    }
    Masks masks = NO_MASKS;
    if (thread < TILE_KEYS) load_masks(masks, true, first_query, min(first_key + thread, seen_end - 1), 1);
    [[unroll]] for (uint i = 0; i < ROUNDS; i++) products[thread + i * THREADS] = dot(parts[i], vec4(1));
    barrier();
    if (thread < TILE_KEYS) {
        float product = products[thread * 4] + products[thread * 4 + 1] + (products[thread * 4 + 2] + products[thread * 4 + 3]);
        scores[thread] = is_seen(first_query, first_key + thread) ? to_scores(vec4(product), masks).x : -INFINITY;
    }
    barrier();
}

// The first of each `count` shares that lie so far `apart` takes in the others.
void merge_shares(uint apart, uint count) {
    uint thread = gl_LocalInvocationID.x, share = thread / QUADS;
    barrier();
    share_sums[thread] = sums;
    if (thread % QUADS == 0) share_weights[share] = vec2(peak, total);
    barrier();
    if (share % (apart * count) != 0) return;
    float joint_peak = peak;
    [[unroll]] for (uint i = 1; i < count; i++) joint_peak = max(joint_peak, share_weights[share + i * apart].x);
    float reference = raise_peak(joint_peak);
    [[unroll]] for (uint i = 1; i < count; i++) {
        vec2 other = share_weights[share + i * apart];
        float weight = exp(other.x - reference);
        sums = fma(vec4(weight), share_sums[thread + i * apart * QUADS], sums);
        total = fma(weight, other.y, total);
    }
}

// Four sums, the peak and the total.
Floats relayed(uint workgroup) { return Floats(relay + (workgroup * QUADS + gl_LocalInvocationID.x % QUADS) * 24); }

void main() {
    uint tile = group_index() / SPLITS;
    if (tile >= tile_count) return;
    find_work(tile, 1);
    uint share = gl_LocalInvocationID.x / QUADS, column = (value_block * QUADS + gl_LocalInvocationID.x % QUADS) * 4;
    if (SPLITS > 1) {
        uint part = (seen_end - seen_begin + SPLITS - 1) / SPLITS;
        seen_begin += group_index() % SPLITS * part;
        seen_end = min(seen_end, seen_begin + part);
    }
    if (MERGES) {
        Floats found = relayed(tile * SHARES + share);
        sums = vec4(found.values[0], found.values[1], found.values[2], found.values[3]);
        peak = found.values[4];
        total = found.values[5];
    }
    for (uint first_key = seen_begin; !MERGES && first_key < seen_end; first_key += TILE_KEYS) {
        vec4 values[SHARE_KEYS];
        [[unroll]] for (uint i = 0; i < SHARE_KEYS; i++) {
            uint key = first_key + share * SHARE_KEYS + i;
            values[i] = load_quad(VALUES, VIEW2, key, column, key < seen_end ? value_size : 0);
        }
        score_tile(first_key);
        float new_peak = peak;
        [[unroll]] for (uint i = 0; i < SHARE_KEYS; i++) new_peak = max(new_peak, scores[share * SHARE_KEYS + i]);
        float reference = raise_peak(new_peak);
        [[unroll]] for (uint i = 0; i < SHARE_KEYS; i++) {
            float weight = exp(scores[share * SHARE_KEYS + i] - reference);
            sums = fma(vec4(weight), values[i], sums);
            total += weight;
        }
    }
    [[unroll]] for (uint apart = 1; apart < SHARES; apart *= 8) merge_shares(apart, min(SHARES / apart, 8));
    if (share > 0) return;
    if (SPLITS == 1) {
        store_quad(first_query, column, sums, peak, total);
        return;
    }
    Floats left = relayed(group_index());
    [[unroll]] for (uint i = 0; i < 4; i++) left.values[i] = sums[i];
    left.values[4] = peak;
    left.values[5] = total;
}
