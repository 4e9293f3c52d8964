"""Find the largest value of a dimension inside a budget, and what binds. Needs no device."""

import argparse
from dataclasses import asdict, dataclass, replace
from typing import Any

import arenascope
from arenascope_app.cli import console, peak
from arenascope_app.cli import options as flags
from arenascope_app.cli.driving import drive
from arenascope_app.monitor.events import Event, Failed, Recorded
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.requests import OpenModel, Run, SessionOptions, Values


@dataclass(frozen=True)
class _Proof:
    adapter: str
    ran: bool
    total_bytes: int | None  # weights and arena, from the session's ledger
    next_refused: bool | None  # None where the model takes no next value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "the other dimensions")
    flags.add_budget(parser, "for weights and arena", required=True)
    parser.add_argument("--vary", required=True, metavar="DIM", help="the dimension to make as large as fits")
    flags.add_adapter(parser, "keep within this device's limits too")
    parser.add_argument("--prove", action="store_true", help="run the answer on the device under that limit")
    flags.add_top(parser, "tensors")
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    model = flags.load_model(options)
    values = flags.values_of(options, model)
    adapter = None
    if options.prove or options.adapter is not None:
        adapter = arenascope.choose_adapter(arenascope.adapters(), options.adapter)
    shapes = flags.joined_shapes(options)
    fit = model.fit(
        options.budget, options.vary, shapes, optimize=options.optimize, values=values, adapter=adapter
    )
    if not options.json:
        _say(fit, options)
    proof, status = None, Exit.FINDING if fit.largest is None else Exit.OK
    if options.prove and adapter and fit.plan:
        session = SessionOptions(replace(flags.target_of(options), adapter=adapter), options.budget)
        proof, status = _prove(OpenModel(options.model, session, model), adapter.name, fit, values)
    if options.json:
        console.say_json(_json(model, fit, proof, options))
    elif proof and status == Exit.OK:
        refusal = f", and {fit.dimension}={fit.next_value} was refused" if proof.next_refused else ""
        held = console.size(proof.total_bytes)
        console.say(f"\nProved on {proof.adapter}: {fit.dimension}={fit.largest} ran in {held}{refusal}.")
    return status


def _say(fit: arenascope.Fit, options: argparse.Namespace) -> None:
    if fit.plan is None:
        console.say(fit.reason)
        return
    budget = console.size(options.budget)
    console.say(f"The largest {fit.dimension} in {budget} is {fit.largest}, limited by the {fit.limited_by}.")
    console.say(f"  {peak.need(fit.plan)}.")
    console.say(f"  {fit.reason}")
    peak.say_step(fit.plan, fit.plan.peak_step, options.top)


def _json(
    model: arenascope.Model, fit: arenascope.Fit, proof: _Proof | None, options: argparse.Namespace
) -> dict[str, Any]:
    return {
        "model": model.name,
        "dimension": fit.dimension,
        "largest": fit.largest,
        "limited_by": fit.limited_by,
        "next_value": fit.next_value,
        "reason": fit.reason,
        "budget_bytes": options.budget,
        "plan": fit.plan and peak.plan_json(fit.plan),
        "step": fit.plan and peak.step_json(fit.plan, fit.plan.peak_step, options.top),
        "proof": proof and asdict(proof),
    }


def _prove(opening: OpenModel, adapter: str, fit: arenascope.Fit, values: Values) -> tuple[_Proof, Exit]:
    assert fit.plan is not None
    runs = [Run(fit.plan.dimensions, values=values)]
    if fit.next_value is not None:
        runs.append(Run({**fit.plan.dimensions, fit.dimension: fit.next_value}, values=values))
    events: list[Event] = []
    drive(opening, runs, events.extend)
    finished = {e.snapshot.run: e.snapshot for e in events if isinstance(e, Recorded) and e.plan is not None}
    failures = [event.failure for event in events if isinstance(event, Failed)]
    if 1 not in finished:
        console.report(failures[0])
        return _Proof(adapter, False, None, None), failures[0].exit_code
    held = (finished[1].constant_bytes or 0) + (finished[1].arena_bytes or 0)
    refused = None if fit.next_value is None else any(failure.kind == "memory" for failure in failures)
    if refused is False:
        console.warn([f"{fit.dimension}={fit.next_value} was not refused for lack of memory on {adapter}."])
    return _Proof(adapter, True, held, refused), Exit.OK
