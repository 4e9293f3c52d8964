"""The files of `compare` and `report` as a lineup: histories are read, and models are run."""

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event

from arenascope import InputError
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.lineup import DEFAULT_BUDGET, Lineup, Question, line_up
from arenascope_app.analysis.measured import shapes_run
from arenascope_app.analysis.sides import ModelFile, Side
from arenascope_app.analysis.together import distinct_names
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.cli.driving import drive
from arenascope_app.monitor import events
from arenascope_app.monitor.failures import Exit, Failure, FileError
from arenascope_app.monitor.files import sniff
from arenascope_app.monitor.history import History
from arenascope_app.monitor.requests import OpenModel, Replay, RunRequest
from arenascope_app.monitor.runtime import AnyModel, Values
from arenascope_app.monitor.verdict import Judge

FILE_HELP = "a model, which is run; or a snapshot CSV or an ONNX Runtime profile"
_REPEATS = 3  # ONNX Runtime's arena settles by then, and a median passes over the first run's time
_MOST_REPEATED_RUNS = 200
_FOR_MODELS = (
    "shape",
    "shapes",
    "sweep",
    "vary",
    "budget",
    "runtime",
    "provider",
    "value",
    "values",
    "generate",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_inputs(parser, "one run of each model (default: the runs of the first history or model)")
    flags.add_runs(parser)
    flags.add_generate(parser)
    several = parser.add_argument_group("a side for each model and each of these", conflict_handler="resolve")
    several.add_argument("--runtime", type=str.lower, choices=flags.RUNTIMES, action="append", default=[])
    several.add_argument(
        "--provider", metavar="NAME", action="append", default=[], help="of ONNX Runtime, such as cuda"
    )
    parser.set_defaults(repeat=_REPEATS)
    flags.add_budget(parser, "find each model's largest size in this much (default 8GiB)")
    flags.add_vary(parser, "the dimension of that size (default: the first)")


def find_lineup(options: argparse.Namespace, paths: list[Path]) -> tuple[Lineup, Exit]:
    """With the status of the runs that failed."""
    names = distinct_names(paths)
    read = {index: _read(path, names[index]) for index, path in enumerate(paths) if not _is_model(path)}
    if len(read) == len(paths) and (flag := next(filter(vars(options).get, _FOR_MODELS), None)):
        raise InputError(f"--{flag} is for models, and these are all histories. Name the .onnx files.")
    sides: list[Side] = []
    status, values, varied = Exit.OK, dict[str, object](), tuple[str, ...]()
    for index, path in enumerate(paths):
        if index in read:
            sides.append(read[index])
            continue
        for own in _variants(options, path):
            model = flags.load_runnable(own)
            given = flags.values_of(own, model)
            values, varied = {**given, **values}, varied or tuple(name for name, _ in own.vary)
            runs = _runs(own, model, given, next(iter([*read.values(), *sides]), None))
            side, outcome = _run(own, model, names[index], runs)
            sides.append(side)
            status = max(status, outcome)
    budget = Budget(DEFAULT_BUDGET if options.budget is None else options.budget)
    question = Question(tuple(sides), budget, varied, values)
    lineup = console.last_of(line_up(question, Event()), "Comparing", 3, "stage")
    if varied and not lineup.fits:
        raise InputError(str(next(iter(lineup.limits.values()), "The sides have no run in common.")))
    return lineup, status


def count_sides(options: argparse.Namespace, paths: list[Path]) -> int:
    return sum(len(_variants(options, path)) if _is_model(path) else 1 for path in paths)


def _is_model(path: Path) -> bool:
    """A pipe cannot be looked into beforehand, and only a history can come through one."""
    return sniff(path) == "model" and (path.is_file() or path.suffix.lower() == ".onnx")


def _read(path: Path, name: str) -> Side:
    recording = flags.load_history(path)
    if not len(recording.history):
        raise FileError(f"{path.name} has no rows.")
    return Side(name, recording.history, Judge(recording.history).overall(), notes=recording.notes)


def _variants(options: argparse.Namespace, path: Path) -> list[argparse.Namespace]:
    """The flags as `run` would have them, once for each runtime and provider."""
    chosen: list[dict[str, object]] = []
    has_both = len(set(options.runtime)) > 1  # then each takes only the flags that are its own
    for runtime in options.runtime or [None]:
        if has_both and runtime == "arenascope":
            chosen.append({"runtime": runtime, "provider": None, "python": None, "option": []})
        else:
            own = {"runtime": runtime, **({"adapter": None, "make_fit": False} if has_both else {})}
            chosen += [{**own, "provider": name} for name in options.provider or [None]]
    return [argparse.Namespace(**{**vars(options), "model": path, **each}) for each in chosen]


def _runs(
    options: argparse.Namespace, model: AnyModel, values: Values, lead: Side | None
) -> list[RunRequest]:
    if lead is not None and not (options.shape or options.shapes or options.sweep):
        with suppress(InputError):  # the shapes of a profile, or of a model with other dimensions
            rows = shapes_run(lead.history, _MOST_REPEATED_RUNS)
            for shapes in rows:
                model.resolve(shapes, values=values)
            if rows:
                return [Replay(rows, values=values)]
    return flags.runs_of(options, model, default_run=True)


def _run(
    options: argparse.Namespace, model: AnyModel, name: str, runs: list[RunRequest]
) -> tuple[Side, Exit]:
    history, session, failures = History(), flags.session_of(options), list[Failure]()
    name = session.target.name_of(name)

    def take(batch: list[events.Event]) -> None:
        for event in batch:
            if isinstance(event, events.Recorded):
                history.append(event.snapshot)
            elif isinstance(event, events.Failed):
                failures.append(event.failure)
                console.report(replace(event.failure, message=f"{name}: {event.failure.message}"))

    drive(OpenModel(options.model, session, model), runs, take)
    status = max((failure.exit_code for failure in failures), default=Exit.OK)
    if not len(history.rows("run")):
        raise SystemExit(status)  # the cause has been told
    file = ModelFile.of(model)
    verdict, target = Judge(history).overall(), flags.found_target(options)
    return Side(name, history, verdict, file and replace(file, loaded=model), target), status
