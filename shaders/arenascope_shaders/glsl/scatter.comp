#version 460
// Puts elements into a table. Several may aim at one place, and only 32-bit atomics are at hand, so some
// cases take more than one pass (kernels/scatter.py).
#include "combine.glsl"
#include "indexing.glsl"

const uint PASS_WRITE = 0;
const uint PASS_CLEAR_CLAIMS = 1;
const uint PASS_CLAIM = 2;
const uint PASS_WRITE_CLAIMED = 3;
const uint PASS_COMBINE = 4;
const uint PASS_ADD_WIDE = 5;
const uint PASS_RESET_LOW = 6;
const uint PASS_EXTREME_HIGH = 7;
const uint PASS_EXTREME_LOW = 8;

layout(constant_id = 4) const uint PASS = 0;
layout(constant_id = 5) const uint TYPE = FLOAT32;

layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer Word { uint value; };
layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer SignedWord { int value; };

Value decode(uint word, int shift) {
    uint bits = bitfieldExtract(word, shift, int(BITS));
    if (IS_HALF(TYPE)) return of_float(unpack_halves(bits, TYPE).x);
    if (!is_signed(TYPE)) return Value(bits, 0);
    int value = bitfieldExtract(int(word), shift, int(BITS));
    return Value(value, value >> 31);
}

uint encode(Value value) {
    if (IS_HALF(TYPE)) return pack_half(as_float(value), TYPE);
    return TYPE == BOOL ? uint(value.x != 0) : value.x;
}

void combine_into(uint index, Value update) {
    Word word = Word(table + index / (32 / BITS) * 4);
    if (COMBINE == COMBINE_SUM && (TYPE == INT32 || TYPE == UINT32)) {
        atomicAdd(word.value, update.x);
        return;
    }
    int shift = int(index * BITS % 32);
    uint seen = word.value, assumed;
    do {
        assumed = seen;
        uint wanted = bitfieldInsert(assumed, encode(combine(decode(assumed, shift), update)), shift, int(BITS));
        if (wanted != assumed) seen = atomicCompSwap(word.value, assumed, wanted);
    } while (seen != assumed);
}

void keep_extreme(uint64_t address, uint value, bool signed) {
    if (signed && COMBINE == COMBINE_MAX) atomicMax(SignedWord(address).value, int(value));
    else if (signed) atomicMin(SignedWord(address).value, int(value));
    else if (COMBINE == COMBINE_MAX) atomicMax(Word(address).value, value);
    else atomicMin(Word(address).value, value);
}

void combine_wide(uint64_t low, Value update) {
    uint64_t high = low + 4;
    if (PASS == PASS_ADD_WIDE) {
        uint before = atomicAdd(Word(low).value, update.x);
        atomicAdd(Word(high).value, update.y + uint(before + update.x < before));
    }
    if (PASS == PASS_RESET_LOW && beats(Value(0, update.y), Value(0, Word(high).value))) {
        Word(low).value = COMBINE == COMBINE_MAX ? 0 : 0xFFFFFFFFu;
    }
    if (PASS == PASS_EXTREME_HIGH) keep_extreme(high, update.y, TYPE == INT64);
    if (PASS == PASS_EXTREME_LOW && Word(high).value == update.y) keep_extreme(low, update.x, false);
}

void main() {
    uint element;
    uvec3 at;
    if (!locate(element, at)) return;
    if (PASS == PASS_WRITE) {
        move(elements, at.z, table, at.x);
    } else if (PASS == PASS_COMBINE) {
        combine_into(at.x, load_value(elements, at.z, TYPE));
    } else if (PASS > PASS_COMBINE) {
        combine_wide(table + at.x * 8, load_bits(elements, at.z, 64));
    } else {
        // The last update for a place claims it.
        Word claim = Word(claims + at.x / granule * 4);
        bool leads = element % granule == 0;
        if (PASS == PASS_CLEAR_CLAIMS && leads) claim.value = 0;
        if (PASS == PASS_CLAIM && leads) atomicMax(claim.value, element / granule);
        if (PASS == PASS_WRITE_CLAIMED && claim.value == element / granule) move(elements, at.z, table, at.x);
    }
}
