"""Show planned memory against one dimension or two, and how the large tensors grow. Needs no device."""

import argparse
from dataclasses import asdict, replace
from math import prod
from typing import Any

from arenascope import InputError, format_bytes
from arenascope_app.analysis import scaling
from arenascope_app.analysis.laws import Growth, growth_laws
from arenascope_app.analysis.needs import UPPER_BOUND
from arenascope_app.analysis.space import ShapeSpace, Steps
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.cli.origin import origin_json
from arenascope_app.cli.trade_off import say_trade_off
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.spec import format_spec, parse_sweep

_DEFAULT_HIGH = 1024
_DEFAULT_COUNT = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, "the other dimensions")
    flags.add_conversation(parser)
    parser.add_argument(
        "--vary",
        type=flags.typed(lambda text: parse_sweep(text) if "=" in text else (text, ())),
        action="append",
        default=[],
        metavar="DIM[=RANGE]",
        help="a dimension, as in length or length=32..512+32; give two for a grid",
    )
    flags.add_budget(parser, "mark the shapes that need more")
    flags.add_adapter(parser, "split the arena into blocks as this device would")
    flags.add_runtime(parser)
    flags.add_make_fit(parser, "--budget; without --vary, show memory against time")
    parser.add_argument("--measure", action="store_true", help="time that curve on the device")
    flags.add_top(parser, "growth laws")
    flags.add_json(parser)


@flags.or_else(flags.RUN_IT)
def execute(options: argparse.Namespace) -> Exit:
    if len(options.vary) > 2:
        raise InputError(f"scale varies one dimension or two, not {len(options.vary)}.")
    if not (options.vary or options.make_fit):
        raise InputError("Say what to scale: --vary DIM, or --make-fit alone for memory against time.")
    if options.vary and options.measure:
        raise InputError(
            "--measure times --make-fit without --vary. To run sizes, use arenascope run --sweep."
        )
    flags.settle_folder(options)
    model = flags.load_model(options)
    target = flags.found_target(options, needs_device=options.measure)
    space = ShapeSpace(model, flags.joined_shapes(options), target, flags.values_of(options, model))
    if not options.vary:
        say_trade_off(space, options)
        return Exit.OK
    space = replace(space, room=flags.room_of(options)).linking([dimension for dimension, _ in options.vary])
    axes = [_axis(space, dimension, sizes) for dimension, sizes in options.vary]
    count = prod(len(axis.values) for axis in axes)
    changes: tuple[scaling.Change, ...] = ()
    if len(axes) == 1:
        curve = console.last_of(scaling.curve(space, axes[0]), "Planning", count + 1, "shape")
        points, changes = list(curve.points), curve.changes
    else:
        grid = console.last_of(scaling.grid(space, axes[1], axes[0]), "Planning", count, "shape")
        points = list(grid.points)
    if not points:
        space.plan({axis.dimension: axis.values[0] for axis in axes})  # raises, and says why
    laws = growth_laws(space, count=options.top)
    notes = [note for note in (space.links_text, *(axis.limit for axis in axes)) if note]
    if refused := count - len(points):
        notes.append(f"The model does not take {refused} of these shapes.")
    if any(point.partial for point in points):
        notes.append("Plans marked + are partial: later sizes depend on the data, so a run may need more.")
    if any(point.upper_bound for point in points):
        notes.append(UPPER_BOUND)
    if scope := space.origin.scope:
        notes.append(f"Each is a fresh session after three runs. It holds for {scope.conditions}.")

    if options.json:
        figures = _json(points, changes, laws, options.budget)
        console.say_json({"model": model.name, **origin_json(space.origin), **figures, "notes": notes})
        return Exit.OK
    fixed = format_spec(space.held([axis.dimension for axis in axes]))
    console.say(f"{model.name} ({space.origin.text}): the total{fixed and f' at {fixed}'}")
    if len(axes) == 1:
        _say_curve(axes[0].dimension, points, changes, options.budget)
    else:
        _say_grid(grid, options.budget)
    if options.budget is not None:
        notes.append(f"* is over the budget of {format_bytes(options.budget)}.")
    for note in notes:
        console.say(note)
    console.say_table(
        f"Growth of the largest tensors{space.tensors_text} at {format_spec(space.base)}",
        ("size", "alike", "tensor", "law", "where"),
        [(format_bytes(g.tensor.nbytes), g.count, g.tensor.name, g.text(), g.condition) for g in laws],
        ">><<<",
    )
    return Exit.OK


def _axis(space: ShapeSpace, dimension: str, sizes: tuple[int, ...]) -> scaling.Axis:
    steps = space.steps(dimension)
    if sizes:
        return scaling.Axis(dimension, tuple(sorted(set(sizes))), steps or Steps(sizes[0], 1), "")
    high = max(_DEFAULT_HIGH, 4 * space.size(dimension))
    return scaling.axis(space, dimension, high, count=_DEFAULT_COUNT, doubling=True)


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
    header = (dimension, "total ", "in use", "largest tensor at the peak")
    shown = 4 if any(point.responsible for point in points) else 3
    console.say_table("", header[:shown], [row[:shown] for row in rows], ">>><"[:shown])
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
                "arena_bytes": point.arena_bytes,
                "fixed_bytes": point.fixed_bytes,
                "streamed_bytes": point.streamed_bytes,
                "total_bytes": point.total_bytes,
                "partial": point.partial,
                "upper_bound": point.upper_bound,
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
