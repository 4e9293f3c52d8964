"""Chooses the command, and turns whatever it raises into a message and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from arenascope_app.cli import (
    adapters,
    analyze,
    compare,
    console,
    desktop,
    fit,
    gui,
    plan,
    report,
    run,
    scale,
    shrink,
    tune,
    watch,
)
from arenascope_app.monitor.failures import Exit, describe

_COMMANDS = {
    "gui": gui,
    "run": run,
    "plan": plan,
    "fit": fit,
    "scale": scale,
    "tune": tune,
    "shrink": shrink,
    "analyze": analyze,
    "watch": watch,
    "compare": compare,
    "report": report,
    "adapters": adapters,
    "desktop": desktop,
}
_EPILOG = (
    "With no command, or with just a file, the window opens. Exit status: 0 fine; 1 over budget, or a leak; "
    "2 bad model, input or usage; 3 device failure or out of memory."
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="arenascope",
        description="How much GPU memory an ONNX model needs, why, what fits, and whether it leaks.",
        epilog=_EPILOG,
        allow_abbrev=False,  # an abbreviation in someone's script would break when a flag is added
    )
    parser.add_argument("--version", action="version", version=f"arenascope {version('arenascope')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
    return parser


def dispatch(arguments: Sequence[str] | None) -> int:
    console.prepare_streams()
    try:
        try:
            options = build_parser().parse_args(
                _with_command(sys.argv[1:] if arguments is None else arguments)
            )
            status = int(_COMMANDS[options.command].execute(options))
        except SystemExit as stop:  # from argparse, which has said why
            status = int(stop.code or 0)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        status = Exit.BROKEN_PIPE
    except (Exception, KeyboardInterrupt) as error:
        failure = describe(error)
        console.report(failure)
        status = failure.exit_code
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it ends, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(status)


def _with_command(arguments: Sequence[str]) -> list[str]:
    """`arenascope [FILE]` stands for `arenascope gui [FILE]`. A mistyped command is not taken for a file."""
    if not arguments:
        return ["gui"]
    first = arguments[0]
    if first in _COMMANDS or first in ("-h", "--help", "--version"):
        return list(arguments)
    is_for_window = first.startswith("-") or Path(first).suffix or os.path.exists(first)  # noqa: PTH110
    return ["gui", *arguments] if is_for_window else list(arguments)
