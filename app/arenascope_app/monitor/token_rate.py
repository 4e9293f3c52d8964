"""Times a generation as its tokens come."""

import time
from collections.abc import Callable
from typing import Any

_REPORT_SECONDS = 0.25


class TokenRate:
    """`report` gets the cells of a row after the first token, and then a few times a second."""

    def __init__(self, new: int, report: Callable[[dict[str, Any]], None]) -> None:
        self._new, self._report = new, report
        self._started = self._first = self._latest = self._reported = time.perf_counter()
        self._columns = self._batch = 0

    def note(self, column: Any) -> None:
        self._latest, self._batch = time.perf_counter(), len(column)
        self._columns += 1
        if self._columns == 1:
            self._first = self._latest
        is_due = self._columns == 1 or self._latest - self._reported >= _REPORT_SECONDS
        if is_due and self._columns < self._new:
            self._reported = self._latest
            self._report(self.cells)

    @property
    def cells(self) -> dict[str, Any]:
        """The rate is that of decoding, in all conversations together."""
        seconds = self._latest - self._first
        return {
            "tokens": self._columns,
            "first_token_ms": (self._first - self._started) * 1000,
            "tokens_per_second": self._batch * (self._columns - 1) / seconds if seconds else None,
        }
