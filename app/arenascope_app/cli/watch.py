"""Watch a running program, and say whether its memory leaks."""

import argparse
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from arenascope import InputError
from arenascope_app.cli import console, gui
from arenascope_app.cli import options as flags
from arenascope_app.cli.timeline import history_json, say_verdict
from arenascope_app.monitor.failures import Exit, FileError, describe
from arenascope_app.monitor.history import History
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.snapshot_csv import CsvLog
from arenascope_app.monitor.verdict import Judge
from arenascope_app.watching.program import ProgramWatch
from arenascope_app.watching.signals import relayed_signals
from arenascope_app.watching.watch import ProcessWatch, Watch

_POLL_SECONDS = 0.05
_MAX_ROWS = 400_000  # in memory; the CSV gets them all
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


class _Record:
    """Keeps what a watch sees as it is taken. A file that fails is only reported: the program runs on."""

    def __init__(self, watch: Watch, tick: Callable[[], None], log: CsvLog | None) -> None:
        self.name, self.history = watch.name, History()
        self.runs: Counter[tuple[str, str]] = Counter()
        self.predicted: dict[str, int] = {}
        self.has_failed = False
        self._watch, self._tick, self._log = watch, tick, log
        self._stride, self._count = 1, 0

    @property
    def is_over(self) -> bool:
        return self._watch.is_over

    def take(self) -> list[Snapshot]:
        self._tick()
        snapshots = self._watch.take()
        for snapshot in snapshots:
            self._add(snapshot)
        return snapshots

    def take_the_rest(self) -> None:
        while not self.is_over:
            if not self.take():
                time.sleep(_POLL_SECONDS)

    def _add(self, snapshot: Snapshot) -> None:
        if snapshot.event == "run":
            self.runs[snapshot.model, snapshot.adapter] += 1
        if (predicted := snapshot.predicted_arena_bytes) is not None:
            self.predicted[snapshot.model] = max(predicted, self.predicted.get(snapshot.model, 0))
        self._count += 1
        if self._count % self._stride == 0:
            self.history.append(snapshot)
        if len(self.history) >= _MAX_ROWS:
            self.history, self._stride = self.history.thinned(), 2 * self._stride
        if self._log is not None:
            try:
                self._log.write(snapshot)
            except (FileError, BrokenPipeError) as error:
                self._log, self.has_failed = None, True
                console.tell(f"{error} The program is still being watched.")

    def notes(self) -> list[str]:
        thinned = [f"The verdict is on one row in {self._stride}, and counts only those."]
        return self._watch.notes() + thinned * (self._stride > 1)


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
        record = _Record(watch, tick, log)
        try:
            if options.gui:
                gui.show(LaunchOptions(watched=record))
                if not command:
                    watch.stop()
                elif not watch.is_over:
                    console.tell(f"The window is closed. {watch.name} runs on, and is still being watched.")
            record.take_the_rest()
            is_leak = _report(watch, record, as_json=options.json)
        except Exception as error:  # whatever it is, the program runs on and its status counts
            is_leak, record.has_failed = False, True
            with suppress(OSError):
                console.report(describe(error))
        while isinstance(watch, ProgramWatch) and watch.status is None:
            tick()
            time.sleep(_POLL_SECONDS)
    status = watch.status if isinstance(watch, ProgramWatch) else 0
    return status or (Exit.FINDING if is_leak else Exit.BAD_INPUT if record.has_failed else Exit.OK)


@contextmanager
def _program(command: list[str], options: argparse.Namespace) -> Iterator[tuple[Watch, Callable[[], None]]]:
    with relayed_signals() as relay:
        # It gets the descriptors that we were given.
        watch = ProgramWatch(command, predicts=not options.no_prediction, close_fds=False)
        try:
            yield watch, lambda: relay.pass_on(watch.program)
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


def _report(watch: Watch, record: _Record, *, as_json: bool) -> bool:
    history, notes = record.history, record.notes()
    judge = Judge(history)
    if as_json:
        console.say_json({**history_json(history, judge), "notes": notes})
        return judge.overall().verdict == "leak"
    say = console.tell if isinstance(watch, ProgramWatch) else console.say
    say(f"\nArenascope watched {watch.name}.")
    for (model, provider), runs in list(record.runs.items())[:_MAX_LISTED_MODELS]:
        arena = f"; arena, predicted: {console.size(most)}" if (most := record.predicted.get(model)) else ""
        say(f"  {model}: {runs:,} {'run' if runs == 1 else 'runs'} on ONNX Runtime's {provider}{arena}")
    for column, name in (("host_bytes", "Resident memory"), ("driver_usage_bytes", "GPU memory")):
        if len(known := history.column(column)[~np.isnan(history.column(column))]):
            say(f"  {name}, measured: {console.size(known.max())} at most, {console.size(known[-1])} at last")
    for note in notes:
        say(f"  {note}")
    if len(history):
        say_verdict(judge.overall(), 1, say)
    return judge.overall().verdict == "leak"
