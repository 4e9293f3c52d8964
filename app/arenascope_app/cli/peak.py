"""What a plan needs and what is responsible, as text and as JSON."""

from dataclasses import asdict
from typing import Any

from arenascope import Plan, PlanWeight, format_bytes
from arenascope_app.cli import console
from arenascope_app.monitor.spec import format_spec


def plan_json(plan: Plan) -> dict[str, Any]:
    """The plan's own attributes, under their names."""
    return {
        "dimensions": dict(plan.dimensions),
        "input_shapes": dict(plan.input_shapes),
        "output_shapes": dict(plan.output_shapes),
        "constant_bytes": plan.constant_bytes,
        "required_bytes": plan.required_bytes,
        "arena_bytes": plan.arena_bytes,
        "total_bytes": plan.total_bytes,
        "optimized": plan.optimized,
        "data_dependent": plan.data_dependent,
        "partial": plan.partial,
        "partial_from": plan.partial_from,
        "host_steps": plan.host_steps,
        "peak_step": plan.peak_step,
    }


def step_json(plan: Plan, step: int, top: int) -> dict[str, Any]:
    return {
        "index": step,
        **asdict(plan.steps[step]),
        "live_bytes": plan.live_bytes[step],
        "breakdown": plan.breakdown(step),
        "largest_tensors": [asdict(tensor) for tensor in plan.alive_at(step)[:top]],
        "missed_fusions": [
            {
                "pattern": missed.pattern,
                "node": missed.node,
                "reason": missed.reason,
                "tensors": [tensor.name for tensor in missed.tensors],
                "nbytes": missed.bytes_at(step),
            }
            for missed in plan.missed_at(step)
        ],
    }


def largest_weights(plan: Plan, top: int) -> list[PlanWeight]:
    return sorted(plan.weights, key=lambda weight: -weight.nbytes)[:top]


def need(plan: Plan) -> str:
    """Such as `batch=4 needs 1 MiB (16 B weights, 1 MiB arena)`."""
    return (
        f"{format_spec(plan.dimensions) or 'A run'} needs {'at least ' * plan.partial}"
        f"{format_bytes(plan.total_bytes)} "
        f"({format_bytes(plan.constant_bytes)} weights, {format_bytes(plan.arena_bytes)} arena)"
    )


def say_step(plan: Plan, step: int, top: int) -> None:
    alive = plan.alive_at(step)
    where = "The peak is at" if step == plan.peak_step else "At"
    parts = ", ".join(f"{format_bytes(size)} {kind}" for kind, size in plan.breakdown(step).items() if size)
    console.say(f"\n{where} step {step} of {len(plan.steps)}, {plan.steps[step].name}: {parts or 'nothing'}.")
    for missed in plan.missed_at(step)[:top]:
        console.say(f"{missed} That takes {format_bytes(missed.bytes_at(step))} here.")
    console.say_table(
        f"Tensors alive there ({min(top, len(alive))} of {len(alive)})",
        ("size", "kind", "type", "shape", "steps", "name"),
        [
            (format_bytes(t.nbytes), t.kind, t.dtype, list(t.shape), f"{t.first_step}-{t.last_step}", t.name)
            for t in alive[:top]
        ],
        "><<<<<",
    )
