#version 460
// One time step of an RNN, GRU or LSTM in one direction. A team of LANES invocations multiplies the state
// by one hidden unit's rows of the recurrence, and its first invocation then updates that unit.
#include "memory.glsl"
#include "math.glsl"
#include "fault.glsl"

#define GROUP_SIZE 256

const uint STAGE_BEGIN = 0;
const uint STAGE_RANGE = 1; // finds the state's quantization, in one workgroup
const uint STAGE_RNN = 2;
const uint STAGE_LSTM = 3;
const uint STAGE_GRU = 4;           // resets after the product
const uint STAGE_GRU_RESET = 5;     // resets before it, so this stage first lays out the reset state
const uint STAGE_GRU_CANDIDATE = 6;

const uint ACTIVATION_RELU = 0;
const uint ACTIVATION_TANH = 1;
const uint ACTIVATION_SIGMOID = 2;
const uint ACTIVATION_AFFINE = 3;
const uint ACTIVATION_LEAKYRELU = 4;
const uint ACTIVATION_THRESHOLDEDRELU = 5;
const uint ACTIVATION_SCALEDTANH = 6;
const uint ACTIVATION_HARDSIGMOID = 7;
const uint ACTIVATION_ELU = 8;
const uint ACTIVATION_SOFTSIGN = 9;
const uint ACTIVATION_SOFTPLUS = 10;

layout(local_size_x = GROUP_SIZE) in;

layout(constant_id = 0) const uint STAGE = 0;
layout(constant_id = 1) const uint LANES = 1;
layout(constant_id = 2) const uint TYPE = FLOAT32;
layout(constant_id = 3) const uint WEIGHT_TYPE = FLOAT32; // with an 8-bit type the state is quantized too
layout(constant_id = 4) const uint ACTIVATIONS = 0;       // a byte each

const bool QUANTIZED = WEIGHT_TYPE == INT8 || WEIGHT_TYPE == UINT8;
const uint FIRST_GATE = STAGE == STAGE_GRU_CANDIDATE ? 2 : 0;
const uint END_GATE = STAGE == STAGE_RNN ? 1 : STAGE == STAGE_LSTM ? 4 : STAGE == STAGE_GRU_RESET ? 2 : 3;

// A null address stands for zeros.
struct View {
    uint64_t address;
    uint strides[3];
};

PARAMS {
    View projected;      // [time, batch, gate * hidden]
    View recurrence;     // [gate * hidden, hidden]
    View weight_scale;   // [gate * hidden]
    View weight_zero;    // [gate * hidden]
    View extra;          // the LSTM's peepholes, or the bias of the GRU's candidate
    View lengths;        // int32 [batch]
    View initial_hidden; // [batch, hidden]
    View initial_cell;
    View outputs;        // [time, batch, hidden]
    uint64_t previous;   // these five are float32 [batch, hidden]
    uint64_t next;
    uint64_t cell;
    uint64_t update_gate;
    uint64_t reset_state;
    uint64_t quantization; // scale and zero point
    Fault fault;
    uint step;
    uint steps;
    uint batch_size;
    uint hidden_size;
    uint reverse;
    uint couple_gates;
    float clip;
    float alphas[3];
    float betas[3];
};

shared vec4 exchange[GROUP_SIZE];

float load(View view, uint type, uint i, uint j, uint k) {
    if (view.address == 0) return 0.0;
    return load_float(view.address, i * view.strides[0] + j * view.strides[1] + k * view.strides[2], type);
}

float activate(uint which, float x) {
    float alpha = alphas[which], beta = betas[which];
    switch ((ACTIVATIONS >> (which * 8)) & 255) {
        case ACTIVATION_RELU: return nan_max(x, 0.0);
        case ACTIVATION_TANH: return hyperbolic_tangent(x);
        case ACTIVATION_SIGMOID: return sigmoid(x);
        case ACTIVATION_AFFINE: return alpha * x + beta;
        case ACTIVATION_LEAKYRELU: return x < 0.0 ? alpha * x : x;
        case ACTIVATION_THRESHOLDEDRELU: return x > alpha ? x : 0.0;
        case ACTIVATION_SCALEDTANH: return alpha * hyperbolic_tangent(beta * x);
        case ACTIVATION_HARDSIGMOID: return clamp(alpha * x + beta, 0.0, 1.0);
        case ACTIVATION_ELU: return x < 0.0 ? alpha * exp_minus_one(x) : x;
        case ACTIVATION_SOFTSIGN: return x / (1.0 + abs(x));
        default: return softplus(x);
    }
}

float gate(uint which, float x) { return activate(which, x > clip ? clip : x < -clip ? -clip : x); }

uint length_of(uint row) {
    if (lengths.address == 0) return steps;
    int given = load_int32(lengths.address, row * lengths.strides[0], INT32);
    if (uint(given) <= steps) return uint(given);
    report_fault(fault, int64_t(given));
    return 0;
}

// As in ONNX Runtime, an empty sequence ends in zeros whatever it began with.
void begin(uint element, uint row, uint unit) {
    bool empty = length_of(row) == 0;
    store_float(next, element, FLOAT32, empty ? 0.0 : load(initial_hidden, TYPE, row, unit, 0));
    if (cell != 0) store_float(cell, element, FLOAT32, empty ? 0.0 : load(initial_cell, TYPE, row, unit, 0));
}

// DynamicQuantizeLinear's rule.
void find_range() {
    vec2 range = vec2(0);
    for (uint i = gl_LocalInvocationID.x; i < batch_size * hidden_size; i += GROUP_SIZE) {
        range = max(range, vec2(-1, 1) * load_float(previous, i, FLOAT32));
    }
    exchange[gl_LocalInvocationID.x].xy = range;
    barrier();
    if (gl_LocalInvocationID.x != 0) return;
    for (uint i = 1; i < GROUP_SIZE; i++) range = max(range, exchange[i].xy);
    float scale = range == vec2(0) ? 1.0 : (range.x + range.y) / 255.0;
    Bits64(quantization).value = floatBitsToUint(vec2(scale, roundEven(min(range.x / scale, 255.0))));
}

// Each gate's product with the state, complete in the team's first invocation.
vec4 products(uint row, uint unit, uint lane, bool working) {
    uint64_t state = STAGE == STAGE_GRU_CANDIDATE ? reset_state : previous;
    vec2 grid = QUANTIZED ? uintBitsToFloat(Bits64(quantization).value) : vec2(1, 0);
    vec4 sums = vec4(0), zeros = vec4(0), scales = vec4(1);
    [[unroll]] for (uint g = FIRST_GATE; g < END_GATE; g++) {
        if (QUANTIZED) zeros[g] = load(weight_zero, WEIGHT_TYPE, g * hidden_size + unit, 0, 0);
        if (QUANTIZED) scales[g] = grid.x * load(weight_scale, FLOAT32, g * hidden_size + unit, 0, 0);
    }
    for (uint k = lane; k < (working ? hidden_size : 0); k += LANES) {
        float x = load_float(state, row * hidden_size + k, FLOAT32);
        if (QUANTIZED) x = clamp(roundEven(x / grid.x), -grid.y, 255.0 - grid.y);
        [[unroll]] for (uint g = FIRST_GATE; g < END_GATE; g++) {
            uint index = (g * hidden_size + unit) * recurrence.strides[0] + k * recurrence.strides[1];
            sums[g] += x * (load_float(recurrence.address, index, WEIGHT_TYPE) - zeros[g]);
        }
    }
    if (LANES > 1) {
        exchange[gl_LocalInvocationID.x] = sums;
        barrier();
        if (lane == 0) for (uint i = 1; i < LANES; i++) sums += exchange[gl_LocalInvocationID.x + i];
    }
    return sums * scales;
}

// The gates are input, output, forget and candidate.
float lstm(uint element, uint unit, vec4 sums) {
    float c = load_float(cell, element, FLOAT32);
    float admit = gate(0, sums.x + load(extra, TYPE, unit, 0, 0) * c);
    float keep = gate(0, sums.z + load(extra, TYPE, 2 * hidden_size + unit, 0, 0) * c);
    c = (couple_gates != 0 ? 1.0 - admit : keep) * c + admit * gate(1, sums.w);
    store_float(cell, element, FLOAT32, c);
    return gate(0, sums.y + load(extra, TYPE, hidden_size + unit, 0, 0) * c) * activate(2, c);
}

void main() {
    if (STAGE == STAGE_RANGE) {
        find_range();
        return;
    }
    uint element = group_index() * (GROUP_SIZE / LANES) + gl_LocalInvocationID.x / LANES;
    uint lane = gl_LocalInvocationID.x % LANES, row = element / hidden_size, unit = element % hidden_size;
    if (STAGE == STAGE_BEGIN) {
        if (row < batch_size) begin(element, row, unit);
        return;
    }
    vec4 recurrent = products(row, unit, lane, row < batch_size);
    if (row >= batch_size || lane != 0) return;

    // Past its end a sequence keeps its state and gives zeros.
    uint length = length_of(row);
    uint time = step < length && reverse != 0 ? length - 1 - step : step;
    float hidden = load_float(previous, element, FLOAT32);
    if (step < length) {
        vec4 given = vec4(0);
        [[unroll]] for (uint g = FIRST_GATE; g < END_GATE; g++) given[g] = load(projected, TYPE, time, row, g * hidden_size + unit);
        vec4 sums = given + recurrent;
        if (STAGE == STAGE_RNN) hidden = gate(0, sums.x);
        if (STAGE == STAGE_LSTM) hidden = lstm(element, unit, sums);
        if (STAGE == STAGE_GRU) {
            float candidate = gate(1, given.z + gate(0, sums.y) * (recurrent.z + load(extra, TYPE, unit, 0, 0)));
            hidden = mix(candidate, hidden, gate(0, sums.x));
        }
        if (STAGE == STAGE_GRU_RESET) {
            store_float(update_gate, element, FLOAT32, gate(0, sums.x));
            hidden *= gate(0, sums.y);
        }
        if (STAGE == STAGE_GRU_CANDIDATE) hidden = mix(gate(1, sums.z), hidden, load_float(update_gate, element, FLOAT32));
    }
    store_float(STAGE == STAGE_GRU_RESET ? reset_state : next, element, FLOAT32, hidden);
    uint index = time * outputs.strides[0] + row * outputs.strides[1] + unit * outputs.strides[2];
    if (STAGE != STAGE_GRU_RESET) store_float(outputs.address, index, TYPE, step < length ? hidden : 0.0);
}
