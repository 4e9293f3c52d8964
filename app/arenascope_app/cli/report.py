"""Write one HTML page on some models or histories, to hand to someone else."""

import argparse
from pathlib import Path

from arenascope_app.cli import console, sides
from arenascope_app.cli import options as flags
from arenascope_app.monitor.failures import Exit
from arenascope_app.report.page import write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help=sides.FILE_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.html", help="the page")
    sides.add_arguments(parser)


def execute(options: argparse.Namespace) -> Exit:
    flags.protect_inputs([*options.files, options.shapes, options.values], options.output)
    lineup, status = sides.find_lineup(options, options.files)
    write_report(lineup, options.output)
    console.tell(f"Wrote {options.output}.")
    return status
