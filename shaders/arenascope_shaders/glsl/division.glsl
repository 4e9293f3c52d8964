// GPUs divide through a reciprocal, which is enough to move floor(6 / 3), a tie in quantization or the pixel
// that a resize takes. Dividing what is left over puts that right.
#ifndef DIVISION_GLSL
#define DIVISION_GLSL

layout(constant_id = 100) const bool REFINE_DIVISION = false;
layout(constant_id = 101) const bool FMA_ROUNDS_ONCE = false;

// a - quotient * b, exactly.
float left_over(float a, float b, float quotient) {
    if (FMA_ROUNDS_ONCE) return fma(-quotient, b, a);
    // Products of 12-bit halves are exact, unless they are so small that they may be flushed to zero.
    vec2 high = uintBitsToFloat(floatBitsToUint(vec2(quotient, b)) & 0xFFFFF000u);
    precise vec2 low = vec2(quotient, b) - high;
    precise float rest = a - high.x * high.y - high.x * low.y - low.x * high.y - low.x * low.y;
    return min(abs(a), min(abs(b), abs(quotient))) > 1e-23 ? rest : 0.0;
}

#endif
