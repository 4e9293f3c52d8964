"""Opening text in whichever encoding Windows or a spreadsheet saved it."""

import io
from pathlib import Path
from typing import TextIO

import chardet

from arenascope_app.monitor.failures import FileError, os_reason

LEGACY_ENCODING = "cp1252"
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", LEGACY_ENCODING)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a ZIP archive. Save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
}
_START_CHARACTERS = 1 << 20


def as_text(data: bytes) -> TextIO:
    """With its line ends as they are."""
    written = data.rstrip(b"\0")  # a power cut leaves zeros where the last rows would be
    found = chardet.detect(written, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, compat_names=False)
    encoding = found["encoding"] or "utf-8"  # it names none for text with many control characters
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace", newline="")


def open_text(path: Path, *, if_empty: str = "") -> TextIO:
    """The file as text that can be read more than once. Raises FileError."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {path}: {os_reason(error)}.") from error
    for magic, what in _NOT_TEXT.items():
        if data.startswith(magic):
            raise FileError(f"{path.name} is {what}.")
    file = as_text(data)
    if not file.read(_START_CHARACTERS).strip():
        raise FileError(f"{path.name} is empty. {if_empty}".strip())
    file.seek(0)
    return file
