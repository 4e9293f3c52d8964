"""Finding the table in a CSV file as a spreadsheet saves it: any separator, titles above, gaps within."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import TextIO

from arenascope_app.monitor.failures import FileError

_SEPARATORS = ",;\t|"
_HEADER_LINES = 100
_HEADER_CHARACTERS = 1 << 17
_SAMPLE_ROWS = 1000

Row = tuple[int, list[str]]  # the line on which it starts, and its cells


def fold(name: str) -> str:
    """A name without what people vary: letter case, accents' form, spaces for underscores."""
    plain = unicodedata.normalize("NFKC", name).casefold().replace("\ufeff", "").replace("\u200b", "")
    return re.sub(r"[\s_-]+", "_", plain.strip().lstrip("#").strip())


def find_header(text: str, names: Collection[str]) -> tuple[int, str, list[str]] | None:
    """The index, separator and cells of the first line that has the most of `names`."""
    wanted = {fold(name) for name in names}
    best, best_score = None, (0, 0, 0)
    for index, line in enumerate(re.split(r"\r\n|\r|\n", text, maxsplit=_HEADER_LINES)[:_HEADER_LINES]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            score = (len(wanted.intersection(map(fold, cells))), -index, len(cells))
            if score[0] and score > best_score:
                best, best_score = (index, separator, cells), score
    return best


class Table:
    """The rows below the header, each with as many cells as it has. Empty rows are left out."""

    def __init__(self, file: TextIO, name: str, names: Collection[str], expected: str) -> None:
        start = file.read(_HEADER_CHARACTERS - 1)
        found = find_header(start, names)
        if found is None:
            first = next((line.strip() for line in start.splitlines() if line.strip()), "")
            raise FileError(f"{name} has no header row with {expected}. It starts with {first[:60]!r}.")
        index, self._separator, self.header = found
        self.name = name
        self.cut_off_line: int | None = None  # where a last row that is incomplete begins
        self.has_open_quote = False
        file.seek(0)
        rows = self._read(islice(file, index + 1, None), index + 1)
        self.sample = list(islice(rows, _SAMPLE_ROWS))
        self.rows: Iterator[Row] = chain(self.sample, rows)

    def column(self, name: str, others: Collection[str] = ()) -> int | None:
        """Where the column is. A header that spells one of `others` exactly is not taken for this one."""
        places = [i for i, cell in enumerate(self.header) if cell.strip() == name] or [
            i for i, cell in enumerate(self.header) if fold(cell) == fold(name) and cell.strip() not in others
        ]
        if len(places) > 1:
            raise FileError(f"{self.name} has {len(places)} columns named {name}. Keep one of them.")
        return places[0] if places else None

    def error(self, line: int, problem: str) -> FileError:
        return FileError(f"{self.name}, line {line}: {problem}")

    def _read(self, lines: Iterator[str], skipped: int) -> Iterator[Row]:
        last_line = ""

        def remembered() -> Iterator[str]:
            nonlocal last_line
            for last_line in lines:  # noqa: UP028
                yield last_line

        reader = csv.reader(remembered(), delimiter=self._separator, skipinitialspace=True, strict=True)
        width = shortest = len(self.header)
        line = skipped + 1
        try:
            for cells in reader:
                start, line = line, skipped + reader.line_num + 1
                if not "".join(cells).strip(" \t\xa0\x00\x1a`") or cells == self.header:
                    continue
                if cells[0].startswith("# ") and not any(cells[1:]):
                    continue
                cells = self._regrouped(cells)
                if len(cells) < shortest and not last_line.endswith(("\n", "\r")):
                    self.cut_off_line = start
                shortest = min(shortest, len(cells))
                if "".join(cells[width:]).strip():
                    raise self.error(
                        start,
                        f"the row has {len(cells)} cells and the header has {width}. "
                        f"Put quotes around a cell that contains {self._separator!r}.",
                    )
                yield start, cells[:width] + [""] * (width - len(cells))
        except csv.Error as error:
            if "end of data" not in str(error):
                raise self.error(line, f"the quotes do not pair up, or this is not CSV ({error}).") from None
            self.cut_off_line, self.has_open_quote = line, True

    def _regrouped(self, cells: list[str]) -> list[str]:
        if len(self.header) == 1:  # such a file has no separator, so a comma is part of the cell
            return [",".join(cells).rstrip(_SEPARATORS)]
        if len(cells) == 1 and self._separator in cells[0] and not {"\r", "\n"} & set(cells[0]):
            # A spreadsheet that expects another separator takes a line for one cell, and saves it in quotes.
            return next(csv.reader(cells, delimiter=self._separator))
        return cells
