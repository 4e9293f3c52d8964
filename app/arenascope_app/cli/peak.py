"""What a plan needs and what is responsible, as text and as JSON."""

from dataclasses import asdict
from typing import Any

from arenascope import Plan, PlanWeight, format_bytes
from arenascope_app.analysis.folding import as_one, folded_tensors
from arenascope_app.analysis.made_to_fit import floor_node, slices_text
from arenascope_app.analysis.needs import PARTS, Need
from arenascope_app.cli import console
from arenascope_app.cli.origin import origin_json
from arenascope_app.monitor.spec import format_spec


def need_json(need: Need) -> dict[str, Any]:
    figures = ("constant_bytes", "required_bytes", "arena_bytes", "fixed_bytes", "total_bytes")
    answer = {
        **origin_json(need.origin),
        "dimensions": dict(need.dimensions),
        **{name: getattr(need, name) for name in (*figures, "partial", "upper_bound", "cache_bytes")},
    }
    if split := need.split:
        generation = need.plan and need.plan.generation
        answer["generation"] = {
            **{f"{name}_bytes": nbytes for name, nbytes in split.items()},
            "bytes_per_token": need.bytes_per_token,
            "worst_phase": generation and generation.phase,
            "prompt_pieces": generation.prompt_pieces if generation else 1,
        }
    if parts := need.parts:
        answer["parts"] = asdict(parts)
    if prediction := need.prediction:
        answer |= {"low_bytes": prediction.low_bytes, "high_bytes": prediction.high_bytes}
    if plan := need.plan:
        answer |= {"input_shapes": dict(plan.input_shapes), "output_shapes": dict(plan.output_shapes)}
        details = ("optimized", "data_dependent", "partial_from", "host_steps", "peak_step")
        answer |= {name: getattr(plan, name) for name in (*details, "streamed_bytes", "waiting_bytes")}
        answer |= {"slices": list(map(asdict, plan.slices)), "floor_node": floor_node(plan)}
    return answer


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


def need_text(need: Need) -> str:
    """Such as `batch=4 needs 1 MiB (16 B weights, 1 MiB arena)`."""
    return f"{format_spec(need.dimensions) or 'A run'} needs {need.text}"


def say_parts(need: Need) -> None:
    if parts := need.parts:
        rows = [(format_bytes(size), *PARTS[name]) for name, size in asdict(parts).items() if size]
        console.say_table("Where it goes", ("size", "part", "what it is"), rows, "><<")


def say_slices(plan: Plan, top: int) -> None:
    console.say_table(
        f"Slices ({min(top, len(plan.slices))} of {len(plan.slices)})",
        ("steps", "slices", "each", "of", "axis", "result"),
        [
            (
                f"{each.first_step}-{each.last_step}",
                each.count,
                each.size,
                each.extent,
                each.axis,
                each.tensor,
            )
            for each in plan.slices[:top]
        ],
        "<>>>><",
    )


def say_step(plan: Plan, step: int, top: int) -> None:
    alive = [tensor for tensor in plan.alive_at(step) if tensor.nbytes]
    where = "The peak is at" if step == plan.peak_step else "At"
    parts = ", ".join(f"{format_bytes(size)} {kind}" for kind, size in plan.breakdown(step).items() if size)
    console.say(f"\n{where} step {step} of {len(plan.steps)}, {plan.steps[step].name}: {parts or 'nothing'}.")
    if slices := slices_text(plan, step):
        console.say(slices)
    for missed in plan.missed_at(step)[:top]:
        console.say(f"{missed} That takes {format_bytes(missed.bytes_at(step))} here.")
    folds = folded_tensors(alive)[:top]
    console.say_table(
        f"Tensors alive there ({sum(len(fold.items) for fold in folds)} of {len(alive)})",
        ("size", "kind", "type", "shape", "steps", "name"),
        [
            (format_bytes(t.nbytes), t.kind, t.dtype, list(t.shape), f"{t.first_step}-{t.last_step}", t.name)
            for t in map(as_one, folds)
        ],
        "><<<<<",
    )
