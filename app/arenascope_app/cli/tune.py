"""Find the settings under which ONNX Runtime holds least for some traffic, and prove them by running."""

import argparse
from dataclasses import asdict
from typing import Any

from arenascope import InputError
from arenascope_app.analysis.tuning import MAX_SLOWDOWN, MOST_REQUESTS, Tuning, tune
from arenascope_app.analysis.tuning_trials import Measured
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.spec import excerpt, format_spec, parse_size

_REPEATS = 3  # of a --shape: the default settings take more at a shape's second run
_ROWS = {
    "total_bytes": "total",
    "constant_bytes": "  weights outside the arena",
    "fixed_bytes": "  provider's context",
    "loaded_arena_bytes": "  weights in the arena",
    "held_bytes": "  arena held for runs",
    "host_bytes": "resident memory",
}


def _ratio(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 1 <= float(text) <= 1000:
        raise InputError(f"{excerpt(text)} is not a ratio from 1 to 1000, such as 1.15")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, f"a request that comes {_REPEATS} times, before those of --shapes")
    flags.add_shapes_file(parser)
    flags.add_runtime(parser, ("onnxruntime",))
    parser.add_argument(
        "--max-slowdown",
        type=flags.typed(_ratio),
        default=MAX_SLOWDOWN,
        metavar="RATIO",
        help=f"the most time that the settings may cost (default {MAX_SLOWDOWN})",
    )
    flags.add_requests(parser, MOST_REQUESTS)
    parser.add_argument(
        "--memory-limit", type=flags.typed(parse_size), metavar="SIZE", help="stop any trial that takes more"
    )
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    if not options.shapes and not options.shape:
        raise InputError("Tuning needs requests: a traffic file with --shapes FILE, or --shape SPEC.")
    model = flags.load_runnable(options)
    rows = [shapes for shapes in options.shape for _ in range(_REPEATS)]
    if options.shapes:
        rows += flags.replay_of(options, model).rows
    with console.stages("Tuning") as progress:
        tuning = tune(
            model,
            rows,
            flags.target_of(options),
            flags.values_of(options, model),
            max_slowdown=options.max_slowdown,
            most_requests=options.requests,
            memory_limit=options.memory_limit,
            progress=progress,
        )
    if options.json:
        console.say_json({"model": model.name, **_json(tuning)})
    else:
        _say(model.name, tuning)
    return Exit.OK


def _say(name: str, tuning: Tuning) -> None:
    console.say(f"{name} on {tuning.requests:,} requests ({tuning.whose})")
    console.say(tuning.headline)
    sides = (tuning.before, tuning.after)
    rows = [
        (words, *(console.size(getattr(side, figure, None)) for side in sides))
        for figure, words in _ROWS.items()
        if any(side and getattr(side, figure) for side in sides)
    ]
    rows.append(("ms for a request", *(f"{side.ms:.2f}" if side else "-" for side in sides)))
    console.say_table("", ("", "before", "after"), rows, "<>>")
    if tuning.before and (tuning.repeated_arena_bytes or 0) > tuning.before.arena_bytes:
        more = console.size((tuning.repeated_arena_bytes or 0) - tuning.before.arena_bytes)
        console.say(f"\nThe present settings take another {more} once the largest requests repeat.")
    for note in tuning.notes:
        console.say(f"\n{note}")
    console.say_table(
        "Tried on the largest requests",
        ("arena", "settings", "proof"),
        [
            (console.size(trial.arena_bytes), trial.title, trial.note.split(". ")[0])
            for trial in tuning.trials
        ],
        "><<",
    )
    if tuning.improved:
        console.say(f"\nUse: {tuning.title}")
        console.say(f"\nPython\n\n{tuning.python}\nC++\n\n{tuning.cpp}".rstrip())


def _measured_json(measured: Measured | None) -> dict[str, Any] | None:
    if measured is None:
        return None
    return {"total_bytes": measured.total_bytes, "held_bytes": measured.held_bytes, **asdict(measured)}


def _json(tuning: Tuning) -> dict[str, Any]:
    return {
        "runtime": tuning.target.runtime,
        "basis": "measured",
        "runtime_version": tuning.version,
        "provider": tuning.target.provider,
        "improved": tuning.improved,
        "settings": dict(tuning.target.options),
        "warm_up": None if tuning.warm_up is None else format_spec(tuning.warm_up),
        "before": _measured_json(tuning.before),
        "after": _measured_json(tuning.after),
        "time_ratio": tuning.time_ratio,
        "repeated_arena_bytes": tuning.repeated_arena_bytes,
        "requests": tuning.requests,
        "requests_run": tuning.requests_run,
        "trials": [asdict(trial) for trial in tuning.trials],
        "python": tuning.python,
        "cpp": tuning.cpp,
        "notes": tuning.notes,
    }
