"""Opening text in whichever encoding Windows or a spreadsheet saved it."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from arenascope_app.monitor.failures import FileError, os_reason

LEGACY_ENCODING = "cp1252"
_CHUNK_BYTES = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a ZIP archive. Save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
}


@contextmanager
def open_text(path: Path, *, if_empty: str = "") -> Iterator[TextIO]:
    """The file as text that can be read more than once, with its line ends as they are. Raises FileError."""
    try:
        with path.open("rb") as raw:
            source = raw if raw.seekable() else io.BytesIO(raw.read())
            encoding = _encoding(path, source, if_empty)
            with io.TextIOWrapper(source, encoding, errors="replace", newline="") as file:
                yield file
    except OSError as error:
        raise FileError(f"Cannot read {path}: {os_reason(error)}.") from error


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a byte-order mark shows, or the zero bytes of UTF-16 without one."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    for encoding, zeros, letters in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if start[zeros:8:2] == bytes(4) and 0 not in start[letters:8:2]:
            return encoding
    return None


def _encoding(path: Path, source: BinaryIO, if_empty: str) -> str:
    chunk = source.read(_CHUNK_BYTES)
    if not chunk.removeprefix(codecs.BOM_UTF8).strip():
        raise FileError(f"{path.name} is empty. {if_empty}".strip())
    for magic, what in _NOT_TEXT.items():
        if chunk.startswith(magic):
            raise FileError(f"{path.name} is {what}.")
    encoding = marked_encoding(chunk)
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while chunk and encoding is None:
            decoder.decode(chunk)  # never final: a file that was cut off may end inside a character
            chunk = source.read(_CHUNK_BYTES)
    except UnicodeDecodeError:
        encoding = LEGACY_ENCODING
    source.seek(0)
    return encoding or "utf-8"
