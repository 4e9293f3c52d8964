// What the kernels of a product share: its parameters, and the reading of its factors (kernels/product.py).
//
// A place in a factor is an element index followed by up to three guarded coordinates. A place in the result is
// an element index in each of the output, the bias, the residual and the carry. Places add up over the axes.
#ifndef PRODUCT_GLSL
#define PRODUCT_GLSL

#include "real.glsl"
#include "walk.glsl"

#define LEFT_SIDE 0
#define RIGHT_SIDE 1

// A factor's type, and above that the fields that the macros below take out.
layout(constant_id = 0) const uint LEFT = 1;
layout(constant_id = 1) const uint RIGHT = 1;
layout(constant_id = 2) const uint FACTOR_BATCH_RANK = 0;

#define KIND(side) (side == LEFT_SIDE ? LEFT : RIGHT)
#define TYPE(side) (KIND(side) & 255)
#define LINE_RANK(side) (KIND(side) >> 8 & 15)
#define DEPTH_RANK(side) (KIND(side) >> 12 & 15)
#define GUARDS(side) (KIND(side) >> 16 & 15)
#define ALONG_DEPTH(side) ((KIND(side) >> 20 & 1) != 0) // the direction in which its memory runs
#define VECTORS(side) ((KIND(side) >> 24 & 1) != 0)     // four elements in that direction are one load
#define OCTETS(side) ((KIND(side) >> 28 & 1) != 0)      // and so are eight, of float16

// How a view of the result's shape is reached along the columns. Its constant is `type | access << 8`, or 0.
const uint ACCESS_STRIDED = 0;
const uint ACCESS_VECTOR = 1;
const uint ACCESS_REPEATED = 2;

layout(constant_id = 3) const uint OUT = 1;
layout(constant_id = 4) const uint BIAS = 0;
layout(constant_id = 5) const uint RESIDUAL = 0;
layout(constant_id = 6) const uint CARRY = 0;
layout(constant_id = 7) const uint BATCH_RANK = 0;
layout(constant_id = 8) const uint ROW_RANK = 0;
layout(constant_id = 9) const uint COLUMN_RANK = 0;

// Its lines are the rows of the left factor and the columns of the right one.
struct Factor {
    uint64_t storage;
    uvec4 origin;
    uvec4 limits;
    uint line_count;
    Axis lines[MAX_AXES];
    Axis depth[MAX_AXES];
};

PARAMS {
    Factor factors[2];
    Axis factor_batch[MAX_AXES];
    uint64_t results[4];
    uvec4 result_origin;
    Axis result_batch[MAX_AXES];
    Axis result_rows[MAX_AXES];
    Axis result_columns[MAX_AXES];
    Divisor row_tiles;
    Divisor column_tiles;
    uint tile_count;
    uint depth_begin;
    uint depth_end;
    float scale;
    vec2 activation_arguments;
#ifdef MORE_PARAMS
    MORE_PARAMS
#endif
};

#define ROW_COUNT factors[LEFT_SIDE].line_count
#define COLUMN_COUNT factors[RIGHT_SIDE].line_count

bool has_line_vectors(uint side) { return VECTORS(side) && !ALONG_DEPTH(side); }

uvec4 walk_factor_batch(uint index) { WALK(factor_batch, FACTOR_BATCH_RANK) }
uvec4 walk_lines(uint side, uint index) { WALK(factors[side].lines, LINE_RANK(side)) }
uvec4 walk_depth(uint side, uint index) { WALK(factors[side].depth, DEPTH_RANK(side)) }
uvec4 walk_batch(uint index) { WALK(result_batch, BATCH_RANK) }
uvec4 walk_rows(uint index) { WALK(result_rows, ROW_RANK) }
uvec4 walk_columns(uint index) { WALK(result_columns, COLUMN_RANK) }

// Where `count` neighbouring lines start. A tile's lines past the last repeat it, so that reading needs no test.
uvec4 lines_place(uint side, uint batch, uint line, uint count) {
    uvec4 place = factors[side].origin + walk_lines(side, min(line, factors[side].line_count - count));
    place.x += walk_factor_batch(batch)[side];
    return place;
}

uvec4 line_place(uint side, uint batch, uint line) { return lines_place(side, batch, line, 1); }

// Of one line, or of four where they are read as a vector.
uvec4 unit_place(uint side, uint batch, uint line) { return lines_place(side, batch, line, has_line_vectors(side) ? 4 : 1); }

uvec4 row_place(uint batch, uint row) {
    return result_origin + walk_batch(batch) + walk_rows(min(row, ROW_COUNT - 1));
}

// This workgroup's batch position, and its tile's numbers among the rows and the columns.
uvec3 find_tile() {
    uint batch = group_index();
    // The tiles of the factor with fewer of them come first, so that the larger one is read from memory once.
    bool rows_first = row_tiles.value < column_tiles.value;
    uint inner = peel(batch, rows_first ? row_tiles : column_tiles);
    uint outer = peel(batch, rows_first ? column_tiles : row_tiles);
    return uvec3(batch, rows_first ? uvec2(inner, outer) : uvec2(outer, inner));
}

// Whether an element is `wanted`, and not in the padding.
bool is_inside(uint side, uvec4 place, bool wanted) {
    // A coordinate below zero has wrapped around, and fails the same test.
    bvec4 inside = lessThan(place, factors[side].limits);
    return all(bvec4(wanted, GUARDS(side) < 1 || inside.y, GUARDS(side) < 2 || inside.z, GUARDS(side) < 3 || inside.w));
}

// One element, or zero.
float fetch(uint side, uvec4 place, bool wanted) {
    return load_real_if(is_inside(side, place, wanted), factors[side].storage, place.x, TYPE(side));
}

// For a factor with VECTORS.
vec4 fetch_vector(uint side, uvec4 place, bool wanted) {
    return load_real4_if(wanted, factors[side].storage, place.x, TYPE(side));
}

// Four elements of one line, from depth `k` on.
vec4 fetch_along_depth(uint side, uvec4 line, uint k) {
    if (VECTORS(side)) return fetch_vector(side, line + walk_depth(side, k), k < depth_end);
    vec4 value;
    [[unroll]] for (uint i = 0; i < 4; i++) value[i] = fetch(side, line + walk_depth(side, k + i), k + i < depth_end);
    return value;
}

#endif
