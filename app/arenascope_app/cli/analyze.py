"""Say whether a snapshot CSV or an ONNX Runtime profile shows a leak."""

import argparse
from dataclasses import asdict
from pathlib import Path

from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.cli.timeline import Timeline, history_json, say_nodes, say_verdict
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.verdict import Judge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a snapshot CSV, an ONNX Runtime profile or a log of nvidia-smi",
    )
    parser.add_argument("--all", action="store_true", help="list every run, however many are alike")
    flags.add_top(parser, "nodes of a profile")
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    recording = flags.load_history(options.file)
    judge = Judge(recording.history)
    verdict, nodes = judge.overall(), recording.nodes[: options.top]
    if options.json:
        extras = {"largest_nodes": [asdict(node) for node in nodes], "notes": recording.notes}
        console.say_json({**history_json(recording.history, judge), **extras})
    else:
        Timeline(recording.history, judge, brief=not options.all).finish()
        say_nodes(nodes, len(recording.nodes))
        say_verdict(verdict, len(recording.history.sessions()))
    return Exit.FINDING if verdict.verdict == "leak" else Exit.OK
