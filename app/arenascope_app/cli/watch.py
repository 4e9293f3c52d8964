"""Watch a running program, and say whether its memory leaks."""

import argparse
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from arenascope import InputError
from arenascope_app.analysis.wording import counted
from arenascope_app.cli import console, gui
from arenascope_app.cli import options as flags
from arenascope_app.cli.timeline import history_json, say_verdict
from arenascope_app.monitor.failures import Exit, describe
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.snapshot_csv import CsvLog
from arenascope_app.monitor.verdict import Judge
from arenascope_app.watching.program import ProgramWatch
from arenascope_app.watching.record import Record
from arenascope_app.watching.signals import relayed_signals
from arenascope_app.watching.watch import ProcessWatch, Watch

_POLL_SECONDS = 0.05
_MAX_LISTED_MODELS = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "arenascope watch [options] -- COMMAND...\n       arenascope watch [options] --pid N"
    parser.add_argument("--pid", type=int, metavar="N", help="follow a running process from outside")
    parser.add_argument("--seconds", type=float, metavar="S", help="with --pid, stop after this long")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write snapshots here as they come")
    parser.add_argument("--gui", action="store_true", help="chart it in the window")
    parser.add_argument("--no-prediction", action="store_true", help="do not predict the arena")
    flags.add_json(parser)
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program to start")


def execute(options: argparse.Namespace) -> int:
    command = options.program[1:] if options.program[:1] == ["--"] else options.program
    if bool(command) == (options.pid is not None):
        raise InputError("Give either a program, as in arenascope watch -- python serve.py, or --pid N.")
    if options.seconds is not None and (command or options.gui or not options.seconds > 0):
        raise InputError("--seconds takes a time above 0, and goes with --pid alone.")
    if str(options.csv) == "-":
        raise InputError("Standard output is the program's, so --csv needs a file.")
    flags.protect_inputs(
        [Path(word) for word in command if "\n" not in word and len(word) < 250], options.csv
    )
    if options.gui:
        gui.require_display()
    with ExitStack() as stack:
        log = stack.enter_context(closing(CsvLog(options.csv))) if options.csv else None
        watch, tick = stack.enter_context(_program(command, options) if command else _process(options))
        record = Record(watch, log.write if log else None)
        try:
            if options.gui:
                _show(record, tick)
            _wait_for(record, tick)
            is_leak, has_failed = _report(record, as_json=options.json), bool(record.problems)
        except Exception as error:  # whatever it is, the program runs on and its status counts
            is_leak, has_failed = False, True
            with suppress(OSError):
                console.report(describe(error))
        while command and watch.status is None:
            tick()
            time.sleep(_POLL_SECONDS)
    return watch.status or (Exit.FINDING if is_leak else Exit.BAD_INPUT if has_failed else Exit.OK)


def _show(record: Record, tick: Callable[[], None]) -> None:
    closed, watch = threading.Event(), record.watch

    def keep_ticking() -> None:
        while not closed.wait(_POLL_SECONDS):
            tick()

    ticker = threading.Thread(target=keep_ticking, daemon=True)
    ticker.start()
    try:
        gui.show(LaunchOptions(), record)
    finally:
        closed.set()
        ticker.join()
    if not isinstance(watch, ProgramWatch):
        watch.stop()
    elif watch.status is None:
        console.tell(f"The window is closed. Waiting for {watch.name} to end.")


def _wait_for(record: Record, tick: Callable[[], None]) -> None:
    told = 0
    while True:
        is_over = record.is_over
        for problem in record.problems[told:]:
            console.tell(problem)
            told += 1
        if is_over:
            return
        tick()
        time.sleep(_POLL_SECONDS)


@contextmanager
def _program(command: list[str], options: argparse.Namespace) -> Iterator[tuple[Watch, Callable[[], None]]]:
    with relayed_signals() as relay:
        # It gets the descriptors that we were given.
        watch = ProgramWatch(command, predicts=not options.no_prediction, close_fds=False)

        def tick() -> None:
            if relay.has_news and watch.status is not None:
                watch.stop()  # only the prediction is still awaited
            relay.pass_on(watch.program)

        try:
            yield watch, tick
        finally:
            watch.stop()


@contextmanager
def _process(options: argparse.Namespace) -> Iterator[tuple[Watch, Callable[[], None]]]:
    watch = ProcessWatch(options.pid)
    deadline, stops = time.monotonic() + (options.seconds or np.inf), list[int]()
    earlier = {
        number: signal.signal(number, lambda number, _: stops.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }

    def tick() -> None:
        if stops or time.monotonic() > deadline:
            watch.stop()

    console.tell(f"Watching {watch.name}. Ctrl+C ends the watch and leaves the process running.")
    try:
        yield watch, tick
    finally:
        watch.stop()
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _report(record: Record, *, as_json: bool) -> bool:
    watch, history, notes = record.watch, record.history, record.notes()
    judge = Judge(history)
    if as_json:
        console.say_json({**history_json(history, judge), "notes": notes})
        return judge.overall().verdict == "leak"
    say = console.tell if isinstance(watch, ProgramWatch) else console.say
    say(f"\nArenascope watched {watch.name}.")
    for (model, provider), runs in list(record.runs.items())[:_MAX_LISTED_MODELS]:
        arena = f"; arena, predicted: {console.size(most)}" if (most := record.predicted.get(model)) else ""
        say(f"  {model}: {counted(runs, 'run')} on ONNX Runtime's {provider}{arena}")
    for column, name in (("host_bytes", "Resident memory"), ("driver_usage_bytes", "GPU memory")):
        if len(known := history.column(column)[~np.isnan(history.column(column))]):
            say(f"  {name}, measured: {console.size(known.max())} at most, {console.size(known[-1])} at last")
    for note in notes:
        say(f"  {note}")
    if len(history):
        say_verdict(judge.overall(), 1, say)
    return judge.overall().verdict == "leak"
