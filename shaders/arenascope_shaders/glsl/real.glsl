// Loads and stores of 16 and 32-bit floats alone. Unrolled kernels repeat them hundreds of times, and the driver
// would have to read through all the types of `load_float` at each.
#ifndef REAL_GLSL
#define REAL_GLSL

#include "memory.glsl"

layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Floats { float values[]; };
layout(buffer_reference, scalar, buffer_reference_align = 2) buffer Halves { uint16_t values[]; };

float load_real(uint64_t base, uint index, uint type) {
    return IS_HALF(type) ? unpack_halves(uint(Halves(base).values[index]), type).x : Floats(base).values[index];
}

void store_real(uint64_t base, uint index, uint type, float value) {
    if (IS_HALF(type)) Halves(base).values[index] = uint16_t(pack_half(value, type));
    else Floats(base).values[index] = value;
}

// Aligned as `load_float4` asks. In 64-bit halves, since lavapipe loops over its lanes once for each component.
layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Pairs { u64vec2 value; };

vec4 load_real4(uint64_t base, uint index, uint type) {
    if (IS_HALF(type)) return load_float4(base, index, type);
    u64vec2 pairs = Pairs(base + uint64_t(index) * 4).value;
    return uintBitsToFloat(uvec4(unpackUint2x32(pairs.x), unpackUint2x32(pairs.y)));
}

void store_real4(uint64_t base, uint index, uint type, vec4 value) {
    uvec4 bits = floatBitsToUint(value);
    if (IS_HALF(type)) store_float4(base, index, type, value);
    else Pairs(base + uint64_t(index) * 4).value = u64vec2(packUint2x32(bits.xy), packUint2x32(bits.zw));
}

// These two give zeros unless `wanted`. Only the load is conditional: a conversion beside it would wait for it,
// and the next load with it.
float load_real_if(bool wanted, uint64_t base, uint index, uint type) {
    uint bits = 0;
    if (wanted) bits = IS_HALF(type) ? uint(Halves(base).values[index]) : floatBitsToUint(Floats(base).values[index]);
    return IS_HALF(type) ? unpack_halves(bits, type).x : uintBitsToFloat(bits);
}

vec4 load_real4_if(bool wanted, uint64_t base, uint index, uint type) {
    vec4 value = vec4(0);
    uvec2 pairs = uvec2(0);
    if (wanted) {
        if (IS_HALF(type)) pairs = Bits64(base + uint64_t(index) * 2).value;
        else value = load_real4(base, index, type);
    }
    return IS_HALF(type) ? vec4(unpack_halves(pairs.x, type), unpack_halves(pairs.y, type)) : value;
}

// The bits of eight halves, whose address is a multiple of 16.
uvec4 load_octet(uint64_t base, uint index) { return Bits128(base + uint64_t(index) * 2).value; }

#endif
