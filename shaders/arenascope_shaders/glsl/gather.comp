#version 460
// Copies elements, or aligned runs of them, out of a table.
#include "indexing.glsl"

void main() {
    uint element;
    uvec3 at;
    if (locate(element, at)) move(table, at.x, elements, at.z);
}
