"""What making a run fit came to, in words."""

from arenascope import Plan, format_bytes
from arenascope_app.analysis.wording import listed


def remedies_text(plan: Plan) -> str:
    """Empty where the run stays as it is."""
    stretches, parts = len(plan.slices), []
    if stretches:
        most = max(each.count for each in plan.slices)
        parts.append(f"runs in {most:,} slices" if stretches == 1 else f"slices {stretches:,} stretches")
    if plan.streamed_bytes:
        parts.append(f"streams {format_bytes(plan.streamed_bytes)} of weights")
    if plan.waiting_bytes:
        parts.append(f"keeps {format_bytes(plan.waiting_bytes)} of tensors on the host")
    return f"It {listed(parts)}." if parts else ""


def slices_text(plan: Plan, step: int) -> str:
    if not (around := plan.slices_at(step)):
        return ""
    return f"This step runs in {', and within each in '.join(map(str, around))}."


def floor_node(plan: Plan) -> str | None:
    """The node that keeps a plan above the budget that it was made to fit."""
    if plan.budget_bytes is None or plan.total_bytes <= plan.budget_bytes:
        return None
    named = (at for at, step in enumerate(plan.steps) if step.nodes)
    return plan.steps[max(named, key=plan.live_bytes.__getitem__, default=0)].name


def floor_text(plan: Plan) -> str:
    if (node := floor_node(plan)) is None:
        return ""
    return f"The floor is {format_bytes(plan.total_bytes)}, and node {node} sets it."
