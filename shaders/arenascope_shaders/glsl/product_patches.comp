#version 460
// A float16 convolution on the matrix units (kernels/patches.py). A tile of results is a rectangle of pixels. The
// patch of the image under it is staged once for SIDE channels, and serves every tap from a shifted position.
//
// The images of a batch are stacked into one tall image, `period` rows of results apart, so that small ones fill tiles.
#include "matrices.glsl"

uint row_end;
#define COLUMNS_END row_end

struct Image {
    uint count;
    uint period;
    uvec2 results;  // the width and height of one image's
    uvec2 size;
    uvec2 padding;  // before the image
    uvec4 strides;  // along x, y, the channels and the images
    uint channels;
    uint tiles_across;
};
#define MORE_PARAMS Image image;

#include "epilogue.glsl"

layout(constant_id = 23) const uint TILE_ROWS = 64;
layout(constant_id = 24) const uint TILE_COLUMNS = 256;
layout(constant_id = 26) const uint TILE_WIDTH = 32; // a multiple of SIDE
layout(constant_id = 27) const bool PREFETCH = true;
layout(constant_id = 28) const uint RUN = 1;  // the pixels of one load: 1 or 2
layout(constant_id = 29) const uint LEAD = 0; // the pixels that such a load starts before the patch
layout(constant_id = 30) const uint TAPS_X = 3;
layout(constant_id = 31) const uint TAPS_Y = 3;
layout(constant_id = 32) const uint STRIDE_X = 1;
layout(constant_id = 33) const uint STRIDE_Y = 1;
layout(constant_id = 34) const uint DILATION_X = 1;
layout(constant_id = 35) const uint DILATION_Y = 1;
layout(constant_id = 36) const bool CHANNELS_LAST = false; // eight channels of a pixel are one load

const uint TAPS = TAPS_X * TAPS_Y;
const uint TILE_HEIGHT = TILE_COLUMNS / TILE_WIDTH;
const uint PATCH_WIDTH = (TILE_WIDTH - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1;
const uint PATCH_HEIGHT = (TILE_HEIGHT - 1) * STRIDE_Y + (TAPS_Y - 1) * DILATION_Y + 1;

// The filters are stored as [channel][tap][row], and the patch as [y][x][channel].
const uint FILTER_PITCH = PITCH(TILE_ROWS);
const uint FILTER_OCTETS = SIDE * TAPS * FILTER_PITCH;
const uint PIXEL_PITCH = PITCH(SIDE);

#define FACTOR_OCTETS (FILTER_OCTETS + PATCH_HEIGHT * PATCH_WIDTH * PIXEL_PITCH)
#include "matrix_product.glsl"

// Memory runs the other way for both, so an invocation reads blocks and transposes them. One of the filters is
// four rows by eight steps, and one of the patch eight channels by RUN pixels.
const uint FILTER_BLOCKS = TILE_ROWS / 4 * (SIDE * TAPS / 8);
const uint FILTER_UNITS = CEIL_DIV(FILTER_BLOCKS, THREADS);
const uint RUNS_ACROSS = CEIL_DIV(LEAD + PATCH_WIDTH, RUN);
const uint PATCH_RUNS = PATCH_HEIGHT * RUNS_ACROSS;
const uint PATCH_BLOCKS = PATCH_RUNS * (SIDE / 8);
const uint PATCH_UNITS = CEIL_DIV(PATCH_BLOCKS, THREADS);
#define NOWHERE 0xFFFFFFFFu

uvec2 corner;
uint filter_places[4], patch_places[PATCH_UNITS];
uvec4 staged_filters[FILTER_UNITS * 4];
uint staged_patch[PATCH_UNITS * 8];

uint result_column(uint tile_column) {
    uint x = corner.x + tile_column % TILE_WIDTH, stacked = corner.y + tile_column / TILE_WIDTH;
    uint number = stacked / image.period, y = stacked % image.period;
    uint first = (number * image.results.y + y) * image.results.x;
    row_end = number < image.count && y < image.results.y ? first + image.results.x : 0;
    return first + x;
}

// The last invocations take the filters and the first the patch, where there is not work for all.
uint filter_block(uint unit) { return THREADS - 1 - gl_LocalInvocationID.x + unit * THREADS; }
uint patch_block(uint unit) { return gl_LocalInvocationID.x + unit * THREADS; }

void find_places(uint group, uint first_row) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        filter_places[i] = line_place(LEFT_SIDE, group, first_row + filter_block(0) % (TILE_ROWS / 4) * 4 + i).x;
    }
    uint origin = factors[RIGHT_SIDE].origin.x + walk_factor_batch(group)[RIGHT_SIDE];
    [[unroll]] for (uint unit = 0; unit < PATCH_UNITS; unit++) {
        uint run = patch_block(unit) % PATCH_RUNS, channel = patch_block(unit) / PATCH_RUNS * 8;
        uint stacked = corner.y * STRIDE_Y + run / RUNS_ACROSS, period = image.period * STRIDE_Y;
        uvec2 pixel = uvec2(corner.x * STRIDE_X + run % RUNS_ACROSS * RUN - LEAD, stacked % period);
        uvec4 terms = uvec4(pixel, channel, stacked / period) * image.strides;
        bool inside = channel < SIDE && stacked / period < image.count && all(lessThan(pixel - image.padding, image.size));
        patch_places[unit] = inside ? origin + terms.x + terms.y + terms.z + terms.w : NOWHERE;
    }
}

// The channels are a multiple of eight. Past the last, it gives zeros and reads nothing.
void fetch_blocks(uint first_channel) {
    [[unroll]] for (uint unit = 0; unit < PATCH_UNITS; unit++) {
        uint channel = first_channel + patch_block(unit) / PATCH_RUNS * 8;
        bool wanted = patch_places[unit] != NOWHERE && channel < image.channels;
        [[unroll]] for (uint i = 0; i < 8; i++) staged_patch[unit * 8 + i] = 0;
        if (wanted && CHANNELS_LAST) {
            uvec4 words = load_octet(factors[RIGHT_SIDE].storage, patch_places[unit] + first_channel);
            [[unroll]] for (uint i = 0; i < 4; i++) staged_patch[unit * 8 + 2 * i] = words[i];
        } else if (wanted) {
            [[unroll]] for (uint i = 0; i < 8; i++) {
                uint index = patch_places[unit] + (first_channel + i) * image.strides.z;
                uint64_t address = factors[RIGHT_SIDE].storage + uint64_t(index) * 2;
                staged_patch[unit * 8 + i] = RUN == 2 ? Bits32(address).value : uint(Bits16(address).value);
            }
        }
    }
    [[unroll]] for (uint unit = 0; unit < FILTER_UNITS; unit++) {
        uint depth = first_channel * TAPS + filter_block(unit) / (TILE_ROWS / 4) * 8;
        [[unroll]] for (uint i = 0; i < 4; i++) staged_filters[unit * 4 + i] = uvec4(0);
        if (filter_block(unit) < FILTER_BLOCKS && depth < depth_end) {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                staged_filters[unit * 4 + i] = load_octet(factors[LEFT_SIDE].storage, filter_places[i] + depth);
            }
        }
    }
}

// The low or the high halves of two words, as one.
uint halves_of(uint first, uint second, uint which) {
    return which == 0 ? first & 0xFFFFu | second << 16 : first >> 16 | second & 0xFFFF0000u;
}

void stash_blocks() {
    [[unroll]] for (uint unit = 0; unit < PATCH_UNITS; unit++) {
        uint run = patch_block(unit) % PATCH_RUNS, octet = patch_block(unit) / PATCH_RUNS;
        [[unroll]] for (uint pixel = 0; pixel < RUN; pixel++) {
            uint x = run % RUNS_ACROSS * RUN + pixel - LEAD;
            uvec4 value;
            [[unroll]] for (uint i = 0; i < 4; i++) {
                uint first = staged_patch[unit * 8 + 2 * i];
                value[i] = CHANNELS_LAST ? first : halves_of(first, staged_patch[unit * 8 + 2 * i + 1], pixel);
            }
            if (octet < SIDE / 8 && x < PATCH_WIDTH) {
                octets[FILTER_OCTETS + (run / RUNS_ACROSS * PATCH_WIDTH + x) * PIXEL_PITCH + octet] = value;
            }
        }
    }
    [[unroll]] for (uint unit = 0; unit < FILTER_UNITS; unit++) {
        uint quad = filter_block(unit) % (TILE_ROWS / 4), first = filter_block(unit) / (TILE_ROWS / 4) * 8;
        if (filter_block(unit) < FILTER_BLOCKS) {
            [[unroll]] for (uint step = 0; step < 8; step++) {
                [[unroll]] for (uint pair = 0; pair < 2; pair++) {
                    uint row = unit * 4 + pair * 2;
                    octets[(first + step) * FILTER_PITCH + quad / 2][quad % 2 * 2 + pair] =
                        halves_of(staged_filters[row][step / 2], staged_filters[row + 1][step / 2], step % 2);
                }
            }
        }
    }
}

// Where the first tap of a tile's column lies in the patch.
uint pixel_index(uint column) {
    return (column / TILE_WIDTH * STRIDE_Y * PATCH_WIDTH + column % TILE_WIDTH * STRIDE_X) * PIXEL_PITCH;
}

void multiply() {
    uint left_start = block_row() / 8, right_start = FILTER_OCTETS + pixel_index(block_column());
    [[unroll]] for (uint x = 0; x < TAPS_X; x++) {
        [[unroll]] for (uint y = 0; y < TAPS_Y; y++) {
            Left left[DOWN];
            [[unroll]] for (uint i = 0; i < DOWN; i++) {
                uint index = left_start + (y * TAPS_X + x) * FILTER_PITCH + i * SIDE / 8;
                coopMatLoad(left[i], octets, index, TAPS * FILTER_PITCH, COLUMN_MAJOR);
            }
            [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                Right right;
                uint shift = (y * DILATION_Y * PATCH_WIDTH + x * DILATION_X) * PIXEL_PITCH;
                coopMatLoad(right, octets, right_start + pixel_index(j * SIDE) + shift, STRIDE_X * PIXEL_PITCH, COLUMN_MAJOR);
                [[unroll]] for (uint i = 0; i < DOWN; i++) sums[i * ACROSS + j] = coopMatMulAdd(left[i], right, sums[i * ACROSS + j]);
            }
        }
    }
}

void main() {
    if (group_index() >= tile_count) return;
    uvec3 tile = find_tile();
    corner = uvec2(tile.z % image.tiles_across * TILE_WIDTH, tile.z / image.tiles_across * TILE_HEIGHT);
    find_places(tile.x, tile.y * TILE_ROWS);
    if (PREFETCH) fetch_blocks(0);
    clear_sums();
    [[dont_unroll]] for (uint channel = 0; channel < image.channels; channel += SIDE) {
        if (!PREFETCH) fetch_blocks(channel);
        barrier();
        stash_blocks();
        if (PREFETCH) fetch_blocks(channel + SIDE);
        barrier();
        multiply();
    }
    store_sums(tile.x, tile.y * TILE_ROWS);
}
