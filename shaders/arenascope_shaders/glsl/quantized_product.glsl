// A batch of matrix products whose operands are decoded as they are loaded, so that no decoded matrix is
// ever laid out. Large results are tiled through shared memory and blocked in registers. A result of few
// rows takes the thin path, where a team of LANES invocations shares each element's sum.
//
// The including file defines Number, the Params members `batch_sizes`, `rows`, `columns` and
// `depth`, and the functions declared below. Where a matrix of the batch may have fewer than `rows`, it also
// defines `ROWS_IN(batch)`, which the tiled path calls once and ahead of those functions.

#ifndef ROWS_IN
#define ROWS_IN(batch) rows
#endif

#define RUN 8 // neighbours along the depth that one load decodes
#define MAX_BLOCK 8
#define TILE_ELEMENTS 2048

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint GROUP_SIZE = 256;
layout(constant_id = 1) const uint SIDE = 16; // a tiled workgroup is SIDE x SIDE invocations
layout(constant_id = 2) const uint BLOCK = 8; // each of which has BLOCK x BLOCK sums: 4 or 8
layout(constant_id = 3) const uint LANES = 0; // 0 for the tiled path
layout(constant_id = 4) const bool LANES_ADJACENT = false; // whether a team's invocations are neighbours

// `start` is below `depth`. Past `depth` the left run must hold zeros and the right one finite numbers.
void load_left(uvec3 batch, uint row, uint start, out Number run[RUN]);
void load_right(uvec3 batch, uint column, uint start, out Number run[RUN]);
void store_sum(uvec3 batch, uint row, uint column, Number sum);

shared Number left_tile[TILE_ELEMENTS];
shared Number right_tile[TILE_ELEMENTS];

uvec3 batch_position(uint index) {
    return uvec3(index / batch_sizes.z / batch_sizes.y, index / batch_sizes.z % batch_sizes.y, index % batch_sizes.z);
}

void multiply_thin() {
    uint lanes = max(LANES, 1), teams = GROUP_SIZE / lanes, id = gl_LocalInvocationID.x;
    uint lane = LANES_ADJACENT ? id % lanes : id / teams;
    uint element = group_index() * teams + (LANES_ADJACENT ? id / lanes : id % teams);
    uint column = element % columns, row = element / columns % rows;
    uvec3 batch = batch_position(element / columns / rows);
    bool working = batch.x < batch_sizes.x;

    Number sum = Number(0);
    for (uint start = lane * RUN; start < (working ? depth : 0); start += lanes * RUN) {
        Number left[RUN], right[RUN];
        load_left(batch, row, start, left);
        load_right(batch, column, start, right);
        [[unroll]] for (uint i = 0; i < RUN; i++) sum += left[i] * right[i];
    }
    if (lanes > 1) {
        left_tile[id] = sum;
        barrier();
        if (lane == 0) {
            [[unroll]] for (uint other = 1; other < lanes; other++) {
                sum += left_tile[id + other * (LANES_ADJACENT ? 1 : teams)];
            }
        }
    }
    if (working && lane == 0) store_sum(batch, row, column, sum);
}

// An invocation's rows and columns come in fours that lie SIDE fours apart, which avoids bank conflicts.
uint place_in_tile(uint invocation, uint i) { return (i / 4 * SIDE + invocation) * 4 + i % 4; }

void multiply_tiled() {
    uint tile = SIDE * BLOCK, tile_depth = GROUP_SIZE / tile * RUN, id = gl_LocalInvocationID.x;
    uint across = (columns + tile - 1) / tile, down = (rows + tile - 1) / tile;
    uint first_column = group_index() % across * tile, first_row = group_index() / across % down * tile;
    uvec3 batch = batch_position(group_index() / across / down);
    if (batch.x >= batch_sizes.x) return;
    uint row_count = ROWS_IN(batch);
    if (first_row >= row_count) return;

    uint x = id % SIDE, y = id / SIDE;
    Number sums[MAX_BLOCK][MAX_BLOCK];
    [[unroll]] for (uint i = 0; i < BLOCK; i++) {
        [[unroll]] for (uint j = 0; j < BLOCK; j++) sums[i][j] = Number(0);
    }

    uint line = id % tile, offset = id / tile * RUN;
    for (uint start = 0; start < depth; start += tile_depth) {
        Number left[RUN], right[RUN];
        [[unroll]] for (uint i = 0; i < RUN; i++) left[i] = right[i] = Number(0);
        if (start + offset < depth) {
            load_left(batch, min(first_row + line, row_count - 1), start + offset, left);
            load_right(batch, min(first_column + line, columns - 1), start + offset, right);
        }
        barrier();
        [[unroll]] for (uint i = 0; i < RUN; i++) {
            left_tile[(offset + i) * tile + line] = left[i];
            right_tile[(offset + i) * tile + line] = right[i];
        }
        barrier();
        for (uint k = 0; k < tile_depth; k++) {
            [[unroll]] for (uint j = 0; j < BLOCK; j++) right[j] = right_tile[k * tile + place_in_tile(x, j)];
            [[unroll]] for (uint i = 0; i < BLOCK; i++) {
                Number factor = left_tile[k * tile + place_in_tile(y, i)];
                [[unroll]] for (uint j = 0; j < BLOCK; j++) sums[i][j] += factor * right[j];
            }
        }
    }

    // The sums leave a row at a time through shared memory: neighbours then store to neighbouring addresses,
    // and `store_sum` is compiled only once.
    [[dont_unroll]] for (uint i = 0; i < BLOCK; i++) {
        barrier();
        [[unroll]] for (uint j = 0; j < BLOCK; j++) {
            left_tile[y * tile + place_in_tile(x, j)] = sums[0][j];
            [[unroll]] for (uint later = 1; later < BLOCK; later++) sums[later - 1][j] = sums[later][j];
        }
        barrier();
        uint row = first_row + place_in_tile(y, i);
        for (uint column = x; column < min(tile, columns - first_column) && row < row_count; column += SIDE) {
            store_sum(batch, row, first_column + column, left_tile[y * tile + column]);
        }
    }
}

void main() {
    if (LANES == 0) multiply_tiled();
    else multiply_thin();
}
