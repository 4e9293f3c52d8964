#version 460
// The recurrence of linear attention over a span of tokens. Each column of a head's state changes on its
// own, so one invocation carries one column through the span.
#include "memory.glsl"
#include "math.glsl"
#include "launch.glsl"

layout(constant_id = 0) const uint TYPE = FLOAT32;
layout(constant_id = 1) const uint STATE_TYPE = FLOAT32;

// [batch, token, head, feature]. Where a view has fewer heads, `sharing` state heads use each.
struct View {
    uint64_t address;
    uvec4 strides;
    uint sharing;
};

PARAMS {
    View query; // has `readers` heads for each of those
    View key;
    View value;
    View decay; // these two may be null
    View rate;
    uint64_t initial; // [batch, head, key feature, value feature], or null for zeros
    uint64_t state;   // the same, in float32
    uint64_t history; // [batch, token, head, key feature, value feature], or null
    uint64_t result;  // [batch, token, head, reader, value feature]
    uint invocations;
    uint tokens;
    uint heads;
    uint readers;
    uint key_size;
    uint value_size;
    uint first_token;
    uint end_token;
    float scale;
};

float load(View view, uint row, uint token, uint head, uint feature) {
    uvec4 parts = uvec4(row, token, head / view.sharing, feature) * view.strides;
    return load_float(view.address, parts.x + parts.y + parts.z + parts.w, TYPE);
}

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint column = element % value_size, head = element / value_size % heads, row = element / value_size / heads;
    uint top = (row * heads + head) * key_size * value_size + column;

    for (uint i = 0; i < (first_token == 0 ? key_size : 0); i++) {
        uint at = top + i * value_size;
        store_float(state, at, FLOAT32, initial == 0 ? 0.0 : load_float(initial, at, STATE_TYPE));
    }
    for (uint token = first_token; token < end_token; token++) {
        float recalled = 0.0;
        for (uint i = 0; i < key_size; i++) {
            float kept = load_float(state, top + i * value_size, FLOAT32);
            if (decay.address != 0) kept *= exponential(load(decay, row, token, head, i));
            store_float(state, top + i * value_size, FLOAT32, kept);
            recalled += kept * load(key, row, token, head, i);
        }
        float update = load(value, row, token, head, column);
        if (rate.address != 0) update = load(rate, row, token, head, 0) * (update - recalled);

        uint moment = (row * tokens + token) * heads + head;
        for (uint i = 0; i < key_size; i++) {
            float updated = load_float(state, top + i * value_size, FLOAT32) + load(key, row, token, head, i) * update;
            store_float(state, top + i * value_size, FLOAT32, updated);
            if (history != 0) store_float(history, (moment * key_size + i) * value_size + column, STATE_TYPE, updated);
        }
        for (uint reader = 0; reader < readers; reader++) {
            float sum = 0.0;
            for (uint i = 0; i < key_size; i++) {
                sum += load_float(state, top + i * value_size, FLOAT32) * load(query, row, token, head * readers + reader, i);
            }
            store_float(result, (moment * readers + reader) * value_size + column, TYPE, scale * sum);
        }
    }
}
