// Brings the factors of a product from memory into registers, a tile at a time, on their way to shared memory.
//
// The including file defines THREADS, TILE_ROWS, TILE_COLUMNS and TILE_DEPTH. An invocation holds a few units of
// four elements, which run in the direction of the factor's memory.

#define TILE_LINES(side) (side == LEFT_SIDE ? TILE_ROWS : TILE_COLUMNS)
#define UNITS(side) (TILE_LINES(side) * TILE_DEPTH / 4 / THREADS)
#define MAX_UNITS 8

uvec4 staged_lines[2][MAX_UNITS];
vec4 staged[2][MAX_UNITS];

// Single elements of a unit lie apart, so that neighbouring invocations read neighbours.
#define LINES_APART(side) (VECTORS(side) ? 1 : TILE_LINES(side) / 4)

// Where in the tile a unit's first element lies: its line, and its step in depth.
uvec2 unit_position(uint side, uint unit) {
    uint thread = gl_LocalInvocationID.x, across = (ALONG_DEPTH(side) ? TILE_DEPTH : TILE_LINES(side)) / 4;
    uint along = thread % across, other = thread / across + unit * (THREADS / across);
    return ALONG_DEPTH(side) ? uvec2(other, along * 4) : uvec2(VECTORS(side) ? along * 4 : along, other);
}

void find_lines(uint side, uint batch, uint first) {
    [[unroll]] for (uint i = 0; i < (ALONG_DEPTH(side) ? UNITS(side) : 4); i++) {
        uint line = unit_position(side, i).x + (ALONG_DEPTH(side) ? 0 : i * LINES_APART(side));
        staged_lines[side][i] = unit_place(side, batch, first + line);
    }
}

// Past the end of the depth it gives zeros, and reads nothing.
void fetch_units(uint side, uint first_depth) {
    [[unroll]] for (uint unit = 0; unit < UNITS(side); unit++) {
        uint depth = first_depth + unit_position(side, unit).y;
        uvec4 along = walk_depth(side, depth);
        if (ALONG_DEPTH(side)) {
            staged[side][unit] = fetch_along_depth(side, staged_lines[side][unit], depth);
        } else if (VECTORS(side)) {
            staged[side][unit] = fetch_vector(side, staged_lines[side][0] + along, depth < depth_end);
        } else {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                staged[side][unit][i] = fetch(side, staged_lines[side][i] + along, depth < depth_end);
            }
        }
    }
}

void fetch_tile(uint first_depth) {
    fetch_units(LEFT_SIDE, first_depth);
    fetch_units(RIGHT_SIDE, first_depth);
}
