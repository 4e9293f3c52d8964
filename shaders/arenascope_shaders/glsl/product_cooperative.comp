#version 460
// A float16 product on the matrix units. The factors go to shared memory as bits, an octet at a time, and the next
// tile is on its way from memory while this one is multiplied.
#include "matrices.glsl"

#include "epilogue.glsl"

layout(constant_id = 23) const uint TILE_ROWS = 64;
layout(constant_id = 24) const uint TILE_COLUMNS = 64;
layout(constant_id = 26) const uint TILE_DEPTH = 32;
layout(constant_id = 27) const uint BUFFERS = 1; // with two, a step takes one barrier

#define TILE_LINES(side) (side == LEFT_SIDE ? TILE_ROWS : TILE_COLUMNS)
#define UNITS(side) (TILE_LINES(side) * TILE_DEPTH / 8 / THREADS) // the octets of one invocation
#define MAX_UNITS 8
#define RUN(side) (OCTETS(side) ? 8 : VECTORS(side) ? 4 : 1) // the elements of one load

// An octet runs along the lines where they are read as vectors, and otherwise along the depth.
#define BY_LINES(side) ((KIND(side) >> 20 & 17) == 16) // VECTORS and not ALONG_DEPTH; spirv-opt fails on that form
#define TILE_PITCH(side) PITCH(BY_LINES(side) ? TILE_LINES(side) : TILE_DEPTH)
#define TILE_OCTETS(side) ((BY_LINES(side) ? TILE_DEPTH : TILE_LINES(side)) * TILE_PITCH(side))
const uint LEFT_OCTETS = TILE_OCTETS(LEFT_SIDE);
const uint BUFFER_OCTETS = LEFT_OCTETS + TILE_OCTETS(RIGHT_SIDE);

#define FACTOR_OCTETS (BUFFERS * BUFFER_OCTETS)
#include "matrix_product.glsl"

uvec3 tile;
uvec4 places[2][MAX_UNITS];
uvec4 staged[2][MAX_UNITS][2]; // single elements stay apart until they are needed: packing would wait for them

uint result_column(uint tile_column) { return tile.z + tile_column; }

uint tile_index(uint side, uint line, uint step) {
    return side * LEFT_OCTETS + (BY_LINES(side) ? step * TILE_PITCH(side) + line / 8 : line * TILE_PITCH(side) + step / 8);
}

// The line and the step in depth of an invocation's first octet, and how far each next one lies from it.
// Neighbouring invocations read neighbours.
uvec4 unit_layout(uint side) {
    uint thread = gl_LocalInvocationID.x, across = (BY_LINES(side) ? TILE_LINES(side) : TILE_DEPTH) / 8;
    uint apart = THREADS / across, along = thread % across * 8, other = thread / across;
    if (BY_LINES(side)) return uvec4(along, other, 0, apart);
    if (!ALONG_DEPTH(side)) return uvec4(thread % apart, thread / apart * 8, apart, 0);
    // Short rows that are stored together must lie apart, or they share banks.
    if (across == 4) other = other & ~7u | other % 2 * 4 | other % 8 / 2;
    return uvec4(other, along, apart, 0);
}

void find_places(uint side) {
    uvec4 first = unit_layout(side);
    [[unroll]] for (uint i = 0; i < (BY_LINES(side) ? 2 : UNITS(side)); i++) {
        uint line = tile[1 + side] + first.x + i * (BY_LINES(side) ? 4 : first.z);
        places[side][i] = lines_place(side, tile.x, line, BY_LINES(side) ? RUN(side) : 1);
    }
}

// Past the end of the depth it gives zeros, and reads nothing.
void fetch_units(uint side, uint first_depth) {
    uvec4 first = unit_layout(side);
    uint64_t storage = factors[side].storage;
    [[unroll]] for (uint unit = 0; unit < UNITS(side); unit++) {
        staged[side][unit][0] = staged[side][unit][1] = uvec4(0);
        [[unroll]] for (uint i = 0; i < 8 / RUN(side); i++) {
            uint depth = first_depth + first.y + (BY_LINES(side) ? unit * first.w : i * RUN(side));
            uvec4 place = places[side][BY_LINES(side) ? i : unit] + walk_depth(side, depth);
            if (is_inside(side, place, depth < depth_end)) {
                if (RUN(side) == 8) staged[side][unit][0] = load_octet(storage, place.x);
                else if (RUN(side) == 4) staged[side][unit][i % 2].xy = Bits64(storage + uint64_t(place.x) * 2).value;
                else staged[side][unit][i % 2][i / 2] = uint(Halves(storage).values[place.x]);
            }
        }
    }
}

void stash_units(uint side, uint start) {
    uvec4 first = unit_layout(side);
    [[unroll]] for (uint unit = 0; unit < UNITS(side); unit++) {
        uvec4 even = staged[side][unit][0], odd = staged[side][unit][1];
        uint index = start + tile_index(side, first.x, first.y) + unit * (first.z + first.w) * TILE_PITCH(side);
        octets[index] = RUN(side) == 8 ? even : RUN(side) == 4 ? uvec4(even.xy, odd.xy) : even | odd << 16;
    }
}

void multiply(uint start) {
    uint left_start = start + tile_index(LEFT_SIDE, block_row(), 0);
    uint right_start = start + tile_index(RIGHT_SIDE, block_column(), 0) - LEFT_OCTETS;
    [[unroll]] for (uint step = 0; step < TILE_DEPTH; step += SIDE) {
        Right right[ACROSS];
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            uint index = right_start + tile_index(RIGHT_SIDE, j * SIDE, step);
            if (BY_LINES(RIGHT_SIDE)) coopMatLoad(right[j], octets, index, TILE_PITCH(RIGHT_SIDE), ROW_MAJOR);
            else coopMatLoad(right[j], octets, index, TILE_PITCH(RIGHT_SIDE), COLUMN_MAJOR);
        }
        [[unroll]] for (uint i = 0; i < DOWN; i++) {
            Left left;
            uint index = left_start + tile_index(LEFT_SIDE, i * SIDE, step);
            if (BY_LINES(LEFT_SIDE)) coopMatLoad(left, octets, index, TILE_PITCH(LEFT_SIDE), COLUMN_MAJOR);
            else coopMatLoad(left, octets, index, TILE_PITCH(LEFT_SIDE), ROW_MAJOR);
            [[unroll]] for (uint j = 0; j < ACROSS; j++) sums[i * ACROSS + j] = coopMatMulAdd(left, right[j], sums[i * ACROSS + j]);
        }
    }
}

void main() {
    if (group_index() >= tile_count) return;
    tile = find_tile() * uvec3(1, TILE_ROWS, TILE_COLUMNS);
    find_places(LEFT_SIDE);
    find_places(RIGHT_SIDE);
    fetch_units(LEFT_SIDE, depth_begin);
    fetch_units(RIGHT_SIDE, depth_begin);
    clear_sums();
    uint start = 0;
    [[dont_unroll]] for (uint depth = depth_begin; depth < depth_end; depth += TILE_DEPTH) {
        if (BUFFERS == 1) barrier();
        stash_units(LEFT_SIDE, start);
        stash_units(RIGHT_SIDE, start);
        fetch_units(LEFT_SIDE, depth + TILE_DEPTH);
        fetch_units(RIGHT_SIDE, depth + TILE_DEPTH);
        barrier();
        multiply(start);
        if (BUFFERS == 2) start = BUFFER_OCTETS - start;
    }
    store_sums(tile.x, tile.y);
}
