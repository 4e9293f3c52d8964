"""Say what a run will need and what is responsible. Needs no device."""

import argparse
from dataclasses import asdict

from arenascope import InputError, Plan, format_bytes
from arenascope_app.cli import console, peak
from arenascope_app.cli import options as flags
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.spec import Shapes, format_spec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "the shapes; of several, the one that needs most is reported")
    flags.add_shapes_file(parser)
    flags.add_budget(parser, "exit with 1 if weights and arena need more")
    parser.add_argument("--step", type=flags.at_least(0), metavar="N", help="show this step, not the peak")
    parser.add_argument(
        "--full", action="store_true", help="list every step; in JSON every tensor and weight too"
    )
    flags.add_top(parser, "tensors and weights")
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    model = flags.load_model(options)
    values = flags.values_of(options, model)
    wanted = [*options.shape, *(flags.replay_of(options, model).rows if options.shapes else ())] or [{}]
    distinct = {format_spec(shapes): shapes for shapes in wanted}.values()

    def rank(plan: Plan) -> tuple[bool, bool, int]:
        """One that is over the budget settles the question. Failing that, a partial one leaves it open."""
        return _is_within(plan, options.budget) is False, plan.partial, plan.required_bytes

    with console.progress_bar("Planning", len(distinct), unit="shape") as bar:

        def planned(shapes: Shapes) -> Plan:
            bar.update()
            return model.plan(shapes, optimize=options.optimize, values=values)

        plan = max(map(planned, distinct), key=rank)
    step = plan.peak_step if options.step is None else options.step
    if step >= len(plan.steps):
        raise InputError(f"The plan has steps 0 to {len(plan.steps) - 1}, and no step {step}.")
    if options.json:
        console.say_json({"model": model.name, **_json(plan, step, options)})
    else:
        among = f", the most of {len(distinct):,} shapes" if len(distinct) > 1 else ""
        console.say(f"{model.name}{'' if plan.optimized else ', as written'}: {peak.need(plan)}{among}.")
        _say_details(plan, step, options)
    return _gate(plan, options)


def _is_within(plan: Plan, budget: int | None) -> bool | None:
    """None without a budget, and for a partial plan that is within it so far."""
    if budget is not None and plan.total_bytes > budget:
        return False
    return None if budget is None or plan.partial else True


def _json(plan: Plan, step: int, options: argparse.Namespace) -> dict[str, object]:
    answer = {
        **peak.plan_json(plan),
        "budget_bytes": options.budget,
        "within_budget": _is_within(plan, options.budget),
        "step": peak.step_json(plan, step, options.top),
        "largest_weights": [asdict(weight) for weight in peak.largest_weights(plan, options.top)],
    }
    if options.full:
        answer["live_bytes"] = plan.live_bytes
        answer |= {name: list(map(asdict, getattr(plan, name))) for name in ("steps", "tensors", "weights")}
    return answer


def _say_details(plan: Plan, step: int, options: argparse.Namespace) -> None:
    for name in ("constant_bytes", "required_bytes", "arena_bytes"):
        console.say(f"  {name:<14}  {getattr(plan, name):>13}")
    if plan.data_dependent and not plan.partial:
        console.say("Other input values of the same shapes may need another amount.")
    if plan.host_steps:
        console.say(f"These nodes compute on the host: {', '.join(plan.host_steps)}.")
    peak.say_step(plan, step, options.top)
    weights = peak.largest_weights(plan, options.top)
    console.say_table(
        f"Largest weights ({len(weights)} of {len(plan.weights)})",
        ("size", "type", "shape", "name"),
        [(format_bytes(weight.nbytes), weight.dtype, list(weight.shape), weight.name) for weight in weights],
        "><<<",
    )
    if options.full:
        steps = enumerate(zip(plan.steps, plan.live_bytes, strict=True))
        rows = [(index, format_bytes(live), each.primitive, each.name) for index, (each, live) in steps]
        console.say_table("Steps", ("step", "live", "kind", "node"), rows, ">><<")


def _gate(plan: Plan, options: argparse.Namespace) -> Exit:
    if plan.partial:
        console.tell(
            f"This plan is partial: from node {plan.partial_from} on, sizes depend on the data, so the "
            "figures are not the total. Use arenascope run, with --memory-limit for a budget."
        )
    if options.budget is None:
        return Exit.OK
    budget, margin = format_bytes(options.budget), format_bytes(abs(options.budget - plan.total_bytes))
    match _is_within(plan, options.budget):
        case False:
            console.tell(f"Over budget: {peak.need(plan)}, {margin} more than the budget of {budget}.")
            return Exit.FINDING
        case None:
            console.tell(f"A partial plan cannot show that the run is within the budget of {budget}.")
            return Exit.BAD_INPUT
    if not options.json:
        console.say(f"\nWithin the budget of {budget}, with {margin} to spare.")
    return Exit.OK
