"""A run as Chrome trace JSON, which Perfetto opens."""

import json
from collections.abc import Sequence
from typing import Any

from arenascope import Plan

_TRACK = {"pid": 1, "tid": 1}


def chrome_trace(plan: Plan, step_ms: Sequence[float], *, title: str = "") -> str:
    """One slice for each step, laid end to end by its measured GPU time, under a counter of live bytes."""
    if len(step_ms) != len(plan.steps):
        raise ValueError(f"The plan has {len(plan.steps)} steps, and there are {len(step_ms)} times.")
    born: list[list[str]] = [[] for _ in plan.steps]
    for tensor in plan.tensors:
        born[tensor.first_step].append(f"{tensor.name} {tensor.dtype}{list(tensor.shape)}")
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", **_TRACK, "args": {"name": title or "Arenascope"}},
        {"ph": "M", "name": "thread_name", **_TRACK, "args": {"name": "GPU"}},
    ]
    clock_ns = 0  # whole nanoseconds, so that rounding never makes a slice overlap the next
    for index, (step, live_bytes) in enumerate(zip(plan.steps, plan.live_bytes, strict=True)):
        duration_ns = round(step_ms[index] * 1e6)
        details = {"step": index, "nodes": list(step.nodes), "writes": born[index], "live_bytes": live_bytes}
        span = {"ts": clock_ns / 1000, "dur": duration_ns / 1000}
        events.append(
            {"ph": "X", "name": step.name, "cat": step.primitive, **span, **_TRACK, "args": details}
        )
        events.append(_counter(clock_ns, live_bytes))
        clock_ns += duration_ns
    events.append(_counter(clock_ns, 0))
    about = {
        "dimensions": dict(plan.dimensions),
        "constant_bytes": plan.constant_bytes,
        "required_bytes": plan.required_bytes,
        "optimized": plan.optimized,
    }
    return json.dumps(
        {"traceEvents": events, "displayTimeUnit": "ms", "otherData": about}, ensure_ascii=False
    )


def _counter(clock_ns: int, live_bytes: int) -> dict[str, Any]:
    return {"ph": "C", "name": "Arena", "ts": clock_ns / 1000, **_TRACK, "args": {"live_bytes": live_bytes}}
