#version 460
// Products in float64.
#include "product.glsl"

#define Number double
#define load_number(base, index, type) packDouble2x32(load_bits(base, index, 64))
#define store_number(base, index, type, value) store_bits(base, index, 64, unpackDouble2x32(value))

#include "product_plain.glsl"
