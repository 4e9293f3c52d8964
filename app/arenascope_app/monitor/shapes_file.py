"""A table of shapes, one run per row: columns named after dimensions or inputs, or one column of SPECs."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from pathlib import Path

import arenascope
from arenascope_app.monitor.cells import Numbers, is_blank, unguard
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.jobs import MAX_QUEUED_RUNS
from arenascope_app.monitor.requests import Replay
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.spec import Shapes, excerpt, parse_spec
from arenascope_app.monitor.table import Row, Table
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
        rows, without_shapes, notes = [], [], list[str]()
        for line, cells in table.rows if event is None else _runs_of(table, event, model, notes):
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
    unset = [name for name in dimensions if name not in rows[0] and name not in given]
    if unset and all(isinstance(size, int) for size in rows[0].values()):
        notes.append(f"{path.name} does not give {', '.join(unset)}: the default is used.")
    if without_shapes:
        more = f", like {len(without_shapes) - 1:,} more" if len(without_shapes) > 1 else ""
        notes.append(f"{path.name}, line {without_shapes[0]}: the row has no shapes and is left out{more}.")
    return Replay(tuple(rows), path.name, tuple(notes))


def _runs_of(table: Table, event: int, model: AnyModel, notes: list[str]) -> Iterator[Row]:
    """A history replays its runs. That of a watched program may hold several models, and bad requests."""
    process, name, spec = map(table.column, ("process", "model", _SPEC_COLUMN))
    watched: dict[str, list[Row]] = {}
    failed = 0
    for line, cells in table.rows:
        kind = cells[event].strip().lower()
        if kind in ("load", "trim", "sample", "decoding"):
            continue
        if process is None or name is None or spec is None or is_blank(cells[process]):
            yield line, cells
        elif kind == "run":
            kept = [cell if place == spec else "" for place, cell in enumerate(cells)]
            watched.setdefault(unguard(cells[name]), []).append((line, kept))
        else:
            failed += 1
    if failed:
        notes.append(f"{table.name}: {failed:,} runs that failed in the program are left out.")
    if watched and spec is not None:
        chosen = _watched_as(model, {name: rows[0][1][spec] for name, rows in watched.items()}, table.name)
        if len(watched) > 1:
            notes.append(f"{table.name} holds {len(watched)} models. The runs of {chosen} are used.")
        yield from watched[chosen]


def _watched_as(model: AnyModel, first_shapes: dict[str, str], file: str) -> str:
    """Which of a program's models this is: by its path, or else the only one whose shapes it takes."""
    path = f"/{model.path.absolute().as_posix() if model.path else model.name}"
    if named := [name for name in first_shapes if path.endswith(f"/{name}")]:
        return max(named, key=len)
    known = {each.name for each in model.dimensions} | {each.name for each in model.inputs}
    fitting = [name for name, spec in first_shapes.items() if parse_spec(unguard(spec)).keys() <= known]
    if len(candidates := fitting or list(first_shapes)) > 1:
        raise FileError(
            f"{file} holds the runs of {', '.join(candidates[:_MAX_LISTED_NAMES])}, and none is named "
            f"{model.name}. Keep the rows of one model, or give the model that name."
        )
    return candidates[0]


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
