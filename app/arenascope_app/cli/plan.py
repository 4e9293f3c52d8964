"""Say what a run will need and what is responsible. Needs no device."""

import argparse
from dataclasses import asdict
from functools import partial

from arenascope import InputError, Plan, format_bytes
from arenascope_app.analysis.made_to_fit import floor_text, remedies_text
from arenascope_app.analysis.needs import Need
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.traffic_fit import most_in_order
from arenascope_app.cli import console, peak
from arenascope_app.cli import options as flags
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.spec import Shapes, format_spec

_MAKE_FIT = "--make-fit plans it in slices, and arenascope shrink writes such a file for ONNX Runtime."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "the shapes; of several, the one that needs most is reported")
    flags.add_shapes_file(parser)
    flags.add_budget(parser, "exit with 1 if weights and arena need more")
    flags.add_adapter(parser, "split the arena into blocks as this device would")
    flags.add_runtime(parser)
    flags.add_make_fit(parser)
    parser.add_argument("--step", type=flags.at_least(0), metavar="N", help="show this step, not the peak")
    parser.add_argument(
        "--full", action="store_true", help="list every step; in JSON every tensor and weight too"
    )
    flags.add_top(parser, "tensors and weights")
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    model = flags.load_model(options)
    target, values = flags.found_target(options), flags.values_of(options, model)
    space_at = partial(ShapeSpace, model, target=target, values=values, room=flags.room_of(options))
    wanted = [*options.shape, *(flags.replay_of(options, model).rows if options.shapes else ())] or [{}]
    with console.progress_bar("Planning", unit="shape") as bar, flags.or_else(flags.RUN_IT):
        first = space_at(wanted[0])
        if options.shapes and first.estimator.remembers:
            need = most_in_order(space_at(None), wanted, partial(console.advance, bar))
            among = f", the most that one session takes over {len(wanted):,} requests in their order"
        else:
            distinct = {format_spec(shapes): shapes for shapes in wanted}.values()
            bar.total = len(distinct)

            def planned(shapes: Shapes) -> Need:
                bar.update()
                return space_at(shapes).need()

            need = max(map(planned, distinct), key=partial(_rank, options.budget))
            among = f", the most of {len(distinct):,} shapes" if len(distinct) > 1 else ""
    step = _step(need.plan, options)
    if options.json:
        console.say_json({"model": model.name, **_json(need, step, options)})
    else:
        console.say(f"{model.name} ({need.origin.text}): {peak.need_text(need)}{among}.")
        _say_details(need, step, options)
    status = _gate(need, options)
    if status == Exit.FINDING and need.plan:
        console.tell(floor_text(need.plan) or _MAKE_FIT)
    return status


def _rank(budget: int | None, need: Need) -> tuple[bool, bool, int, int]:
    """One that is over the budget settles the question. Failing that, a partial one leaves it open."""
    return _is_within(need, budget) is False, need.partial, need.total_bytes, need.required_bytes


def _step(plan: Plan | None, options: argparse.Namespace) -> int:
    if plan is None:
        if options.step is not None or options.full:
            raise InputError("A prediction has no steps to show. Leave out --step and --full.")
        return 0
    step: int = plan.peak_step if options.step is None else options.step
    if step >= len(plan.steps):
        raise InputError(f"The plan has steps 0 to {len(plan.steps) - 1}, and no step {step}.")
    return step


def _is_within(need: Need, budget: int | None) -> bool | None:
    """None without a budget, and for a partial plan that is within it so far."""
    if budget is not None and need.total_bytes > budget:
        return False
    return None if budget is None or need.partial else True


def _json(need: Need, step: int, options: argparse.Namespace) -> dict[str, object]:
    answer = {
        **peak.need_json(need),
        "budget_bytes": options.budget,
        "within_budget": _is_within(need, options.budget),
    }
    if (plan := need.plan) is None:
        return answer
    answer["step"] = peak.step_json(plan, step, options.top)
    answer["largest_weights"] = [asdict(weight) for weight in peak.largest_weights(plan, options.top)]
    if options.full:
        answer["live_bytes"] = plan.live_bytes
        answer |= {name: list(map(asdict, getattr(plan, name))) for name in ("steps", "tensors", "weights")}
    return answer


def _say_details(need: Need, step: int, options: argparse.Namespace) -> None:
    for name in ("constant_bytes", "required_bytes", "arena_bytes"):
        console.say(f"  {name:<14}  {getattr(need, name):>13}")
    if (plan := need.plan) is None:
        console.say(f"  {'fixed_bytes':<14}  {need.fixed_bytes:>13}")
        console.say(need.trust)
        peak.say_parts(need)
        return
    if plan.budget_bytes is not None:
        console.say(f"  {'streamed_bytes':<14}  {plan.streamed_bytes:>13}")
        console.say(remedies_text(plan) or "Nothing is sliced or streamed.")
        peak.say_slices(plan, options.top)
    if plan.data_dependent and not plan.partial:
        console.say("Other input values of the same shapes may need another amount.")
    if plan.host_steps:
        console.say(f"These nodes compute on the host: {', '.join(plan.host_steps)}.")
    peak.say_step(plan, step, options.top)
    weights = peak.largest_weights(plan, options.top)
    console.say_table(
        f"Largest weights ({len(weights)} of {len(plan.weights)})",
        ("size", "type", "shape", "name"),
        [
            (format_bytes(w.nbytes), w.dtype, list(w.shape), w.name + " (streamed)" * w.streamed)
            for w in weights
        ],
        "><<<",
    )
    if options.full:
        steps = enumerate(zip(plan.steps, plan.live_bytes, strict=True))
        rows = [(index, format_bytes(live), each.primitive, each.name) for index, (each, live) in steps]
        console.say_table("Steps", ("step", "live", "kind", "node"), rows, ">><<")


def _gate(need: Need, options: argparse.Namespace) -> Exit:
    if need.partial and need.plan:
        console.tell(
            f"This plan is partial: from node {need.plan.partial_from} on, sizes depend on the data, so the "
            "figures are not the total. Use arenascope run, with --memory-limit for a budget."
        )
    if options.budget is None:
        return Exit.OK
    budget, margin = format_bytes(options.budget), format_bytes(abs(options.budget - need.total_bytes))
    match _is_within(need, options.budget):
        case False:
            excess = f"{margin} more than the budget of {budget} ({need.origin.text})"
            console.tell(f"Over budget: {peak.need_text(need)}, {excess}.")
            return Exit.FINDING
        case None:
            console.tell(f"A partial plan cannot show that the run is within the budget of {budget}.")
            return Exit.BAD_INPUT
    if not options.json:
        console.say(f"\nWithin the budget of {budget}, with {margin} to spare.")
    return Exit.OK
