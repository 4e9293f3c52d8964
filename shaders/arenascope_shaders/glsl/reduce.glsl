// One stage of a reduction. Each output's elements are cut into `parts` of `chunk`; `lanes` invocations
// share a part and join their results through shared memory.
#include "combine.glsl"
#include "launch.glsl"

const uint OF_SELF = 0;
const uint OF_ABS = 1;
const uint OF_SQUARE = 2;

const uint PICK_NONE = 0;
const uint PICK_FIRST = 1;
const uint PICK_LAST = 2;

#define NOWHERE 0xFFFFFFFFu

layout(constant_id = 0) const uint SOURCE_TYPE = FLOAT32;
layout(constant_id = 1) const uint RESULT_TYPE = FLOAT32;
layout(constant_id = 2) const uint KEPT_RANK = 1;
layout(constant_id = 3) const uint REDUCED_RANK = 1;
layout(constant_id = 4) const uint OF = 0;
layout(constant_id = 5) const uint PICK = 0; // which of equal extremes has its position reported

PARAMS {
    uint64_t source;
    uint64_t source_positions; // null in the first stage, where an element's position is its number
    uint64_t result;           // null where only positions are wanted
    uint64_t result_positions;
    uint64_t identity;
    uint64_t divisor; // a Value; 0 for none
    uint outputs;
    uint count;
    uint parts;
    uint chunk;
    uint lanes;
    uint lane_step; // 1 where neighbouring invocations share an output, else the outputs in a workgroup
    Axis kept[MAX_AXES];
    Axis reduced[MAX_AXES];
};

DEFINE_WALK(walk_kept, kept, KEPT_RANK)
DEFINE_WALK(walk_reduced, reduced, REDUCED_RANK)

shared Value shared_values[GROUP_SIZE];
shared uint shared_positions[GROUP_SIZE];

Value total;
uint position = NOWHERE;

void include(Value value, uint at) {
    if (PICK == PICK_NONE) {
        total = combine(total, value);
        return;
    }
    bool preferred = position == NOWHERE || (PICK == PICK_FIRST ? at < position : at > position);
    if (at != NOWHERE && (preferred ? !beats(total, value) : beats(value, total))) {
        total = value;
        position = at;
    }
}

void main() {
    uint local = gl_LocalInvocationID.x;
    uint lane = local / lane_step % lanes;
    uint part = group_index() % parts;
    uint row = group_index() / parts * (GROUP_SIZE / lanes) + (lane_step == 1 ? local / lanes : local % lane_step);

    total = unpackUint2x32(identity);
    uint start = walk_kept(row).x;
    uint first = part * chunk;
    uint taken = row < outputs ? min(chunk, count - first) : 0;
    for (uint i = lane; i < taken; i += lanes) {
        uint at = first + i;
        uint index = start + walk_reduced(at).x;
        Value value = load_value(source, index, SOURCE_TYPE);
        if (OF == OF_ABS && is_less(value, Value(0))) value = ARITHMETIC(Value(0), -, value);
        if (OF == OF_SQUARE) value = ARITHMETIC(value, *, value);
        if (PICK != PICK_NONE && source_positions != 0) at = load_bits(source_positions, index, 64).x;
        include(value, at);
    }

    for (uint reach = lanes / 2; reach > 0; reach /= 2) {
        // Only the upper half writes, so no slot is written while the round before still reads it.
        if (lane >= reach && lane < 2 * reach) {
            shared_values[local] = total;
            if (PICK != PICK_NONE) shared_positions[local] = position;
        }
        barrier();
        uint partner = local + reach * lane_step;
        if (lane < reach) include(shared_values[partner], PICK == PICK_NONE ? 0 : shared_positions[partner]);
    }

    if (lane != 0 || row >= outputs) return;
    if (COMBINE == COMBINE_SUM && divisor != 0) {
        if (ACCUMULATOR == UINT64) total = unpackUint2x32(packUint2x32(total) / divisor);
        else total = ARITHMETIC(total, /, unpackUint2x32(divisor));
    }
    if (result != 0) store_value(result, row * parts + part, RESULT_TYPE, total);
    if (PICK != PICK_NONE) store_bits(result_positions, row * parts + part, 64, uvec2(position, 0));
}
