"""What each number counts and what it does not: the source of tooltips, Help and docs/numbers.md."""

from dataclasses import dataclass

from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME


@dataclass(frozen=True)
class Term:
    title: str
    counts: str
    not_counted: str


_MEMORY = {
    "constant_bytes": Term(
        "Weights",
        "The model's weights as the device holds them. A tied weight counts once. Shapes change it only "
        "where a run is made to fit.",
        "Padding between weights, streamed weights, and constants that are only used on the host.",
    ),
    "streamed_bytes": Term(
        "Streamed",
        "Weights that stay in the host's memory to make a run fit. They cross the bus as steps need them.",
        "The part of the arena that they pass through.",
    ),
    "waiting_bytes": Term(
        "Waiting on the host",
        "Host memory for inputs, outputs and long-lived tensors that leave the device to make a run fit.",
        "The caller's own arrays. No limit or budget applies to it.",
    ),
    "arena_bytes": Term(
        "Arena",
        "The capacity of the one pool that holds inputs, outputs, intermediates and kernel scratch. It grows "
        "when a run needs more, to that need rounded up to 1 MiB, and shrinks only on Trim.",
        "Weights and staging. It is what the session keeps, which can be far more than a run uses.",
    ),
    "required_bytes": Term(
        "In use",
        "The part of the arena that the last run used, with the gaps between its tensors.",
        "Weights, and the idle capacity that larger runs left behind.",
    ),
    "cache_bytes": Term(
        "Cache",
        "The state that stays on the device from one run to the next, such as a decoder's keys and values. "
        "A generation takes room for its whole context at once. It is part of the arena.",
        "Its rounding up to 1 MiB. Trim and a new conversation free it.",
    ),
    "total_bytes": Term(
        "Total",
        "Weights plus arena: what a memory limit or a budget applies to. A planned total is that of a fresh "
        "session after one run.",
        "Staging, the driver's own memory and other programs. A partial plan also leaves out all that "
        "follows the first node whose shape depends on data.",
    ),
    "fixed_bytes": Term(
        "Context",
        "What ONNX Runtime's process has on the GPU outside its arena: the provider's context and libraries.",
        "Anything on our runtime or the CPU provider, where it is 0.",
    ),
    "memory_limit": Term(
        "Memory limit",
        "The most that weights and arena may take together. A run that needs more is refused before anything "
        "is allocated, so 8 GiB here behaves like a card with 8 GiB free.",
        "Staging, the driver and other programs. Leave room for them on a real card.",
    ),
    "staging_bytes": Term(
        "Staging",
        "Host-visible buffers for transfers and bookkeeping.",
        "Weights and arena. It is part of neither.",
    ),
    "driver_usage_bytes": Term(
        "Driver usage",
        "What the driver says that this process uses of the device's memory. It is empty where the driver "
        "has no figure per process, as on software adapters.",
        "Other programs.",
    ),
    "driver_and_other": Term(
        "Driver and other",
        "Driver usage less weights and arena: pipelines, command buffers, padding and the driver's own data.",
        "Other programs, and anything in host memory.",
    ),
    "driver_budget_bytes": Term(
        "Driver budget",
        "How much of the device's memory the driver offers this process now.",
        "What other programs hold. It moves when they start or stop.",
    ),
    "host_bytes": Term(
        "Host memory",
        "Resident memory of this whole process, with the window and the history. On a software adapter that "
        "includes the weights and the arena.",
        "Memory on a real GPU.",
    ),
    "retained_bytes": Term(
        "Retained",
        "Bytes of ONNX Runtime's arena that were already in use as the run's first node began: weights, "
        "results that were kept, and from a shape's second run on the block of its memory pattern.",
        "Idle capacity. A steady rise here means that something keeps earlier results.",
    ),
    "peak_in_use_bytes": Term(
        "Peak in use",
        "The most of ONNX Runtime's arena that has been in use since the session began, scratch included.",
        "Idle capacity. It never falls, so it says nothing about a later, smaller run.",
    ),
}
_COUNTS = {
    "device_allocations": Term(
        "Device allocations",
        "Arena and weight buffers allocated since the session began.",
        "Frees: it never falls, so it is neither a live count nor a size. Staging is left out.",
    ),
    "arena_allocations": Term(
        "Arena allocations",
        "Arena buffers allocated since the session began. It rises each time the arena grows.",
        "Frees, and tensors: those are placed inside the arena and allocate nothing.",
    ),
    "live_allocations": Term(
        "Live allocations",
        "Blocks of Vulkan memory that the session holds now, staging included.",
        "Blocks that have been freed.",
    ),
    "constant_buffers": Term(
        "Weight buffers", "Device buffers that hold the weights.", "Weight tensors: many share one buffer."
    ),
    "tokens": Term("Tokens", "Those that a generation has made so far in each conversation.", "The prompt."),
    "other_changes": Term(
        "Other changes",
        "How often the memory of other open models has changed. The verdict does not blame this one for it.",
        "Other programs.",
    ),
    "host_steps": Term(
        "Host steps",
        "Steps of the run that compute on the host by design, such as the selection in NonMaxSuppression.",
        "Arithmetic on shapes and constants, which planning does.",
    ),
}
_TIMES = {
    "gpu_ms": Term(
        "GPU time", "The run's work on the device, by the device's own clock.", "Planning and all host work."
    ),
    "tokens_per_second": Term(
        "Tokens per second",
        "The new tokens of all conversations together, by the host's clock, from the first token on.",
        "The prompt. A first generation also builds its kernels in that time.",
    ),
    "first_token_ms": Term(
        "First token",
        "From the start of a generation to its first token, with planning.",
        "Making the inputs.",
    ),
    "wall_ms": Term(
        "Wall time",
        "The whole call, from host arrays in to host arrays out. For a load, starting the session.",
        "Generating the inputs.",
    ),
    "plan_ms": Term(
        "Planning time",
        "The part of a run that went to planning a new shape and recording its commands.",
        "Shapes that have run before: those are 0. Planning that was done ahead of the run, to check that "
        "it fits.",
    ),
}
_PROGRAM = {
    "output_bytes": Term(
        "Outputs",
        "What the run left for its caller. In a profile it is what the run had added by its last node.",
        "Inputs, and intermediates that were freed before the last node.",
    ),
    "held_bytes": Term(
        "Held outputs",
        "Outputs of this and earlier runs that the program still holds, also through a view or a binding.",
        "Copies of them. Those show in the process's memory.",
    ),
    "held_runs": Term(
        "Held runs", "Runs of which the program still holds an output, this one included.", "Other processes."
    ),
    "holder_outputs": Term(
        "Holder's outputs",
        "Held outputs that came from the line named in the holder column, which has the most held runs.",
        "Outputs of other lines.",
    ),
    "holder_bytes": Term("Holder's bytes", "The size of those outputs.", "Outputs of other lines."),
    "predicted_arena_bytes": Term(
        "Predicted arena",
        "What ONNX Runtime's arena should hold after the shapes that this session has run so far.",
        "Held outputs and runs that overlap. It is not measured, and never evidence for the verdict.",
    ),
    "mapped_bytes": Term(
        "Mapped files",
        "The part of host memory that mirrors files, such as libraries. The verdict leaves it out.",
        "Memory that the program has allocated.",
    ),
    "free_heap_bytes": Term(
        "Free heap",
        "What the program has freed and its C library keeps for reuse. The verdict leaves it out.",
        "Free room in the arena. Only glibc reports it.",
    ),
    "live_sessions": Term("Open sessions", "Sessions that the process still has.", "Other processes."),
    "id_reuses": Term(
        "Id reuses", "Earlier processes of the program that had this one's id.", "Other programs."
    ),
    "callers": Term("Callers", "Threads that were making runs at that time.", "ONNX Runtime's own threads."),
    "runs_in_flight": Term(
        "Runs in flight", "Other runs that were executing as this one began.", "This run."
    ),
}
_OF_ONNX_RUNTIME = {  # where its figure means something else
    "constant_bytes": Term(
        "Weights",
        "The weights that ONNX Runtime keeps outside its arena.",
        "Weights inside the arena: many on the CPU, and all on CUDA.",
    ),
    "arena_bytes": Term(
        "Arena",
        "What the provider's arena holds, by ONNX Runtime's own counter. By default it grows in doublings, "
        "often again at a shape's second run.",
        "Weights outside the arena, and the provider's context.",
    ),
    "required_bytes": Term(
        "In use",
        "The most of the arena that was in use as any node of the run finished, with the weights in it.",
        "Idle capacity, and scratch that a node gave back before it finished.",
    ),
    "total_bytes": Term(
        "Total",
        "Weights, arena and context. A predicted total is that of a fresh session after three runs.",
        "The rest of the process. A prediction also leaves out what other shapes leave behind.",
    ),
    "memory_limit": Term(
        "Memory limit",
        "The most that the total may be. ONNX Runtime cannot say beforehand, so a run that passes it is "
        "stopped, and the next starts a new session.",
        "The rest of the process, and other programs.",
    ),
    "host_bytes": Term(
        "Host memory",
        "Resident memory of the process that runs ONNX Runtime, with Python and the library itself.",
        "This window, and memory on a GPU.",
    ),
    "device_allocations": Term(
        "Device allocations",
        "The regions that the arena has taken since the session began, and blocks that it reserved apart.",
        "Frees, and tensors that are placed inside a region.",
    ),
}
TERMS = _MEMORY | _COUNTS | _TIMES | _PROGRAM
_NOT_COLUMNS = ("total_bytes", "driver_and_other")

RUN_LABELS = {
    "first use": "The session's first run, which has to allocate an arena.",
    "grew for a larger need": "The run needed more than the arena had, so the arena grew.",
    "reused": "A new shape ran in the capacity that was already there.",
    "settled": "A shape ran again and nothing grew.",
    "unexplained growth": "Something grew although the run needed no more than earlier ones.",
}

SCOPE = (
    "Each figure is one runtime's, and another will need a different amount. Beside it stands how it is "
    "known. Planned is exact, from Arenascope's own planner. Predicted comes from a model of ONNX Runtime, "
    "fitted to small runs. Measured comes from the runtime's own counters, or from the system's."
)


def tooltip(key: str, runtime: str = OUR_RUNTIME) -> str:
    term = (_OF_ONNX_RUNTIME.get(key) if runtime == ONNX_RUNTIME else None) or TERMS[key]
    return f"{term.title}\n\nCounts: {term.counts}\n\nDoes not count: {term.not_counted}"


def labels_tooltip() -> str:
    return "\n\n".join(f"{label}: {meaning}" for label, meaning in RUN_LABELS.items())


def markdown() -> str:
    lines = ["# What each number means", "", SCOPE, "", "Sizes are binary: 1 MiB is 1,048,576 bytes."]
    sections = {
        "Memory": _MEMORY,
        "Counts": _COUNTS,
        "Times": _TIMES,
        "Another program": _PROGRAM,
        "Where ONNX Runtime differs": _OF_ONNX_RUNTIME,
    }
    for heading, terms in sections.items():
        lines += ["", f"## {heading}", ""]
        for key, term in terms.items():
            name = f"**{term.title}**" if key in _NOT_COLUMNS else f"**{term.title}** `{key}`"
            lines.append(f"- {name}: {term.counts} *Excludes:* {term.not_counted}")
    lines += ["", "## Run labels", ""]
    lines += [f"- **{label}**: {meaning}" for label, meaning in RUN_LABELS.items()]
    return "\n".join(lines) + "\n"
