// The sums of a product on the matrix units. The subgroups stand in a grid over the tile, and each keeps a block.
//
// The including file defines FACTOR_OCTETS, the shared memory that its factors take, and `result_column`.

layout(constant_id = 25) const uint SUBGROUPS_ACROSS = 2;

const uint DOWN = TILE_ROWS / (SUBGROUPS / SUBGROUPS_ACROSS) / SIDE; // matrices of one subgroup
const uint ACROSS = TILE_COLUMNS / SUBGROUPS_ACROSS / SIDE;

// Which lane holds which sum is the device's secret, so they go to the epilogue through shared memory, in strips.
const uint STRIP = ACROSS < 4 ? ACROSS : 4;
const uint STRIP_QUADS = STRIP * SIDE / 4;
const uint STRIP_PITCH = STRIP_QUADS + 1;
const uint PASSES = SIDE * STRIP_QUADS / LANES;

shared uvec4 octets[LARGER(FACTOR_OCTETS, SUBGROUPS * SIDE * STRIP_PITCH)];

Sums sums[DOWN * ACROSS];

// In the tile.
uint block_row() { return gl_SubgroupID / SUBGROUPS_ACROSS * DOWN * SIDE; }
uint block_column() { return gl_SubgroupID % SUBGROUPS_ACROSS * ACROSS * SIDE; }

uint result_column(uint tile_column);

void clear_sums() {
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) sums[i] = Sums(0.0);
}

void store_sums(uint batch, uint first_row) {
    uint start = gl_SubgroupID * SIDE * STRIP_PITCH;
    uint quad = gl_SubgroupInvocationID % STRIP_QUADS, line = gl_SubgroupInvocationID / STRIP_QUADS;
    const uint apart = LANES / STRIP_QUADS, strips = ACROSS / STRIP;
    barrier();
    // A real loop, so that the epilogue is compiled once.
    [[dont_unroll]] for (uint strip = 0; strip < DOWN * strips; strip++) {
        uint top = first_row + block_row() + strip / strips * SIDE;
        SYNCHRONIZE_SUBGROUP;
        [[unroll]] for (uint i = 0; i < DOWN * strips; i++) {
            if (i == strip) {
                [[unroll]] for (uint j = 0; j < STRIP; j++) {
                    coopMatStore(sums[i * STRIP + j], octets, start + j * SIDE / 4, STRIP_PITCH, ROW_MAJOR);
                }
            }
        }
        SYNCHRONIZE_SUBGROUP;
        if (top >= ROW_COUNT) continue; // lavapipe needs all subgroups to pass the same barriers
        uint column = result_column(block_column() + strip % strips * STRIP * SIDE + quad * 4);
        vec4 values[PASSES];
        [[unroll]] for (uint pass = 0; pass < PASSES; pass++) {
            uint row = line + pass * apart;
            values[pass] = finish(uintBitsToFloat(octets[start + row * STRIP_PITCH + quad]), row_place(batch, top + row), column);
        }
        [[unroll]] for (uint pass = 0; pass < PASSES; pass++) {
            uint row = top + line + pass * apart;
            store_result(values[pass], row_place(batch, row), column, row < ROW_COUNT);
        }
    }
}
