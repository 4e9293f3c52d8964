"""Run a model on the device, with no display, and say whether its memory leaks."""

import argparse
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from arenascope import InputError, format_bytes
from arenascope_app.analysis.together import model_files
from arenascope_app.analysis.trace import chrome_trace
from arenascope_app.cli import console, several
from arenascope_app.cli import options as flags
from arenascope_app.cli.driving import drive
from arenascope_app.cli.timeline import Timeline, history_json, say_nodes, say_verdict
from arenascope_app.monitor.atomic import atomic_write
from arenascope_app.monitor.events import Event, Failed, Holding, Recorded
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot_csv import CsvLog
from arenascope_app.monitor.target import Target
from arenascope_app.monitor.verdict import Judge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "one run")
    several.add_arguments(parser)
    flags.add_runs(parser)
    flags.add_conversation(parser)
    parser.add_argument(
        "--csv", metavar="FILE", help="write snapshots here as they come; - is standard output"
    )
    parser.add_argument(
        "--profile",
        action="store_true",
        help="list the last run's slowest steps; for ONNX Runtime, its memory by node",
    )
    parser.add_argument("--trace", type=Path, metavar="FILE", help="write the last run as Chrome trace JSON")
    parser.add_argument("--all", action="store_true", help="list every run, however many are alike")
    flags.add_top(parser, "steps")
    flags.add_json(parser)


class _Progress:
    """What has come back from the worker so far."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.history = History()
        self.judge = Judge(self.history)
        is_text = options.csv != "-" and not options.json
        self.timeline = Timeline(self.history, self.judge, brief=not options.all) if is_text else None
        self.profiled: Recorded | None = None
        self.status = Exit.OK
        self.tokens: Any = None  # of the last generation
        self.card: tuple[Holding, ...] = ()

    def take(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Recorded):
                self.history.append(event.snapshot)
                self.tokens = self.tokens if event.tokens is None else event.tokens
                self.card = event.card
                self.profiled = event if event.step_ms is not None or event.nodes else self.profiled
            elif isinstance(event, Failed):
                if event.failure.exit_code == Exit.BROKEN_PIPE:
                    raise BrokenPipeError
                self._show()
                console.report(event.failure)
                self.status = max(self.status, event.failure.exit_code)
        self._show()

    def _show(self) -> None:
        if self.timeline:
            self.timeline.catch_up()
            sys.stdout.flush()


def execute(options: argparse.Namespace) -> Exit:
    if options.csv == "-" and (options.json or options.profile):
        raise InputError(
            "--csv - takes standard output, so it cannot go with --json or --profile. Name a file."
        )
    if options.trace and flags.target_of(options).provider:
        raise InputError(
            "--trace draws the steps of Arenascope's own runtime. For ONNX Runtime use --profile."
        )
    is_profiled = options.profile or options.trace is not None
    if is_profiled and options.generate:
        raise InputError(
            "--profile and --trace time one run. Give its sizes with --shape, in place of --generate."
        )
    sources = [*model_files([options.model, *options.more]), options.shapes, options.values]
    flags.protect_inputs(sources, options.csv, options.trace)
    openings = several.openings(several.load_all(options, flags.load_runnable))
    runs = [
        replace(run, model=opening.model)
        for opening, own in openings
        for run in flags.runs_of(
            own, opening.model, default_run=is_profiled or not own.soak, profile=is_profiled
        )
    ]
    progress = _Progress(options)
    with ExitStack() as stack:
        sinks = []
        if options.csv:
            log = CsvLog(sys.stdout.buffer if options.csv == "-" else Path(options.csv))
            sinks.append(stack.enter_context(closing(log)).write)
        drive([opening for opening, _ in openings], runs, progress.take, sinks)

    verdict, steps = progress.judge.overall(), _steps(progress.profiled)
    nodes = progress.profiled.nodes if progress.profiled and options.profile else ()
    if options.profile and not progress.profiled and len(progress.history.rows("run")):
        console.warn(
            ["The runtime gave no figures by step or node. ONNX Runtime has memory by node from 1.28 on."]
        )
    total = sum(each.nbytes for each in progress.card)
    if options.json:
        extras: dict[str, Any] = {
            "steps": steps,
            "largest_nodes": [asdict(node) for node in nodes[: options.top]],
        }
        extras |= {"total_bytes": total} if progress.card else {}
        extras |= {} if progress.tokens is None else {"tokens": progress.tokens.tolist()}
        whose = _whose(progress.history, flags.target_of(options))
        console.say_json({**history_json(progress.history, progress.judge), **whose, **extras})
    elif progress.timeline:
        progress.timeline.finish()
        if progress.card:
            whose_figure = flags.target_of(options).whose("measured")
            arenas = "in one arena" if options.share_arena else "with an arena each"
            console.say(f"\nTogether they hold {format_bytes(total)}, {arenas} ({whose_figure}).")
        if options.profile:
            slowest = sorted(steps, key=lambda step: -step["gpu_ms"])[: options.top]
            rows = [
                (f"{step['gpu_ms']:.3f}", step["index"], step["primitive"], step["name"]) for step in slowest
            ]
            console.say_table(
                "Slowest steps of the last run", ("GPU ms", "step", "kind", "node"), rows, ">><<"
            )
            say_nodes(nodes[: options.top], len(nodes))
        if len(progress.history.rows("run")):
            say_verdict(verdict, len(progress.history.sessions()))
    elif verdict.verdict == "leak":
        say_verdict(verdict, len(progress.history.sessions()), console.tell)
    if options.trace:
        _write_trace(options.trace, progress)
    return max(progress.status, Exit.FINDING if verdict.verdict == "leak" else Exit.OK)


def _whose(history: History, target: Target) -> dict[str, Any]:
    return {
        "runtime": target.runtime,
        "basis": "measured",
        "runtime_version": next((row.runtime_version for row in history if row.event == "load"), "") or None,
        "provider": target.provider,
        "settings": dict(target.options),
    }


def _steps(run: Recorded | None) -> list[dict[str, Any]]:
    if run is None or run.plan is None or run.step_ms is None:
        return []
    return [
        {"index": index, "name": step.name, "primitive": step.primitive, "nodes": step.nodes, "gpu_ms": ms}
        for index, (step, ms) in enumerate(zip(run.plan.steps, run.step_ms, strict=True))
    ]


def _write_trace(path: Path, progress: _Progress) -> None:
    run = progress.profiled
    if run is None or run.plan is None or run.step_ms is None:
        console.tell(f"{path} is not written: no run finished with GPU times.")
        progress.status = progress.status or Exit.DEVICE
        return
    with atomic_write(path) as file:
        title = f"{run.snapshot.model} {run.snapshot.shapes}".strip()
        file.write(chrome_trace(run.plan, run.step_ms, title=title).encode())
