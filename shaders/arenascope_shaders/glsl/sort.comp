#version 460
// One round of a bitonic network that orders the positions in each row. Every comparison puts the lesser first,
// so a row needs no padding to a power of two: partners past its end are left out.
#include "launch.glsl"
#include "memory.glsl"

layout(constant_id = 0) const uint TYPE = FLOAT32;
layout(constant_id = 1) const uint RANK = 1;

PARAMS {
    uint64_t keys;
    uint64_t order; // int32 [rows, count]
    uint invocations;
    uint count;
    uint pairs; // in a row
    uint stride;
    uint columns; // of one key, compared in turn
    uint column_stride;
    uint reach;    // half the size of the blocks that are compared within
    uint mirrored; // whether partners mirror each other in the block
    uint fresh;    // whether `order` is still unwritten
    uint descending;
    Axis axes[MAX_AXES];
};

DEFINE_WALK(walk, axes, RANK)

// An unsigned number that sorts as the element does. NaN comes last, and the two zeros are equal.
uint64_t key(uint index) {
    uint bits = type_bits(TYPE);
    uint64_t value = packUint2x32(load_bits(keys, index, bits)), sign = 1ul << (bits - 1);
    if (!IS_HALF(TYPE) && TYPE != FLOAT32 && TYPE != FLOAT64) return is_signed(TYPE) ? value ^ sign : value;
    uint64_t half_infinity = TYPE == FLOAT16 ? 0x7C00ul : 0x7F80ul;
    uint64_t infinity = IS_HALF(TYPE) ? half_infinity : TYPE == FLOAT32 ? 0x7F800000ul : 0x7FF0000000000000ul;
    uint64_t magnitude = value & (sign - 1);
    return magnitude > infinity ? ~0ul : value == magnitude ? sign + magnitude : sign - magnitude;
}

// Equal keys keep their order.
bool precedes(uint row_start, uint a, uint b) {
    for (uint column = 0; column < columns; column++) {
        uint start = row_start + column * column_stride;
        uint64_t first = key(start + a * stride), second = key(start + b * stride);
        if (first != second) return (first < second) != (descending != 0);
    }
    return a < b;
}

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    uint row = element / pairs, pair = element % pairs;
    uint low = 2 * pair - (pair & (reach - 1));
    uint high = low ^ (mirrored != 0 ? 2 * reach - 1 : reach);
    Bits32 low_slot = Bits32(order + (row * count + low) * 4), high_slot = Bits32(order + (row * count + high) * 4);
    if (high >= count) {
        if (fresh != 0 && low < count) low_slot.value = low;
        return;
    }
    uint a = fresh != 0 ? low : low_slot.value, b = fresh != 0 ? high : high_slot.value;
    bool ordered = precedes(walk(row).x, a, b);
    low_slot.value = ordered ? a : b;
    high_slot.value = ordered ? b : a;
}
