"""Set models, runtimes and histories side by side: memory, time, the size that fits, and outputs."""

import argparse
import math
import re
from pathlib import Path

from arenascope import InputError
from arenascope_app.analysis import lineup_text
from arenascope_app.analysis.comparison import FIGURES, Comparison, Difference, Figures, compare, letter
from arenascope_app.analysis.lineup import Lineup
from arenascope_app.analysis.sides import Limit
from arenascope_app.analysis.wording import TITLES, figure_text, match_title
from arenascope_app.cli import console, sides
from arenascope_app.cli import options as flags
from arenascope_app.cli.origin import origin_json
from arenascope_app.monitor.failures import Exit, FileError
from arenascope_app.monitor.spec import excerpt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help=sides.FILE_HELP)
    parser.add_argument("others", type=Path, nargs="*", metavar="B", help="others, each set against A")
    sides.add_arguments(parser)
    parser.add_argument(
        "--max-rise",
        type=_percent,
        metavar="PERCENT",
        help="exit with 1 if a side holds more than this above A's memory, such as 5 or 2.5%%",
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write every run of every side here")
    flags.add_top(parser, "runs")
    flags.add_json(parser)


def _percent(text: str) -> float:
    if not (match := re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*%?\s*", text)):
        raise argparse.ArgumentTypeError(f"{excerpt(text)} is not a percentage from 0 up, such as 5 or 2.5%")
    return float(match[1])


def execute(options: argparse.Namespace) -> Exit:
    paths = [options.a, *options.others]
    flags.protect_inputs([*paths, options.shapes, options.values], options.csv)
    if sides.count_sides(options, paths) < 2:
        raise InputError(
            "A comparison needs a second side. Name another file, or give a model "
            "--runtime arenascope --runtime onnxruntime."
        )
    lineup, status = sides.find_lineup(options, paths)
    for side in lineup.sides:
        if not len(side.history.rows("run")):
            raise FileError(f"{side.name} has no finished run to compare.")
    rises = [] if options.max_rise is None else lineup.rises(options.max_rise)
    if options.csv:
        lineup.write_csv(options.csv)
    if options.json:
        console.say_json({**_json(lineup), "max_rise_percent": options.max_rise, "rises": rises})
    else:
        _say(lineup, options.top)
        if options.max_rise is not None:
            within = (
                f"No side's largest {TITLES[lineup.memory].lower()} is over {options.max_rise:g}% above A's."
            )
            console.say("\n" + "\n".join(rises or [within]))
    return max(status, Exit.FINDING if rises else Exit.OK)


def _say(lineup: Lineup, top: int) -> None:
    comparison, indices = lineup.comparison, range(len(lineup.sides))
    letters = [letter(side) for side in indices]
    console.say("\n".join(lineup_text.answer(lineup)) + "\n")
    for name, side in zip(letters, lineup.sides, strict=True):
        console.say(f"{name}: {side.name}. {side.whose}")
    console.say_table(
        lineup_text.matching(lineup),
        ("", *letters, ""),
        [(measure.title, *measure.cells, measure.basis) for measure in lineup_text.measures(lineup)],
        "<" + ">" * len(letters) + "<",
    )
    figure = lineup.memory
    rows = [
        (
            *(figure_text(figure, value) for value in comparison.at(figure, match)),
            match_title(comparison, match),
        )
        for match in range(min(top, len(comparison)))
    ]
    title = f"{TITLES[figure]} by run ({len(rows)} of {len(comparison):,})"
    console.say_table(title, (*letters, "shapes"), rows, ">" * len(letters) + "<")
    if notes := [*lineup_text.caveats(lineup), *lineup_text.conditions(lineup)]:
        console.say("\n" + "\n".join(notes))


def _json(lineup: Lineup) -> dict[str, object]:
    a, b = lineup.sides[:2]
    return {
        "a": a.name,
        "b": b.name,
        **_pairs_json(compare(a.history, b.history)),
        "answer": lineup_text.answer(lineup),
        "notes": [*lineup_text.caveats(lineup), *lineup_text.conditions(lineup)],
        "memory_figure": lineup.memory,
        "sides_matched_by": lineup.comparison.matched_by,
        "sides": [_side_json(lineup, side) for side in range(len(lineup.sides))],
    }


def _side_json(lineup: Lineup, index: int) -> dict[str, object]:
    side, limit, outputs = lineup.sides[index], lineup.limits.get(index), lineup.outputs.get(index)
    return {
        "name": side.name,
        "runtime": side.last.runtime,
        "basis": "measured",
        "runtime_version": side.last.runtime_version or None,
        "provider": side.last.provider or None,
        "adapter": side.last.adapter or None,
        **{figure: lineup.summaries[figure][index] for figure in FIGURES},
        "verdict": side.verdict.verdict,
        "fit": _fit_json(limit) if isinstance(limit, Limit) else None,
        "output_difference": outputs if isinstance(outputs, float) and math.isfinite(outputs) else None,
    }


def _fit_json(limit: Limit) -> dict[str, object]:
    answer = limit.answer
    return {
        **origin_json(answer.origin),
        "budget_bytes": answer.budget.nbytes,
        "varied": answer.varied,
        "held": dict(answer.held),
        "largest": answer.value(answer.largest),
        "safe_up_to": answer.value(answer.safe),
        "limited_by": answer.limited_by,
    }


def _difference_json(figures: Figures) -> dict[str, float | None]:
    difference = Difference(*figures)
    return {"a": difference.a, "b": difference.b, "change": difference.change, "ratio": difference.ratio}


def _pairs_json(comparison: Comparison) -> dict[str, object]:
    """Of A and B alone, whatever other sides there are."""
    return {
        "matched_by": comparison.matched_by,
        "summary": {name: _difference_json(comparison.summary(name)) for name in FIGURES},
        "pairs": [
            {
                "run": dict(zip("ab", comparison.at("run", pair), strict=True)),
                "shapes": dict(zip("ab", comparison.shapes(pair), strict=True)),
                **{name: _difference_json(comparison.at(name, pair)) for name in FIGURES},
            }
            for pair in range(len(comparison))
        ],
    }
