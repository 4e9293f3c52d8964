"""Write a file that fits a budget on ONNX Runtime and gives the same outputs, and list other remedies."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from arenascope import InputError, Model, load
from arenascope_app.analysis.remedies import LOSSY, TITLES, Remedy, Shrinking
from arenascope_app.analysis.shrink_files import refuse_sources
from arenascope_app.analysis.shrink_gauges import Figure
from arenascope_app.analysis.shrinking import MOST_REQUESTS, shrink
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.cli.names import complete_names
from arenascope_app.cli.origin import origin_json
from arenascope_app.monitor.failures import Exit, FileError
from arenascope_app.ort.generation import ends_of

_DETAILS_SHOWN = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "a request that must fit, before those of --shapes")
    flags.add_shapes_file(parser)
    flags.add_generate(parser)
    flags.add_budget(parser, "for weights, arena and a provider's context", required=True)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT.onnx", help="without it, nothing is written"
    )
    flags.add_runtime(parser, ("onnxruntime", "arenascope"))
    parser.add_argument(
        "--apply", choices=LOSSY, action="append", default=[], help="a remedy that changes the outputs"
    )
    parser.add_argument("--exact-only", action="store_true", help="do not measure the others of those")
    flags.add_requests(parser, MOST_REQUESTS)
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    target = flags.target_of(options)
    flags.settle_folder(options)
    model = load(options.model, batch=options.batch)
    console.warn(model.warnings)
    complete_names(options, model)
    values = flags.values_of(options, model)
    generations = [shapes for sizes in options.generate for shapes in ends_of(model, sizes)]
    rows = [
        *options.shape,
        *generations,
        *(flags.replay_of(options, model).rows if options.shapes else ()),
    ] or [{}]
    if options.output:
        _check_output(options, model, model.resolve(rows[0], values=values))
    with console.stages("Shrinking") as progress:
        found = shrink(
            model,
            rows,
            options.budget,
            target,
            values,
            lossy=options.apply,
            offers_lossy=not options.exact_only,
            most_requests=options.requests,
            progress=progress,
        )
    written = found.write(options.output) if options.output and found.fits else []
    lines = found.python_lines(str(options.output or options.model))
    if options.json:
        console.say_json(
            {"model": model.name, **_json(found), "written": list(map(str, written)), "python": lines}
        )
    else:
        _say(model.name, found, written, lines)
    return Exit.OK if found.fits else Exit.FINDING


def _check_output(options: argparse.Namespace, model: Model, sizes: dict[str, int]) -> None:
    """Before minutes are spent."""
    refuse_sources(options.output, model.rewrite(sizes).sources)
    flags.protect_inputs([options.shapes, options.values], options.output)
    if options.output.is_dir():
        raise InputError(
            f"{options.output} is a folder. Name a file, such as {options.output / 'small.onnx'}."
        )
    if not options.output.absolute().parent.is_dir():
        raise FileError(f"Cannot write {options.output}: there is no such folder. Choose another place.")


def _say(name: str, found: Shrinking, written: list[Path], lines: str) -> None:
    console.say(f"{name} ({found.after.origin.text})")
    for line in filter(None, (found.headline, found.comparison, *found.notes)):
        console.say(line)
    rows = [
        (
            "yes" if each.chosen else "no" if each.exact else f"--apply {each.name}",
            TITLES[each.name],
            console.size(each.total_bytes),
            _saving(each),
            each.time_ratio and f"{each.time_ratio:.2f}x",
            each.effect,
        )
        for each in found.remedies
    ]
    console.say_table("Remedies", ("chosen", "remedy", "total", "saves", "time", "outputs"), rows, "<<>>><")
    for each in (each for each in found.remedies if each.details):
        console.say(f"\n{TITLES[each.name]}:")
        for detail in each.details[:_DETAILS_SHOWN]:
            console.say(f"  {detail}")
        if more := each.details[_DETAILS_SHOWN:]:
            console.say(f"  and {len(more):,} more")
    if lines:
        console.say(f"\nIt takes these settings:\n\n{lines}".rstrip())
    if written:
        console.say(f"\nWrote {' and '.join(map(str, written))}.")
    elif found.fits and found.changes_the_file:
        console.say("\nNothing was written. Add -o OUT.onnx for the file.")


def _saving(remedy: Remedy) -> str | None:
    if remedy.saved_bytes is None:
        return None
    return console.size(remedy.saved_bytes) if remedy.saved_bytes > 0 else "nothing"


def _figure_json(figure: Figure | None) -> dict[str, Any] | None:
    if figure is None:
        return None
    return {"basis": figure.origin.basis, "total_bytes": figure.total_bytes, "held_bytes": figure.held_bytes}


def _json(found: Shrinking) -> dict[str, Any]:
    return {
        **origin_json(found.after.origin),
        "budget_bytes": found.budget_bytes,
        "within_budget": found.fits,
        "total_bytes": found.after.total_bytes,
        "before": _figure_json(found.before),
        "after": _figure_json(found.after),
        "time_ratio": found.time_ratio,
        "difference": found.difference,
        "compared_at": found.compared_at,
        "remedies": [{**asdict(each), "exact": each.exact, "effect": each.effect} for each in found.remedies],
        "notes": found.notes,
    }
