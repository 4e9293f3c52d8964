#version 460
// Products of integers, which wrap around in the result's type.
#include "product.glsl"

#define Number int64_t
#define load_number load_int
#define store_number store_int

#include "product_plain.glsl"
