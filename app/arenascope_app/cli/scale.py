"""Show planned memory against one dimension or two, and how the large tensors grow. Needs no device."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from math import prod
from typing import Any, TypeVar

from arenascope import InputError, format_bytes
from arenascope_app.analysis import scaling
from arenascope_app.analysis.laws import Growth, growth_laws
from arenascope_app.analysis.space import ShapeSpace, Steps
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.spec import format_spec, parse_sweep

Result = TypeVar("Result")

_DEFAULT_HIGH = 1024
_DEFAULT_COUNT = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "the other dimensions")
    parser.add_argument(
        "--vary",
        type=flags.typed(lambda text: parse_sweep(text) if "=" in text else (text, ())),
        action="append",
        required=True,
        metavar="DIM[=RANGE]",
        help="a dimension, as in length or length=32..512+32; give two for a grid",
    )
    flags.add_budget(parser, "mark the shapes that need more")
    flags.add_top(parser, "growth laws")
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    if len(options.vary) > 2:
        raise InputError(f"scale varies one dimension or two, not {len(options.vary)}.")
    model = flags.load_model(options)
    space = ShapeSpace(
        model, flags.joined_shapes(options), flags.target_of(options), flags.values_of(options, model)
    )
    axes = [_axis(space, dimension, sizes) for dimension, sizes in options.vary]
    changes: tuple[scaling.Change, ...] = ()
    if len(axes) == 1:
        curve = _last(scaling.curve(space, axes[0]), len(axes[0].values) + 1)
        points, changes = list(curve.points), curve.changes
    else:
        grid = _last(scaling.grid(space, axes[1], axes[0]), len(axes[0].values) * len(axes[1].values))
        points = [point for point in grid.cells.values() if point]
    if not points:
        space.plan({axis.dimension: axis.values[0] for axis in axes})  # raises, and says why
    laws = growth_laws(space, count=options.top)
    notes = [axis.limit for axis in axes if axis.limit]
    if refused := prod(len(axis.values) for axis in axes) - len(points):
        notes.append(f"The model does not take {refused} of these shapes.")
    if any(point.partial for point in points):
        notes.append("Plans marked + are partial: later sizes depend on the data, so a run may need more.")

    if options.json:
        console.say_json(
            {"model": model.name, **_json(points, changes, laws, options.budget), "notes": notes}
        )
        return Exit.OK
    fixed = {name: size for name, size in space.base.items() if all(name != axis.dimension for axis in axes)}
    console.say(f"{model.name}: weights and arena{f' at {format_spec(fixed)}' if fixed else ''}")
    if len(axes) == 1:
        _say_curve(axes[0].dimension, points, changes, options.budget)
    else:
        _say_grid(grid, options.budget)
    if options.budget is not None:
        notes.append(f"* is over the budget of {format_bytes(options.budget)}.")
    for note in notes:
        console.say(note)
    console.say_table(
        f"Growth of the largest tensors at {format_spec(space.base)}",
        ("size", "alike", "tensor", "law", "where"),
        [(format_bytes(g.tensor.nbytes), g.count, g.tensor.name, g.text(), g.condition) for g in laws],
        ">><<<",
    )
    return Exit.OK


def _axis(space: ShapeSpace, dimension: str, sizes: tuple[int, ...]) -> scaling.Axis:
    steps = space.steps(dimension)
    if sizes:
        return scaling.Axis(dimension, tuple(sorted(set(sizes))), steps or Steps(sizes[0], 1), "")
    high = max(_DEFAULT_HIGH, 4 * space.base[dimension])
    return scaling.axis(space, dimension, high, count=_DEFAULT_COUNT, doubling=True)


def _last(results: Iterator[Result], count: int) -> Result:
    with console.progress_bar("Planning", count, unit="shape") as bar:
        last = next(results)
        for last in results:  # noqa: B007
            bar.update()
    return last


def _total(point: scaling.Point | None, budget: int | None) -> str:
    if point is None:
        return "- "
    is_over = budget is not None and point.total_bytes > budget
    return format_bytes(point.total_bytes) + ("+" * point.partial + "*" * is_over or " ")


def _say_curve(
    dimension: str, points: list[scaling.Point], changes: tuple[scaling.Change, ...], budget: int | None
) -> None:
    rows = [
        (
            point.dimensions[dimension],
            _total(point, budget),
            format_bytes(point.required_bytes),
            point.responsible and point.responsible.name,
        )
        for point in points
    ]
    console.say_table("", (dimension, "total ", "required", "largest tensor at the peak"), rows, ">>><")
    for change in changes:
        console.say(f"From {dimension}={change.value} on, {change.after.name} replaces {change.before.name}.")


def _say_grid(grid: scaling.Grid, budget: int | None) -> None:
    columns = grid.columns.values
    rows = [
        (row, *(_total(grid.cells[column, row], budget) for column in columns)) for row in grid.rows.values
    ]
    header = (f"{grid.rows.dimension} \\ {grid.columns.dimension}", *(f"{column} " for column in columns))
    console.say_table("", header, rows, ">" * len(header))


def _json(
    points: list[scaling.Point],
    changes: tuple[scaling.Change, ...],
    laws: tuple[Growth, ...],
    budget: int | None,
) -> dict[str, Any]:
    return {
        "budget_bytes": budget,
        "points": [
            {
                "dimensions": dict(point.dimensions),
                "constant_bytes": point.constant_bytes,
                "required_bytes": point.required_bytes,
                "total_bytes": point.total_bytes,
                "partial": point.partial,
                "responsible": point.responsible and point.responsible.name,
            }
            for point in points
        ],
        "changes": [{"value": c.value, "before": c.before.name, "after": c.after.name} for c in changes],
        "laws": [
            {
                "tensor": asdict(growth.tensor),
                "law": None if growth.law is None else growth.text(),
                "condition": growth.condition,
                "count": growth.count,
                "checks": growth.checks,
            }
            for growth in laws
        ],
    }
