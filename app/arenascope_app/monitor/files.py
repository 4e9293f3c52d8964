"""Telling apart the files that a user may drop, and opening those that hold a history."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.gpu_log import is_gpu_log, read_gpu_log
from arenascope_app.monitor.history_file import HistoryFile, NodeUse
from arenascope_app.monitor.ort_profile import read_profile
from arenascope_app.monitor.snapshot_csv import REQUIRED_COLUMNS, read_csv
from arenascope_app.monitor.table import find_header, fold
from arenascope_app.monitor.text_files import as_text
from arenascope_app.monitor.values import NUMPY_MAGIC, holds_values

__all__ = ["FileKind", "HistoryFile", "NodeUse", "open_history", "sniff"]

FileKind = Literal["model", "history", "profile", "shapes", "values"]

_SNIFFED_BYTES = 1 << 14
_JSON = re.compile(r'\s*(?:\[\s*[{\]]|\{\s*")')
_BY_SUFFIX: dict[str, FileKind] = {
    ".json": "profile",
    **dict.fromkeys((".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"), "shapes"),
}


def _start_of(path: Path) -> tuple[bytes, str]:
    start = b""
    try:
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_SNIFFED_BYTES)
    except OSError:
        pass
    return start, as_text(start).read()


def _has_snapshots(text: str) -> bool:
    header = find_header(text, REQUIRED_COLUMNS)
    return header is not None and set(REQUIRED_COLUMNS) <= set(map(fold, header[2]))


def sniff(path: Path) -> FileKind:
    """What the file seems to be, by content first. Never raises: the reader of that kind explains a fault."""
    start, text = _start_of(path)
    if start.startswith(NUMPY_MAGIC):
        return "values"
    if _JSON.match(text) and (path.suffix.lower() != ".onnx" or '"ph"' in text):
        return "profile"
    if _has_snapshots(text) or is_gpu_log(text):
        return "history"
    if holds_values(path):
        return "values"
    return _BY_SUFFIX.get(path.suffix.lower(), "model")


def open_history(path: Path, on_row: Callable[[], object] = lambda: None) -> HistoryFile:
    """Read a snapshot CSV, an ONNX Runtime profile or a log of nvidia-smi. Raises FileError.

    `on_row` is called for each row of a CSV: it can show progress, or raise to cancel.
    """
    kind = sniff(path)
    if kind == "model" and path.suffix.lower() == ".onnx":
        raise FileError(
            f"{path.name} is a model, not a history. "
            f"Record one with: arenascope run {path.name} --soak --csv FILE"
        )
    if kind == "profile":
        return read_profile(path)
    text = _start_of(path)[1]
    return (read_gpu_log if is_gpu_log(text) and not _has_snapshots(text) else read_csv)(path, on_row)
