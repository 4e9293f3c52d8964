"""A table of shapes, one run per row: columns named after dimensions or inputs, or one column of SPECs."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from pathlib import Path

import arenascope
from arenascope_app.monitor.cells import Numbers, is_blank, unguard
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.jobs import MAX_QUEUED_RUNS
from arenascope_app.monitor.requests import Replay
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.spec import Shapes, excerpt, parse_spec
from arenascope_app.monitor.table import Table
from arenascope_app.monitor.text_files import open_text

_SPEC_COLUMN = "shapes"
_MAX_LISTED_NAMES = 8
_TOTAL = re.compile(r"\s*(?:(?:grand |sub)?totals?|sum|summe|gesamt|average|mean|合计|合計):?\s*", re.I)


def read_shapes(path: Path, model: AnyModel, given: Collection[str] = ()) -> Replay:
    """The runs that the file lists. Raises FileError, naming the line of anything doubtful.

    The caller has sizes of its own for the dimensions in `given`.
    """
    dimensions = [dimension.name for dimension in model.dimensions]
    inputs = [tensor.name for tensor in model.inputs if tensor.name not in dimensions]
    listed = ", ".join(dimensions[:_MAX_LISTED_NAMES]) or "it has no free ones"
    with open_text(path) as file:
        expected = f"a column named after a dimension of {model.name} ({listed})"
        table = Table(file, path.name, [*dimensions, *inputs, _SPEC_COLUMN], expected)
        read_row = _row_reader(table, dimensions, inputs)
        event = table.column("event") if table.column(_SPEC_COLUMN) is not None else None
        rows, without_shapes = [], []
        for line, cells in table.rows:
            if event is not None and cells[event].strip().lower() in ("load", "trim"):
                continue  # an exported history replays its runs
            if _TOTAL.fullmatch(next(filter(str.strip, cells), "")):
                raise table.error(line, "this is a row of totals, not a run. Remove it.")
            try:
                shapes = read_row(cells)
            except (ValueError, arenascope.InputError) as error:
                raise table.error(line, str(error)) from None
            if shapes is None:
                without_shapes.append(line)
            else:
                rows.append(shapes)
            if len(rows) > MAX_QUEUED_RUNS:
                raise table.error(line, f"a file can list at most {MAX_QUEUED_RUNS:,} runs.")
        if table.cut_off_line is not None and table.has_open_quote:
            raise table.error(table.cut_off_line, "a quote is opened and never closed.")
    if not rows:
        raise FileError(f"{path.name} has a header but no rows of shapes.")
    notes = []
    unset = [name for name in dimensions if name not in rows[0] and name not in given]
    if unset and all(isinstance(size, int) for size in rows[0].values()):
        notes.append(f"{path.name} does not give {', '.join(unset)}: the default is used.")
    if without_shapes:
        more = f", like {len(without_shapes) - 1:,} more" if len(without_shapes) > 1 else ""
        notes.append(f"{path.name}, line {without_shapes[0]}: the row has no shapes and is left out{more}.")
    return Replay(tuple(rows), path.name, tuple(notes))


def _row_reader(
    table: Table, dimensions: list[str], inputs: list[str]
) -> Callable[[list[str]], Shapes | None]:
    def places(names: list[str]) -> dict[str, int]:
        return {name: place for name in names if (place := table.column(name, names)) is not None}

    # A log of requests may well have a column for an input's contents beside those for its dimensions.
    columns = places(dimensions) or places([_SPEC_COLUMN]) or places(inputs)
    numbers = Numbers(cells[place] for _, cells in table.sample for place in columns.values())

    def read_cell(name: str, cell: str) -> Shapes:
        if name == _SPEC_COLUMN and name not in dimensions:
            return parse_spec(unguard(cell))
        if is_blank(cell):
            raise ValueError(f"there is no value for {name}. Fill it in or remove the row.")
        if name not in dimensions:
            sizes = parse_spec(f"shape:{cell.replace('(', '[').replace(')', ']').replace(' x ', 'x')}")
            return {name: sizes["shape"]}
        try:
            return {name: numbers.whole(cell)}
        except ValueError as error:
            raise ValueError(f"{name} {excerpt(cell)} {error}.") from None

    @lru_cache(maxsize=4096)  # traffic repeats itself, and equal rows then share one mapping
    def read_cells(*cells: str) -> Shapes | None:
        if dimensions and not "".join(cells).strip():
            return None
        parts = (read_cell(name, cell) for name, cell in zip(columns, cells, strict=True))
        return {name: size for part in parts for name, size in part.items()}

    return lambda cells: read_cells(*(cells[place] for place in columns.values()))
