"""Open the window, with runs enqueued."""

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from arenascope import InputError, ModelError, load
from arenascope_app.cli import console, several
from arenascope_app.cli import options as flags
from arenascope_app.cli.names import complete_names
from arenascope_app.gui import has_display
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.target import Target

if TYPE_CHECKING:
    from arenascope_app.watching.record import Record

_NEEDING_MODEL = ("shapes", "values", "batch", "more", "shape_of", "generate", "keep_state", "capacity")
_WITHOUT_A_WINDOW = "The commands run, plan, fit and analyze need no window; see arenascope --help."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "one run", optional=True)
    several.add_arguments(parser)
    flags.add_runs(parser)
    flags.add_conversation(parser)
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write snapshots here as they come")


def execute(options: argparse.Namespace) -> int:
    needs_model = any(map(vars(options).get, _NEEDING_MODEL)) or options.instances > 1
    openings, runs = [], []
    if options.model and (needs_model or options.model.is_dir()):
        for opening, own in several.openings(several.load_all(options, flags.load_runnable)):
            openings.append(opening)
            runs += [
                replace(run, model=opening.model)
                for run in flags.runs_of(own, opening.model, default_run=False)
            ]
    else:
        if options.model and (options.shape or options.sweep):
            with suppress(ModelError):  # the window says what is wrong with the file
                complete_names(options, load(options.model))
        runs = flags.runs_of(options, None, default_run=False)
    if (runs or needs_model) and options.model is None:
        raise InputError("Runs need a model: arenascope gui MODEL --shape SPEC.")
    if str(options.csv) == "-":
        raise InputError(
            "The window writes snapshots to a file. For standard output use arenascope run --csv -."
        )
    flags.protect_inputs(
        [*(each.path for each in openings), options.model, options.shapes, options.values], options.csv
    )
    require_display()
    session = flags.session_of(options)
    given = options.runtime is not None or session.target != Target(optimize=options.optimize)
    return show(
        LaunchOptions(options.model, session, tuple(runs), options.csv, tuple(openings), runtime_given=given)
    )


def require_display() -> None:
    if not has_display():
        raise InputError(
            f"There is no display to open the window on (DISPLAY is not set). {_WITHOUT_A_WINDOW}"
        )


def show(options: LaunchOptions, watched: "Record | None" = None) -> int:
    try:
        from arenascope_app.gui import launch

        return launch(options, watched)
    except ImportError as error:
        console.tell(f"The window cannot start, as Qt lacks a library ({error}). {_WITHOUT_A_WINDOW}")
        return Exit.BAD_INPUT
