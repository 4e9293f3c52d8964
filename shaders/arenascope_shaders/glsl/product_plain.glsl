// A product of 64-bit numbers, one result to an invocation, with no padding and no epilogue.
//
// The including file defines Number, load_number and store_number.

layout(local_size_x = 64) in;

Number load_factor(uint side, uvec4 line, uint depth) {
    return load_number(factors[side].storage, (line + walk_depth(side, depth)).x, TYPE(side));
}

void main() {
    uint batch = group_index() * 64 + gl_LocalInvocationID.x;
    if (batch >= tile_count) return;
    uint column = peel(batch, column_tiles);
    uint row = peel(batch, row_tiles);
    uvec4 left = line_place(LEFT_SIDE, batch, row), right = line_place(RIGHT_SIDE, batch, column);
    uvec4 place = row_place(batch, row) + walk_columns(column);
    Number sum = CARRY != 0 ? load_number(results[3], place.w, CARRY & 255) : Number(0);
    for (uint depth = depth_begin; depth < depth_end; depth++) {
        sum += load_factor(LEFT_SIDE, left, depth) * load_factor(RIGHT_SIDE, right, depth);
    }
    store_number(results[0], place.x, OUT & 255, sum);
}
