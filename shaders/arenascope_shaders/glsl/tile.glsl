// Tiles in shared memory, and the placing of invocations over a tile of results.
#ifndef TILE_GLSL
#define TILE_GLSL

// A tile has a row of `lines` numbers for each step of a sum, read four lines at a time. After every four rows
// come two spare vectors, which spread over the banks the invocations that each write four rows of one line.
#define TILE_INDEX(lines, step, quad) ((step) * ((lines) / 4) + (step) / 4 * 2 + (quad))
#define TILE_VECTORS(lines, steps) TILE_INDEX(lines, steps, 0)

// An invocation's (row, column) in a grid that is `columns` wide, a multiple of 8, and has an even height.
// Any order would be right. In this one, neighbours read the same vectors, which NVIDIA serves at twice the rate.
uvec2 grid_position(uint thread, uint columns) {
    uint band = thread / 16, bands = columns / 8;
    return uvec2(band / bands * 2 + thread % 2, band % bands * 8 + thread / 2 % 8);
}

#endif
