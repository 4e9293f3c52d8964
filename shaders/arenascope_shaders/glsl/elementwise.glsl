// Runs a short program on every element of strided operands. The program is made of specialization
// constants, so the driver compiles it to straight code.
//
// The including file defines Number, load_number, store_number and operate, and Number4 with
// load_number4 and store_number4 if it can move four elements at once.
#include "walk.glsl"

#define MAX_RANK 8
#define MAX_OPERANDS 6
#define MAX_IMMEDIATES 10
#define MAX_INSTRUCTIONS 16

// How a view is reached. Its constant is `type | access << 8`.
const uint ACCESS_STRIDED = 0;
const uint ACCESS_VECTOR = 1;
const uint ACCESS_REPEATED = 2;
const uint ACCESS_POSITION = 3;

layout(local_size_x = 256) in;

layout(constant_id = 0) const uint RANK = 1;
layout(constant_id = 1) const uint WIDTH = 1; // elements along the last axis per invocation: 1, 2 or 4
layout(constant_id = 2) const uint OPERAND_COUNT = 0;
layout(constant_id = 3) const uint INSTRUCTION_COUNT = 0;
layout(constant_id = 4) const uint RESULT = 0;
layout(constant_id = 5) const uint RESULT_REGISTER = 0;
layout(constant_id = 10) const uint OPERAND0 = 0;
layout(constant_id = 11) const uint OPERAND1 = 0;
layout(constant_id = 12) const uint OPERAND2 = 0;
layout(constant_id = 13) const uint OPERAND3 = 0;
layout(constant_id = 14) const uint OPERAND4 = 0;
layout(constant_id = 15) const uint OPERAND5 = 0;
layout(constant_id = 20) const uint INSTRUCTION0 = 0;
layout(constant_id = 21) const uint INSTRUCTION1 = 0;
layout(constant_id = 22) const uint INSTRUCTION2 = 0;
layout(constant_id = 23) const uint INSTRUCTION3 = 0;
layout(constant_id = 24) const uint INSTRUCTION4 = 0;
layout(constant_id = 25) const uint INSTRUCTION5 = 0;
layout(constant_id = 26) const uint INSTRUCTION6 = 0;
layout(constant_id = 27) const uint INSTRUCTION7 = 0;
layout(constant_id = 28) const uint INSTRUCTION8 = 0;
layout(constant_id = 29) const uint INSTRUCTION9 = 0;
layout(constant_id = 30) const uint INSTRUCTION10 = 0;
layout(constant_id = 31) const uint INSTRUCTION11 = 0;
layout(constant_id = 32) const uint INSTRUCTION12 = 0;
layout(constant_id = 33) const uint INSTRUCTION13 = 0;
layout(constant_id = 34) const uint INSTRUCTION14 = 0;
layout(constant_id = 35) const uint INSTRUCTION15 = 0;

// A negative stride wraps around in 32 bits.
struct View {
    uint64_t storage;
    uint offset;
    uint lane_stride;
    uint strides[MAX_RANK];
};

PARAMS {
    View result;
    View operands[MAX_OPERANDS];
    Number immediates[MAX_IMMEDIATES];
    Divisor sizes[MAX_RANK];
    uint invocations;
};

#define FIRST_RESULT (MAX_OPERANDS + MAX_IMMEDIATES)

void main() {
    uint kinds[MAX_OPERANDS] = {OPERAND0, OPERAND1, OPERAND2, OPERAND3, OPERAND4, OPERAND5};

    // One byte each: the operation and three registers. Registers hold operands, immediates, then results.
    uint program[MAX_INSTRUCTIONS] = {
        INSTRUCTION0, INSTRUCTION1, INSTRUCTION2, INSTRUCTION3, INSTRUCTION4, INSTRUCTION5,
        INSTRUCTION6, INSTRUCTION7, INSTRUCTION8, INSTRUCTION9, INSTRUCTION10, INSTRUCTION11,
        INSTRUCTION12, INSTRUCTION13, INSTRUCTION14, INSTRUCTION15};

    uint remaining = group_index() * 256 + gl_LocalInvocationID.x;
    if (group_index() > invocations / 256 || remaining >= invocations) return;

    uint position[MAX_RANK];
    [[unroll]] for (uint back = 1; back < RANK; back++) {
        uint whole = remaining;
        remaining = wide_quotient(whole, sizes[RANK - back]);
        position[RANK - back] = whole - remaining * sizes[RANK - back].value;
    }
    position[0] = remaining;

    Number4 registers[FIRST_RESULT + MAX_INSTRUCTIONS];
    [[unroll]] for (uint i = 0; i < MAX_IMMEDIATES; i++) registers[MAX_OPERANDS + i] = Number4(immediates[i]);

    [[unroll]] for (uint i = 0; i < OPERAND_COUNT; i++) {
        uint type = kinds[i] & 255, access = kinds[i] >> 8;
        uint index = operands[i].offset;
        [[unroll]] for (uint axis = 0; axis < RANK; axis++) index += position[axis] * operands[i].strides[axis];
        uvec4 lanes = index + operands[i].lane_stride * uvec4(0, 1, 2, 3);
        Number4 value = Number4(lanes);
#ifdef load_number4
        if (access == ACCESS_VECTOR) value = load_number4(operands[i].storage, index, type);
#endif
        if (access == ACCESS_STRIDED || access == ACCESS_REPEATED) {
            [[unroll]] for (uint lane = 0; lane < WIDTH; lane++) {
                if (lane > 0 && access == ACCESS_REPEATED) value[lane] = value.x;
                else value[lane] = load_number(operands[i].storage, lanes[lane], type);
            }
        }
        registers[i] = value;
    }

    [[unroll]] for (uint i = 0; i < INSTRUCTION_COUNT; i++) {
        uint code = program[i];
        Number4 a = registers[(code >> 8) & 255], b = registers[(code >> 16) & 255], c = registers[code >> 24];
        Number4 value = a;
        [[unroll]] for (uint lane = 0; lane < WIDTH; lane++) value[lane] = operate(code & 255, a[lane], b[lane], c[lane]);
        registers[FIRST_RESULT + i] = value;
    }

    uint index = result.offset;
    [[unroll]] for (uint axis = 0; axis < RANK; axis++) index += position[axis] * result.strides[axis];
    Number4 value = registers[RESULT_REGISTER];
#ifdef store_number4
    if (RESULT >> 8 == ACCESS_VECTOR) {
        store_number4(result.storage, index, RESULT & 255, value);
        return;
    }
#endif
    [[unroll]] for (uint lane = 0; lane < WIDTH; lane++) {
        store_number(result.storage, index + lane * result.lane_stride, RESULT & 255, value[lane]);
    }
}
