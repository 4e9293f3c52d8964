// One stage of a running total. An invocation goes through one chunk of one row, starting from the total
// of the chunks before it.
#include "combine.glsl"
#include "launch.glsl"

const uint WRITE_INCLUSIVE = 0;
const uint WRITE_EXCLUSIVE = 1;
const uint WRITE_TOTAL = 2;     // of the chunk alone
const uint WRITE_POSITIONS = 3; // of the ones in a row of zeros and ones, packed together

layout(constant_id = 0) const uint SOURCE_TYPE = FLOAT32;
layout(constant_id = 1) const uint RESULT_TYPE = FLOAT32;
layout(constant_id = 2) const uint RANK = 1;
layout(constant_id = 3) const uint WRITE = 0;

PARAMS {
    uint64_t source;
    uint64_t result;
    uint64_t carries; // [chunks, rows], or null
    uint64_t identity;
    uvec2 starts;  // in source and result
    ivec2 strides; // along the row
    uint rows;
    uint count;
    uint chunk;
    uint capacity; // of the result, for positions
    uint invocations;
    Axis axes[MAX_AXES];
};

DEFINE_WALK(walk, axes, RANK)

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint first = element / rows * chunk;
    uvec2 at = starts + walk(element % rows).xy + first * uvec2(strides);
    Value total = carries == 0 ? unpackUint2x32(identity) : load_value(carries, element, ACCUMULATOR);
    for (uint i = 0; i < min(chunk, count - first); i++, at += uvec2(strides)) {
        Value before = total;
        total = combine(total, load_value(source, at.x, SOURCE_TYPE));
        if (WRITE == WRITE_INCLUSIVE) store_value(result, at.y, RESULT_TYPE, total);
        if (WRITE == WRITE_EXCLUSIVE) store_value(result, at.y, RESULT_TYPE, before);
        if (WRITE == WRITE_POSITIONS && total != before && before.x < capacity) {
            store_value(result, before.x, RESULT_TYPE, Value(first + i, 0));
        }
    }
    if (WRITE == WRITE_TOTAL) store_value(result, element, RESULT_TYPE, total);
}
