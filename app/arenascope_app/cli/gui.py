"""Open the window, with runs enqueued."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from arenascope import InputError, ModelError, load
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.cli.names import complete_names
from arenascope_app.gui import has_display
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.target import Target

if TYPE_CHECKING:
    from arenascope_app.watching.record import Record

_WITHOUT_A_WINDOW = "The commands run, plan, fit and analyze need no window; see arenascope --help."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "one run", optional=True)
    flags.add_runs(parser)
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write snapshots here as they come")


def execute(options: argparse.Namespace) -> int:
    needs_model = options.shapes or options.values or options.batch
    model = flags.load_runnable(options) if needs_model and options.model else None
    if model is None and options.model and (options.shape or options.sweep):
        with suppress(ModelError):  # the window says what is wrong with the file
            complete_names(options, load(options.model))
    runs = flags.runs_of(options, model, default_run=False)
    if (runs or needs_model) and options.model is None:
        raise InputError("Runs need a model: arenascope gui MODEL --shape SPEC.")
    if str(options.csv) == "-":
        raise InputError(
            "The window writes snapshots to a file. For standard output use arenascope run --csv -."
        )
    flags.protect_inputs([options.model, options.shapes, options.values], options.csv)
    require_display()
    freed = model if options.batch else None
    session = flags.session_of(options)
    given = options.runtime is not None or session.target != Target(optimize=options.optimize)
    return show(
        LaunchOptions(options.model, session, tuple(runs), options.csv, model=freed, runtime_given=given)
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
