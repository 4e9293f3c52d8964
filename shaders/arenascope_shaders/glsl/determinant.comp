#version 460
// Gaussian elimination with partial pivoting, in two launches for each column.
#include "launch.glsl"
#include "math.glsl"
#include "memory.glsl"

layout(constant_id = 0) const bool PIVOT = false;

PARAMS {
    uint64_t matrices; // float32, changed in place
    uint64_t result;   // the product of the pivots so far
    uint invocations;
    uint size;
    uint column;
};

uint start;

float entry(uint row, uint at) { return load_float(matrices, start + row * size + at, FLOAT32); }
void set_entry(uint row, uint at, float value) { store_float(matrices, start + row * size + at, FLOAT32, value); }

// Swaps the row with the largest entry in this column to the top of what is left.
void pivot(uint matrix) {
    start = matrix * size * size;
    uint best = column;
    for (uint row = column + 1; row < size; row++) {
        if (abs(entry(row, column)) > abs(entry(best, column)) || is_nan(entry(row, column))) best = row;
    }
    for (uint at = column; at < size; at++) {
        float top = entry(column, at);
        set_entry(column, at, entry(best, at));
        set_entry(best, at, top);
    }
    float product = column == 0 ? 1.0 : load_float(result, matrix, FLOAT32);
    store_float(result, matrix, FLOAT32, product * entry(column, column) * (best == column ? 1.0 : -1.0));
}

void eliminate(uint element) {
    uint left = size - column - 1;
    uint at = column + 1 + element % left, row = column + 1 + element / left % left;
    start = element / left / left * size * size;
    float top = entry(column, column);
    if (top != 0.0) set_entry(row, at, entry(row, at) - entry(row, column) / top * entry(column, at));
}

void main() {
    uint element;
    if (!take_element(invocations, element)) return;
    if (PIVOT) pivot(element);
    else eliminate(element);
}
