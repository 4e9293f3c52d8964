"""Set two histories side by side, run for run."""

import argparse
from pathlib import Path

from arenascope_app.analysis.comparison import FIGURES, Comparison, Difference, compare, write_csv
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.cli.timeline import heading
from arenascope_app.monitor.failures import Exit, FileError
from arenascope_app.monitor.files import HistoryFile
from arenascope_app.monitor.snapshot import TIMING_COLUMNS

_LISTED_FIGURES = ("required_bytes", "arena_bytes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="a snapshot CSV or an ONNX Runtime profile")
    parser.add_argument("b", type=Path, metavar="B", help="another")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write every pair of runs here")
    flags.add_top(parser, "pairs of runs")
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    flags.protect_inputs([options.a, options.b], options.csv)
    a, b = _open(options.a), _open(options.b)
    comparison = compare(a.history, b.history)
    if options.csv:
        write_csv(comparison, (a.name, b.name), options.csv)
    if options.json:
        console.say_json({"a": a.name, "b": b.name, **_json(comparison)})
        return Exit.OK
    for side, recording in (("A", a), ("B", b)):
        console.say(f"{side}: {heading(recording.history[-1])}")
    if len({a.history[-1].runtime, b.history[-1].runtime}) > 1:
        console.say("ONNX Runtime's arena may hold its weights too. Arenascope counts those apart.")
    _say(comparison, options.top)
    return Exit.OK


def _open(path: Path) -> HistoryFile:
    recording = flags.load_history(path)
    if not len(recording.history.rows("run")):
        raise FileError(f"{path.name} has no finished run to compare.")
    return recording


def _figure(name: str, value: float | None) -> str:
    if value is None or name.endswith("_bytes"):
        return console.size(value)
    return f"{value:.3f}" if name in TIMING_COLUMNS else str(value)


def _say(comparison: Comparison, top: int) -> None:
    summaries = ((name, comparison.summary(name)) for name in FIGURES)
    console.say_table(
        f"Over {comparison.matched.sum():,} pairs of runs, matched by {comparison.matched_by} "
        "(the largest of each figure, the median of times)",
        ("", "A", "B", "B - A", "B / A"),
        [
            (name, *(_figure(name, value) for value in (d.a, d.b, d.change)), d.ratio and f"{d.ratio:.2f}")
            for name, d in summaries
            if d.a is not None or d.b is not None
        ],
        "<>>>>",
    )
    rows = []
    for pair in range(min(top, len(comparison))):
        runs, figures = comparison.runs(pair), (comparison.difference(name, pair) for name in _LISTED_FIGURES)
        sizes = (console.size(value) for figure in figures for value in (figure.a, figure.b))
        rows.append(
            (runs.a, runs.b, *sizes, " | ".join(filter(None, dict.fromkeys(comparison.shapes(pair)))))
        )
    header = ("run A", "run B", "required A", "required B", "arena A", "arena B", "shapes")
    console.say_table(f"Runs ({len(rows)} of {len(comparison):,})", header, rows, ">>>>>><")


def _difference_json(difference: Difference) -> dict[str, float | None]:
    return {"a": difference.a, "b": difference.b, "change": difference.change, "ratio": difference.ratio}


def _json(comparison: Comparison) -> dict[str, object]:
    return {
        "matched_by": comparison.matched_by,
        "summary": {name: _difference_json(comparison.summary(name)) for name in FIGURES},
        "pairs": [
            {
                "run": {"a": comparison.runs(pair).a, "b": comparison.runs(pair).b},
                "shapes": dict(zip("ab", comparison.shapes(pair), strict=True)),
                **{name: _difference_json(comparison.difference(name, pair)) for name in FIGURES},
            }
            for pair in range(len(comparison))
        ],
    }
