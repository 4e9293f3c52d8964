"""Find the largest shape inside a budget, or the share of some traffic that fits. Needs no device."""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Any

from arenascope import InputError, OutOfMemoryError
from arenascope_app.analysis.budget import Budget, parse_headroom
from arenascope_app.analysis.fitting import Finder, FitAnswer, find_fit, fit_table, with_mixed
from arenascope_app.analysis.measuring import measure_fit
from arenascope_app.analysis.proof import Proof, prove
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.together import Member, beside, company_text
from arenascope_app.analysis.traffic_fit import fit_traffic
from arenascope_app.analysis.trials import Bench
from arenascope_app.cli import console, fit_output, several
from arenascope_app.cli import options as flags
from arenascope_app.cli.driving import serving
from arenascope_app.cli.origin import origin_json
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.requests import OpenModel, SessionOptions
from arenascope_app.monitor.spec import parse_sweep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "the other dimensions, and the ratio of several that grow")
    several.add_arguments(parser)
    flags.add_conversation(parser)
    flags.add_budget(parser, "for weights, arena and a provider's context", required=True)
    flags.add_vary(
        parser, "the dimension to make as large as fits; several grow in the ratio of --shape, or equally"
    )
    parser.add_argument(
        "--at",
        type=flags.typed(parse_sweep),
        action="append",
        default=[],
        metavar="RANGE",
        help="a table, with a fit at each of these sizes: length=128..512+128",
    )
    flags.add_shapes_file(parser)
    parser.add_argument(
        "--headroom",
        type=flags.typed(parse_headroom),
        default=0,
        metavar="SIZE|PERCENT",
        help="keep this much of the budget free: 512MiB or 10%%",
    )
    flags.add_adapter(parser, "keep within this device's limits too")
    flags.add_runtime(parser)
    flags.add_make_fit(parser)
    parser.add_argument(
        "--measure", action="store_true", help="search by running, for sizes that depend on the data"
    )
    parser.add_argument("--prove", action="store_true", help="run the answer on the device under that limit")
    flags.add_top(parser, "tensors or shapes")
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    _check_flags(options)
    budget, loaded = Budget(options.budget, options.headroom), several.load_all(options, flags.load_model)
    varied = next((each for each in loaded if each.options.vary), loaded[0])
    name, model, options = varied
    runs = options.prove or options.measure
    target = flags.found_target(options, needs_device=runs)
    values = flags.values_of(options, model)
    space = ShapeSpace(model, flags.joined_shapes(options), target, values, room=budget.room)
    if len(loaded) > 1 or options.instances > 1:
        if options.shapes or runs:
            raise InputError(
                "--shapes, --measure and --prove are for one model. Check several with arenascope run."
            )
        with flags.or_else(flags.RUN_IT):
            others = [several.member_of(each) for each in loaded if each is not varied]
            member = Member(name, space, options.instances)
            space, budget = beside(member, others, budget, share_arena=options.share_arena)
        if not options.json:
            console.say(f"{name}, {company_text(member, others, share_arena=options.share_arena)}:")
    rows = flags.replay_of(options, model, space.given).rows if options.shapes else ()
    result: dict[str, Any] = {"model": name, "reserved_bytes": budget.reserved}
    status = Exit.OK
    with serving(OpenModel(options.model, SessionOptions(target, budget.room), model)) as carry_out:
        bench = Bench(carry_out, target, values)
        if options.vary:
            with flags.or_else("Add --measure to find it by running."):
                status = (_table if options.at else _single)(options, space, budget, bench, result)
    if rows:
        with console.progress_bar("Planning", unit="shape") as bar, flags.or_else(flags.RUN_IT):
            traffic = fit_traffic(space, budget, rows, partial(console.advance, bar))
        result = {**origin_json(traffic.origin), **result}
        result["traffic"] = fit_output.traffic_json(traffic, options.top)
        if not options.json:
            fit_output.say_traffic(traffic, options.shapes.name, options.top, apart=bool(options.vary))
        status = max(status, Exit.FINDING if traffic.misfits else Exit.OK)
    if options.json:
        console.say_json({**result, "budget_bytes": budget.nbytes, "headroom_bytes": budget.headroom_bytes})
    return status


def _check_flags(options: argparse.Namespace) -> None:
    if not options.vary and not options.shapes:
        raise InputError("Say what to fit: --vary DIM for the largest size, or --shapes FILE for traffic.")
    for flag in ("at", "measure", "prove"):
        if getattr(options, flag) and not options.vary:
            raise InputError(f"--{flag} needs a dimension to make as large as fits: add --vary DIM.")
    if len(options.at) > 1:
        raise InputError("A table has one other dimension. Give --at once, and fix the rest with --shape.")


def _finder(options: argparse.Namespace, bench: Bench) -> Finder:
    def measure(space: ShapeSpace, budget: Budget, varied: Sequence[str]) -> FitAnswer:
        with console.progress_bar("Measuring", unit="run") as bar:

            def progress(sizes: str) -> None:
                bar.set_postfix_str(sizes, refresh=False)
                bar.update()

            return measure_fit(space, budget, varied, bench=bench, progress=progress)

    return measure if options.measure else find_fit


def _single(
    options: argparse.Namespace, space: ShapeSpace, budget: Budget, bench: Bench, result: dict[str, Any]
) -> Exit:
    answer = _finder(options, bench)(space, budget, [name for name, _ in options.vary])
    answer = with_mixed(space, answer)
    if not options.json:
        fit_output.say_answer(answer, options.top)
    proof, status = _prove(options, answer, bench)
    result |= fit_output.answer_json(answer, proof, options.top)
    return status if answer.largest else Exit.FINDING


def _table(
    options: argparse.Namespace, space: ShapeSpace, budget: Budget, bench: Bench, result: dict[str, Any]
) -> Exit:
    varied, (across, values) = [name for name, _ in options.vary], options.at[0]
    tables = fit_table(space, budget, varied, across, values, _finder(options, bench))
    table = console.last_of(tables, "Searching", len(set(values)), "row")
    if not options.json:
        fit_output.say_table(table)
    proofs, statuses = zip(*(_prove(options, row, bench) for row in table.rows), strict=True)
    result |= fit_output.table_json(table, proofs)
    return max(*statuses, Exit.OK if any(row.largest for row in table.rows) else Exit.FINDING)


def _prove(options: argparse.Namespace, answer: FitAnswer, bench: Bench) -> tuple[Proof | None, Exit]:
    if not options.prove or answer.largest is None:
        return None, Exit.OK
    try:
        proof = prove(answer, bench)
    except OutOfMemoryError as error:  # the answer itself still stands
        console.tell(f"Not proved. {error}")
        return None, Exit.DEVICE
    console.warn(filter(None, [proof.warning]))
    if not proof.holds:
        console.tell(proof.text)
        return proof, proof.last.failure.exit_code if proof.last.failure else Exit.FINDING
    if not options.json:
        console.say(proof.text if options.at else f"\n{proof.text}")
    return proof, Exit.OK
