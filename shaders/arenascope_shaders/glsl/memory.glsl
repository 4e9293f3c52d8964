// Typed loads and stores by address and element index. `type` is meant to be a specialization constant,
// so that one branch remains. No tensor reaches 4 GiB, so byte offsets fit 32 bits.
#ifndef MEMORY_GLSL
#define MEMORY_GLSL

#include "common.glsl"

// ONNX's numbers, as in DType.
#define FLOAT32 1u
#define UINT8 2u
#define INT8 3u
#define UINT16 4u
#define INT16 5u
#define INT32 6u
#define INT64 7u
#define BOOL 9u
#define FLOAT16 10u
#define FLOAT64 11u
#define UINT32 12u
#define UINT64 13u
#define BFLOAT16 16u
#define UINT4 21u
#define INT4 22u

layout(buffer_reference, scalar, buffer_reference_align = 1) buffer Bits8 { uint8_t value; };
layout(buffer_reference, scalar, buffer_reference_align = 2) buffer Bits16 { uint16_t value; };
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Bits32 { uint value; };
layout(buffer_reference, scalar, buffer_reference_align = 8) buffer Bits64 { uvec2 value; };
layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Bits128 { uvec4 value; };

#define IS_HALF(type) ((type) == FLOAT16 || (type) == BFLOAT16)

uint type_bits(uint type) {
    if (type == FLOAT32 || type == INT32 || type == UINT32) return 32;
    if (IS_HALF(type) || type == INT16 || type == UINT16) return 16;
    if (type == FLOAT64 || type == INT64 || type == UINT64) return 64;
    return type == INT4 || type == UINT4 ? 4 : 8;
}

bool is_signed(uint type) {
    return type == INT4 || type == INT8 || type == INT16 || type == INT32 || type == INT64;
}

// One element's bits, low word first, padded with zeros.
uvec2 load_bits(uint64_t base, uint index, uint bits) {
    if (bits == 32) return uvec2(Bits32(base + index * 4).value, 0);
    if (bits == 64) return Bits64(base + index * 8).value;
    if (bits == 16) return uvec2(uint(Bits16(base + index * 2).value), 0);
    if (bits == 8) return uvec2(uint(Bits8(base + index).value), 0);
    return uvec2((uint(Bits8(base + index / 2).value) >> (index % 2 * 4)) & 15, 0);
}

// For 4 bits, `base` must be a multiple of 4.
void store_bits(uint64_t base, uint index, uint bits, uvec2 value) {
    if (bits == 32) Bits32(base + index * 4).value = value.x;
    else if (bits == 64) Bits64(base + index * 8).value = value;
    else if (bits == 16) Bits16(base + index * 2).value = uint16_t(value.x);
    else if (bits == 8) Bits8(base + index).value = uint8_t(value.x);
    else {
        // Other invocations write the rest of this word.
        Bits32 word = Bits32(base + index / 8 * 4);
        atomicAnd(word.value, ~(15u << (index % 8 * 4)));
        atomicOr(word.value, (value.x & 15) << (index % 8 * 4));
    }
}

// Whether packHalf2x16 gives the nearest float16, ties to even. Vulkan also lets it truncate.
layout(constant_id = 200) const bool PACKING_ROUNDS = false;

// The nearest float16, ties to even.
float round_to_half(float x) {
    uint bits = floatBitsToUint(x);
    uint magnitude = bits & 0x7FFFFFFFu;
    uint rounded = (magnitude + 0xFFFu + ((magnitude >> 13) & 1)) & ~0x1FFFu;
    if (magnitude < 0x38800000u) rounded = floatBitsToUint(roundEven(abs(x) * 16777216.0) / 16777216.0);
    if (magnitude >= 0x477FF000u) rounded = magnitude > 0x7F800000u ? 0x7FC00000u : 0x7F800000u;
    return uintBitsToFloat(rounded | (bits & 0x80000000u));
}

// The nearest bfloat16, ties to even.
float round_to_bfloat(float x) {
    uint bits = floatBitsToUint(x);
    uint rounded = (bits & 0x7FFFFFFFu) > 0x7F800000u ? bits | 0x400000u : bits + 0x7FFFu + ((bits >> 16) & 1);
    return uintBitsToFloat(rounded & 0xFFFF0000u);
}

// Two 16-bit floats of either kind, the first in the low half.
vec2 unpack_halves(uint pair, uint type) {
    return type == FLOAT16 ? unpackHalf2x16(pair) : uintBitsToFloat(uvec2(pair << 16, pair & 0xFFFF0000u));
}

uint pack_halves(vec2 pair, uint type) {
    if (type == FLOAT16 && PACKING_ROUNDS) return packHalf2x16(pair);
    if (type == FLOAT16) return packHalf2x16(vec2(round_to_half(pair.x), round_to_half(pair.y)));
    return floatBitsToUint(round_to_bfloat(pair.x)) >> 16 | floatBitsToUint(round_to_bfloat(pair.y));
}

uint pack_half(float value, uint type) {
    if (type == FLOAT16 && PACKING_ROUNDS) return packHalf2x16(vec2(value, 0));
    return type == FLOAT16 ? packHalf2x16(vec2(round_to_half(value), 0)) : floatBitsToUint(round_to_bfloat(value)) >> 16;
}

// An integer or bool element of at most 32 bits.
int load_int32(uint64_t base, uint index, uint type) {
    int value = int(load_bits(base, index, type_bits(type)).x);
    return is_signed(type) && type_bits(type) < 32 ? bitfieldExtract(value, 0, int(type_bits(type))) : value;
}

// Any integer or bool element.
int64_t load_int(uint64_t base, uint index, uint type) {
    if (type_bits(type) == 64) return int64_t(packUint2x32(load_bits(base, index, 64)));
    int value = load_int32(base, index, type);
    // Widened by hand: lavapipe 22 takes `int64_t(value) < 0` to be false for every value.
    return int64_t(packUint2x32(uvec2(value, is_signed(type) ? value >> 31 : 0)));
}

// Wraps around in a narrower integer type.
void store_int(uint64_t base, uint index, uint type, int64_t value) {
    store_bits(base, index, type_bits(type), type == BOOL ? uvec2(value != 0, 0) : unpackUint2x32(uint64_t(value)));
}

// An element of any type but float64.
float load_float(uint64_t base, uint index, uint type) {
    if (type == FLOAT32) return uintBitsToFloat(load_bits(base, index, 32).x);
    if (IS_HALF(type)) return unpack_halves(load_bits(base, index, 16).x, type).x;
    if (type == UINT32) return float(load_bits(base, index, 32).x);
    if (type_bits(type) < 64) return float(load_int32(base, index, type));
    uint64_t wide = packUint2x32(load_bits(base, index, 64));
    return type == UINT64 ? float(wide) : float(int64_t(wide));
}

// Truncates towards zero for an integer type.
void store_float(uint64_t base, uint index, uint type, float value) {
    uvec2 bits;
    if (type == FLOAT32) bits = uvec2(floatBitsToUint(value), 0);
    else if (IS_HALF(type)) bits = uvec2(pack_half(value, type), 0);
    else if (type == BOOL) bits = uvec2(floatBitsToUint(value) << 1 != 0, 0);
    else if (type == UINT64) bits = unpackUint2x32(uint64_t(value));
    else if (type == INT64 || type == UINT32) bits = unpackUint2x32(uint64_t(int64_t(value)));
    else bits = uvec2(int(value), 0);
    store_bits(base, index, type_bits(type), bits);
}

// Four neighbouring floats of 16 or 32 bits, whose address is a multiple of their joint size.
vec4 load_float4(uint64_t base, uint index, uint type) {
    if (type == FLOAT32) return uintBitsToFloat(Bits128(base + index * 4).value);
    uvec2 pairs = Bits64(base + index * 2).value;
    return vec4(unpack_halves(pairs.x, type), unpack_halves(pairs.y, type));
}

void store_float4(uint64_t base, uint index, uint type, vec4 value) {
    if (type == FLOAT32) {
        Bits128(base + index * 4).value = floatBitsToUint(value);
        return;
    }
    Bits64(base + index * 2).value = uvec2(pack_halves(value.xy, type), pack_halves(value.zw, type));
}

#endif
