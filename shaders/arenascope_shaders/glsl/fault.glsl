// Reporting a bad index. A shader declares the member `Fault fault`, which the session fills in and
// checks after the run. Only the first report is kept.
#ifndef FAULT_GLSL
#define FAULT_GLSL

#include "common.glsl"

struct Fault {
    uint64_t address;
    uint step;
};

layout(buffer_reference, scalar, buffer_reference_align = 8) buffer FaultRecord {
    uint step_plus_one;
    uint unused;
    int64_t value;
};

void report_fault(Fault fault, int64_t value) {
    FaultRecord record = FaultRecord(fault.address);
    if (atomicCompSwap(record.step_plus_one, 0, fault.step + 1) == 0) record.value = value;
}

#endif
