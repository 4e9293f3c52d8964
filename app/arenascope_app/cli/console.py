"""Answers go to stdout as text or JSON. Messages and progress go to stderr."""

import json
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from tabulate import tabulate
from tqdm import tqdm

from arenascope import format_bytes
from arenascope_app.monitor.failures import Failure

Result = TypeVar("Result")

# A name in a model file must not be able to move the cursor or recolour the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MAX_CELL_WIDTH = 80
_ALIGNMENTS = {"<": "left", ">": "right"}


def _plain(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    tqdm.write(_plain(text), file=sys.stdout)


def tell(text: str) -> None:
    tqdm.write(_plain(text), file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"Warning: {warning}")


def report(failure: Failure) -> None:
    tell(f"{failure.text} {failure.advice}".strip() if failure.kind != "cancelled" else failure.message)
    if failure.details:
        asked = os.environ.get("ARENASCOPE_TRACEBACK") == "1"
        tell(failure.details if asked else "Set ARENASCOPE_TRACEBACK=1 for the details.")


def say_json(answer: object) -> None:
    sys.stdout.write(json.dumps(answer, indent=2, allow_nan=False) + "\n")


def say_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], align: str) -> None:
    """`align` has a `<` or a `>` for each column. A table without rows is left out."""
    if cells := [[_cell(value) for value in row] for row in rows]:
        table = tabulate(
            [[_cell(name) for name in header], *cells],  # as a row, since a header would get padding
            tablefmt="plain",
            colalign=[_ALIGNMENTS[side] for side in align],
            disable_numparse=True,
            preserve_whitespace=True,
        )
        say(f"\n{title}" if title else "")
        say(textwrap.indent(table, "  "))


def _cell(value: object) -> str:
    text = "-" if value is None else _plain(str(value)).replace("\n", " ")
    return text if len(text) <= _MAX_CELL_WIDTH else "..." + text[3 - _MAX_CELL_WIDTH :]


def size(count: float | None) -> str:
    return "-" if count is None else format_bytes(count)


def progress_bar(description: str, total: int | None = None, **style: Any) -> "tqdm[NoReturn]":
    """Shown only on a terminal, and only once the work has proved long."""
    return tqdm(desc=description, total=total, file=sys.stderr, disable=None, leave=False, delay=0.5, **style)


def advance(bar: "tqdm[NoReturn]", done: int, total: int) -> None:
    bar.total = total
    bar.update(done - bar.n)


@contextmanager
def stages(description: str) -> Iterator[Callable[[str, int, int], None]]:
    """One bar for work that says what it is doing, and its runs: done, and in all."""
    with progress_bar(description, unit="run") as bar:

        def progress(doing: str, done: int, total: int) -> None:
            bar.set_description_str(doing, refresh=False)
            advance(bar, done, total)

        yield progress


def last_of(results: Iterator[Result], description: str, count: int, unit: str) -> Result:
    """The whole of an answer that comes in stages."""
    with progress_bar(description, count, unit=unit) as bar:
        for last in results:  # noqa: B007
            bar.update()
    return last
