"""Say what a run will need and what is responsible. Needs no device."""

import argparse
from dataclasses import asdict
from functools import partial

from arenascope import InputError, Plan, format_bytes
from arenascope_app.analysis.made_to_fit import floor_text, remedies_text
from arenascope_app.analysis.needs import Need
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.together import together
from arenascope_app.analysis.traffic_fit import most_in_order
from arenascope_app.cli import console, peak, several
from arenascope_app.cli import options as flags
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.spec import Shapes, format_spec

_MAKE_FIT = "--make-fit plans it in slices, and arenascope shrink writes such a file for ONNX Runtime."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "the shapes; of several, the one that needs most is reported")
    several.add_arguments(parser)
    flags.add_shapes_file(parser)
    flags.add_conversation(parser)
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
    loaded = several.load_all(options, flags.load_model)
    if len(loaded) > 1 or options.instances > 1:
        return _together(loaded, options)
    model = loaded[0].model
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
    _tell_partial(need)
    is_within = _is_within(need.total_bytes, options.budget, partial=need.partial)
    status = _gate(need.total_bytes, is_within, peak.need_text(need), need.origin.text, options)
    if status == Exit.FINDING and need.plan:
        console.tell(floor_text(need.plan) or _MAKE_FIT)
    return status


def _together(loaded: list[several.Loaded], options: argparse.Namespace) -> Exit:
    given = {**vars(options), "step": options.step is not None}
    if flag := next(filter(given.get, ("make_fit", "full", "step", "shapes")), None):
        raise InputError(f"--{flag.replace('_', '-')} is for one model. Plan that one by itself.")
    with flags.or_else(flags.RUN_IT):
        found = together([several.member_of(each) for each in loaded])
        total = found.bytes_for(share_arena=options.share_arena)
    is_within = _is_within(total, options.budget, partial=found.partial)
    if options.json:
        verdict = {"budget_bytes": options.budget, "within_budget": is_within}
        console.say_json({**several.together_json(found), **verdict})
    else:
        several.say_together(found)
    for need in found.needs:
        _tell_partial(need)
    return _gate(total, is_within, f"together they need {format_bytes(total)}", found.origin.text, options)


def _rank(budget: int | None, need: Need) -> tuple[bool, bool, int, int]:
    """One that is over the budget settles the question. Failing that, a partial one leaves it open."""
    return (
        budget is not None and need.total_bytes > budget,
        need.partial,
        need.total_bytes,
        need.required_bytes,
    )


def _step(plan: Plan | None, options: argparse.Namespace) -> int:
    if plan is None:
        if options.step is not None or options.full:
            raise InputError("A prediction has no steps to show. Leave out --step and --full.")
        return 0
    step: int = plan.peak_step if options.step is None else options.step
    if step >= len(plan.steps):
        raise InputError(f"The plan has steps 0 to {len(plan.steps) - 1}, and no step {step}.")
    return step


def _is_within(total: int, budget: int | None, *, partial: bool) -> bool | None:
    """None without a budget, and for a partial plan that is within it so far."""
    if budget is not None and total > budget:
        return False
    return None if budget is None or partial else True


def _json(need: Need, step: int, options: argparse.Namespace) -> dict[str, object]:
    answer = {
        **peak.need_json(need),
        "budget_bytes": options.budget,
        "within_budget": _is_within(need.total_bytes, options.budget, partial=need.partial),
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
    cache = ["cache_bytes"] * bool(need.cache_bytes)
    for name in ("constant_bytes", "required_bytes", "arena_bytes", *cache):
        console.say(f"  {name:<14}  {getattr(need, name):>13}")
    if need.generation_text:
        console.say(need.generation_text)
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


def _tell_partial(need: Need) -> None:
    if need.partial and need.plan:
        console.tell(
            f"This plan is partial: from node {need.plan.partial_from} on, sizes depend on the data, so the "
            "figures are not the total. Use arenascope run, with --memory-limit for a budget."
        )


def _gate(total: int, is_within: bool | None, needs: str, whose: str, options: argparse.Namespace) -> Exit:
    if options.budget is None:
        return Exit.OK
    budget, margin = format_bytes(options.budget), format_bytes(abs(options.budget - total))
    match is_within:
        case False:
            excess = f"{margin} more than the budget of {budget} ({whose})"
            console.tell(f"Over budget: {needs}, {excess}.")
            return Exit.FINDING
        case None:
            console.tell(f"A partial plan cannot show that the run is within the budget of {budget}.")
            return Exit.BAD_INPUT
    if not options.json:
        console.say(f"\nWithin the budget of {budget}, with {margin} to spare.")
    return Exit.OK
