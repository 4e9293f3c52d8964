"""Chooses the command, and turns whatever it raises into a message and an exit status.

Only the chosen command is imported, so `--help` and `--version` wait for neither numpy nor onnx.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from arenascope_app import streams
from arenascope_app.gui import has_display

_COMMANDS = {  # each is a module of this package
    "gui": "open the window",
    "run": "run a model, and say whether its memory leaks",
    "plan": "what a run will need, and what is responsible",
    "fit": "the largest shape inside a budget",
    "scale": "how memory grows with one dimension or two",
    "tune": "the settings under which ONNX Runtime holds least",
    "shrink": "write a file that fits a budget on ONNX Runtime",
    "analyze": "whether a history or a profile shows a leak",
    "watch": "whether a running program leaks, and where",
    "compare": "set models, runtimes and histories side by side",
    "report": "write an HTML page to hand over",
    "adapters": "list the devices and providers",
    "desktop": "add or remove the Linux menu entry",
}
_EPILOG = (
    "With no command, or with just a file, the window opens. Exit status: 0 fine; 1 over budget, a leak "
    "or a rise; 2 bad model, input or usage; 3 device failure or out of memory."
)


def build_parser(chosen: str = "") -> argparse.ArgumentParser:
    """Only the `chosen` command has its flags."""
    parser = argparse.ArgumentParser(
        prog="arenascope",
        description="How much GPU memory an ONNX model needs, why, what fits, and whether it leaks.",
        epilog=_EPILOG,
        allow_abbrev=False,  # an abbreviation in someone's script would break when a flag is added
    )
    parser.add_argument("--version", action="version", version=f"arenascope {version('arenascope')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name == chosen:
            module = import_module(f"{__package__}.{name}")
            command.description = module.__doc__
            command.set_defaults(execute=module.execute)
            module.add_arguments(command)
    return parser


def dispatch(arguments: Sequence[str] | None) -> int:
    streams.prepare()
    words = _with_command(sys.argv[1:] if arguments is None else arguments)
    if arguments is None and _opens_window(words):
        with suppress(ImportError):  # the command meets it again, and explains it
            from arenascope_app.gui.starting import show_stand_in

            show_stand_in()
    status = _carry_out(words)
    if status > 1:
        streams.show_unseen()
    return status


def _opens_window(words: Sequence[str]) -> bool:
    """Flags may be refused, and a window should not flash up for that."""
    has_flags = any(word.startswith("-") for word in words)
    return words[0] == "gui" and len(words) <= 2 and not has_flags and has_display()


def _carry_out(words: Sequence[str]) -> int:
    try:
        try:
            options = build_parser(words[0]).parse_args(words)
            status = int(options.execute(options))
        except SystemExit as stop:  # whoever raised it has said why
            status = int(stop.code or 0)
        sys.stdout.flush()
        return status
    except (Exception, KeyboardInterrupt) as error:
        from arenascope_app.cli import console
        from arenascope_app.monitor.failures import Exit, describe

        streams.flush_output()
        if streams.is_closed_pipe(error):
            return int(Exit.BROKEN_PIPE)
        failure = describe(error)
        console.report(failure)
        return int(failure.exit_code)


def _with_command(arguments: Sequence[str]) -> list[str]:
    """`arenascope [FILE]` stands for `arenascope gui [FILE]`. A mistyped command is not taken for a file."""
    if not arguments:
        return ["gui"]
    first = arguments[0]
    if first in _COMMANDS or first in ("-h", "--help", "--version"):
        return list(arguments)
    is_for_window = first.startswith("-") or Path(first).suffix or os.path.exists(first)  # noqa: PTH110
    return ["gui", *arguments] if is_for_window else list(arguments)
