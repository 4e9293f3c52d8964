"""The flags that several commands share, and what they stand for."""

import argparse
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import arenascope
from arenascope_app.analysis.needs import MustMeasureError
from arenascope_app.analysis.together import model_files
from arenascope_app.cli import console
from arenascope_app.cli.conversation import as_asked, parse_pairs
from arenascope_app.cli.names import complete_names
from arenascope_app.monitor.files import HistoryFile, open_history
from arenascope_app.monitor.requests import SOAK_RUNS, Replay, Run, RunRequest, SessionOptions, Soak, Sweep
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.shapes_file import read_shapes
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.spec import Shapes, excerpt, format_spec, parse_size, parse_spec, parse_sweep
from arenascope_app.monitor.target import Target
from arenascope_app.monitor.values import parse_value, read_values
from arenascope_app.ort.settings import full_name, parse_option, parse_settings

Parsed = TypeVar("Parsed")

RUNTIMES = ("arenascope", "onnxruntime")
SPEC_HELP = "batch=4,length=128, or by input as x:4x2 or x:[4,2]"
RUN_IT = "Measure it with arenascope run, and --memory-limit for a budget."
SIZE_HELP = "bytes, or 512MiB, 2GiB, 2GB"


def typed(parse: Callable[[str], Parsed]) -> Callable[[str], Parsed]:
    """Let argparse show a parser's own message."""

    def convert(text: str) -> Parsed:
        try:
            return parse(text)
        except arenascope.Error as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def at_least(lowest: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) >= lowest):
            raise argparse.ArgumentTypeError(f"{excerpt(text)} is not a whole number from {lowest} up")
        return int(text)

    return convert


def _assignment(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise arenascope.InputError(
            f"Write NAME=VALUE, such as scales=[0,1,0] or x=x.npy, not {excerpt(text)}."
        )
    return name, parse_value(value)


def add_python(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the interpreter or environment that has ONNX Runtime, if not this one",
    )


def add_runtime(parser: argparse.ArgumentParser, runtimes: tuple[str, ...] = RUNTIMES) -> None:
    """The first of `runtimes` is the default. Each of the other flags implies onnxruntime."""
    parser.add_argument(
        "--runtime", type=str.lower, choices=runtimes, help=f"whose memory is meant (default {runtimes[0]})"
    )
    parser.set_defaults(default_runtime=runtimes[0])
    parser.add_argument(
        "--provider", metavar="NAME", help="ONNX Runtime's provider, such as cuda or webgpu (default cpu)"
    )
    add_python(parser)
    parser.add_argument(
        "--option",
        type=typed(parse_option),
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting of ONNX Runtime, such as enable_mem_pattern=false",
    )


def add_make_fit(parser: argparse.ArgumentParser, within: str = "--budget") -> None:
    parser.add_argument(
        "--make-fit", action="store_true", help=f"slice runs and stream weights to stay within {within}"
    )


def add_requests(parser: argparse.ArgumentParser, default: int) -> None:
    words = f"run a sample of N where there are more (default {default})"
    parser.add_argument("--requests", type=at_least(1), default=default, metavar="N", help=words)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="answer in JSON")


def add_top(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--top", type=at_least(0), default=10, metavar="N", help=f"list N {what} (default 10)"
    )


def add_budget(parser: argparse.ArgumentParser, purpose: str, *, required: bool = False) -> None:
    words = f"{purpose}: {SIZE_HELP}"
    parser.add_argument("--budget", type=typed(parse_size), required=required, metavar="SIZE", help=words)


def add_vary(parser: argparse.ArgumentParser, words: str) -> None:
    """Each is a range without sizes, so that its name is completed like that of any other."""
    parser.add_argument(
        "--vary", type=lambda name: (name, ()), action="append", default=[], metavar="DIM", help=words
    )


def add_adapter(parser: argparse.ArgumentParser, purpose: str = "the device") -> None:
    parser.add_argument(
        "--adapter",
        type=lambda text: int(text) if text.isascii() and text.isdigit() else text,
        help=f"{purpose}: an index, part of a name, or discrete, integrated or software",
    )


def add_model(parser: argparse.ArgumentParser, shape_help: str, *, optional: bool = False) -> None:
    """The model, its shapes and its values."""
    words = "an ONNX model, or a history or profile to show" if optional else "an ONNX model"
    parser.add_argument("model", type=Path, nargs="?" if optional else None, metavar="MODEL", help=words)
    add_inputs(parser, shape_help)


def add_inputs(parser: argparse.ArgumentParser, shape_help: str) -> None:
    parser.add_argument(
        "--shape",
        type=typed(parse_spec),
        action="append",
        default=[],
        metavar="SPEC",
        help=f"{shape_help}: {SPEC_HELP}",
    )
    parser.add_argument(
        "--value",
        type=typed(_assignment),
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an input's contents: a number that fills it, a list, or a .npy or .pb file",
    )
    parser.add_argument(
        "--values",
        type=Path,
        metavar="FILE",
        help="inputs' contents from an .npz, .npy or .pb file, or a test_data_set_0 folder",
    )
    parser.add_argument(
        "--batch",
        type=at_least(1),
        metavar="N",
        help="for an export whose batch is fixed: make it the dimension batch, with this default",
    )
    parser.add_argument(
        "--no-optimize",
        dest="optimize",
        action="store_false",
        help="take the graph as written, without fusion",
    )


def add_generate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--generate",
        type=typed(parse_spec),
        action="append",
        nargs="?",
        const={},
        default=[],
        metavar="SPEC",
        help="a whole generation in place of one run: batch=4,prompt=512,new=128",
    )


def add_conversation(parser: argparse.ArgumentParser) -> None:
    add_generate(parser)
    parser.add_argument(
        "--keep-state",
        type=typed(parse_pairs),
        action="append",
        nargs="?",
        const={},
        default=[],
        metavar="INPUT=OUTPUT",
        help="keep on the device what one run hands to the next: these pairs, or else those found by name",
    )
    parser.add_argument(
        "--capacity", type=at_least(1), metavar="N", help="the positions that a growing state has room for"
    )


def add_shapes_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shapes", type=Path, metavar="FILE", help="a CSV file with a column for each dimension"
    )


def add_runs(parser: argparse.ArgumentParser) -> None:
    """The flags of the commands that run models."""
    add_shapes_file(parser)
    parser.add_argument(
        "--sweep",
        type=typed(parse_sweep),
        action="append",
        default=[],
        metavar="RANGE",
        help="run each --shape at these sizes: batch=1..8, length=32..512+32, batch=1..1024x2 or batch=1,3,8",
    )
    parser.add_argument("--repeat", type=at_least(1), default=1, metavar="N", help="run each shape N times")
    parser.add_argument(
        "--soak",
        type=at_least(1),
        nargs="?",
        const=SOAK_RUNS,
        metavar="N",
        help=f"end with N runs of the last few shapes, as evidence for the verdict (default {SOAK_RUNS})",
    )
    add_adapter(parser)
    add_runtime(parser)
    parser.add_argument(
        "--memory-limit", type=typed(parse_size), metavar="SIZE", help=f"for weights and arena: {SIZE_HELP}"
    )
    add_make_fit(parser, "--memory-limit, or what the device has free")


def load_model(options: argparse.Namespace) -> AnyModel:
    """For planning. Like `load_runnable`, it writes out the dimensions that the flags abbreviate."""
    if target_of(options).runtime != OUR_RUNTIME:
        return load_runnable(options)
    try:
        model = arenascope.load(options.model, batch=options.batch)
    except arenascope.UnsupportedError as error:
        raise _with_asked_figure(error, options) from None
    return _as_flagged(options, model)


def _as_flagged(options: argparse.Namespace, model: AnyModel) -> AnyModel:
    if isinstance(model, arenascope.Model):
        model = _with_varied_batch(options, model)
    model = as_asked(options, model)
    console.warn(model.warnings)
    complete_names(options, model)
    return model


def _with_varied_batch(options: argparse.Namespace, model: arenascope.Model) -> arenascope.Model:
    """--vary batch frees a fixed batch by itself."""
    if not model.fixed_batch or "batch" not in dict(getattr(options, "vary", ())):
        return model
    has_one = any(dimension.name.startswith("batch") for dimension in model.dimensions)
    return model if has_one else model.with_batch(model.fixed_batch)


def _with_asked_figure(error: arenascope.UnsupportedError, options: argparse.Namespace) -> arenascope.Error:
    """The refusal with its partial plan at the largest of the shapes asked for, where it takes them."""
    try:
        plans = [error.partial_plan(shapes, optimize=options.optimize) for shapes in options.shape or [{}]]
    except arenascope.InputError:
        return error
    return arenascope.ModelError(error.with_figure(max(plans, key=lambda plan: plan.required_bytes)))


def load_runnable(options: argparse.Namespace) -> AnyModel:
    """Under ONNX Runtime this may be a model that we cannot plan."""
    freed = arenascope.load(options.model, batch=options.batch) if options.batch else None
    return _as_flagged(options, runtime_for(target_of(options)).load(options.model, freed, Event()))


def settle_folder(options: argparse.Namespace) -> None:
    """For the commands that take one model. With --generate, that is an export's decoder."""
    paths = model_files([options.model])
    if len(paths) > 1 and options.generate:
        paths = [path for path in paths if arenascope.load(path).can_generate] or paths
    if len(paths) > 1:
        listed = ", ".join(path.name for path in paths)
        raise arenascope.InputError(
            f"This command takes one model, and {options.model} has several: {listed}."
        )
    options.model = paths[0]


@contextmanager
def or_else(advice: str) -> Iterator[None]:
    """Says how to measure what cannot be planned or predicted."""
    try:
        yield
    except MustMeasureError as error:
        raise arenascope.InputError(f"{error} {advice}") from None


def load_history(path: Path) -> HistoryFile:
    with console.progress_bar(f"Reading {path.name}", unit="row") as bar:
        recording = open_history(path, bar.update)
    console.warn(f"{path.name}: {note}" for note in recording.notes)
    return recording


def values_of(options: argparse.Namespace, model: AnyModel | None) -> dict[str, Any]:
    from_file = read_values(options.values, model) if options.values and model else {}
    return {**from_file, **dict(options.value)}


def joined_shapes(options: argparse.Namespace) -> Shapes:
    """Every --shape as one, for the commands that start from a single shape."""
    return parse_spec(",".join(format_spec(shapes) for shapes in options.shape if shapes))


def replay_of(options: argparse.Namespace, model: AnyModel, given: Collection[str] = ()) -> Replay:
    replay = read_shapes(options.shapes, model, given)
    console.warn(replay.notes)
    return replay


def target_of(options: argparse.Namespace) -> Target:
    given = vars(options)
    adapter = given.get("adapter")
    flag = next((name for name in ("provider", "python", "option") if given.get(name)), None)
    if (given.get("runtime") or ("onnxruntime" if flag else given.get("default_runtime"))) != "onnxruntime":
        if flag:
            raise arenascope.InputError(f"--{flag} is for --runtime onnxruntime.")
        return Target(optimize=options.optimize, adapter=adapter, make_fit=bool(given.get("make_fit")))
    if given.get("make_fit"):
        raise arenascope.InputError(
            "--make-fit is for Arenascope's runtime. For ONNX Runtime use arenascope shrink."
        )
    if adapter is not None:
        raise arenascope.InputError(
            "--adapter chooses a Vulkan device. For ONNX Runtime use --provider, and --option device_id=N."
        )
    parse_settings(full_name(options.provider), options.option)  # a mistake shows before anything starts
    return Target(
        runtime=ONNX_RUNTIME,
        optimize=options.optimize,
        provider=options.provider,
        python=options.python,
        options=tuple(options.option),
    )


def room_of(options: argparse.Namespace) -> int | None:
    """For plans that --make-fit may slice."""
    if options.make_fit and options.budget is None:
        raise arenascope.InputError("--make-fit needs the memory to fit in: add --budget SIZE.")
    return None if options.budget is None else int(options.budget)


def found_target(options: argparse.Namespace, *, needs_device: bool = False) -> Target:
    """For planning, which looks for a device only where one is named or needed."""
    target = target_of(options)
    if target.runtime == OUR_RUNTIME and (needs_device or target.adapter is not None):
        return replace(target, adapter=arenascope.choose_adapter(arenascope.adapters(), options.adapter))
    return target


def session_of(options: argparse.Namespace) -> SessionOptions:
    return SessionOptions(target_of(options), options.memory_limit, bool(vars(options).get("share_arena")))


def runs_of(
    options: argparse.Namespace, model: AnyModel | None, *, default_run: bool, profile: bool = False
) -> list[RunRequest]:
    """The runs that the flags ask for. Only --shapes and --values need the model."""
    values = values_of(options, model)
    common: dict[str, Any] = {"values": values, "repeats": options.repeat, "profile": profile}
    runs: list[RunRequest] = [
        Sweep(dimension, sizes, shapes, **common)
        for shapes in options.shape or [{}]
        for dimension, sizes in options.sweep
    ] or [Run(shapes, **common) for shapes in options.shape]
    if options.shapes and model:
        runs.append(replace(replay_of(options, model), **common))
    if not runs and (default_run or values or options.repeat > 1):
        runs.append(Run(**common))
    if options.soak:
        runs.append(Soak(total=options.soak, values=values))
    return runs


def protect_inputs(sources: list[Path | None], *outputs: Path | str | None) -> None:
    """Refuse to write over a file that the same command reads."""
    for output in (Path(output) for output in outputs if output and output != "-"):
        for source in sources:
            if source and source.is_file() and output.is_file() and output.samefile(source):
                raise arenascope.InputError(f"{output} is one of the files to read. Write to another.")
