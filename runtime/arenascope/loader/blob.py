"""The bytes of a model or of its data file, read by position.

Files are opened for each read and never mapped: touching the map of a file that was cut short kills the
process, and on Windows an open file cannot be replaced.
"""

import io
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from arenascope.errors import ModelError


class Blob(ABC):
    """Bytes that can be opened any number of times, from any thread."""

    name: str

    @abstractmethod
    def open(self) -> AbstractContextManager[io.BufferedIOBase]:
        """A stream of the bytes. Raises `ModelError` if they are gone, or change while it is open."""

    @abstractmethod
    def size(self) -> int:
        """Raises `ModelError` as `open` does."""


class MemoryBlob(Blob):
    def __init__(self, data: bytes) -> None:
        self.name = "The model"
        self._data = data

    def open(self) -> io.BytesIO:
        return io.BytesIO(self._data)  # shares the bytes until something is written

    def size(self) -> int:
        return len(self._data)


class FileBlob(Blob):
    """A file as it was when this object was made."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        try:
            self._path = Path(os.path.realpath(path))
            status = self._path.stat()
        except FileNotFoundError:
            what = "is a link to a file that does not exist" if path.is_symlink() else "does not exist"
            raise ModelError(f"{path} {what}.") from None
        except (OSError, ValueError) as error:
            raise ModelError(f"{path} cannot be read: {_reason(error)}.") from None
        if stat.S_ISDIR(status.st_mode):
            raise ModelError(f"{path} is a folder. Choose the .onnx file inside it.")
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(f"{path} is not a regular file. Save the model to disk first.")
        self._version = _version(status)

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        self.size()
        try:
            with self._path.open("rb") as stream:
                self._require_unchanged(os.fstat(stream.fileno()))
                yield stream
                self._require_unchanged(os.fstat(stream.fileno()))
        except OSError as error:
            raise ModelError(f"{self.name} cannot be read: {_reason(error)}.") from None

    def size(self) -> int:
        try:
            status = self._path.stat()
        except OSError as error:
            raise ModelError(
                f"{self.name} can no longer be read: {_reason(error)}. Put it back, or load the model again."
            ) from None
        self._require_unchanged(status)
        return status.st_size

    def _require_unchanged(self, status: os.stat_result) -> None:
        if _version(status) != self._version:
            raise changed(self)


def changed(blob: Blob) -> ModelError:
    return ModelError(f"{blob.name} has changed since the model was loaded. Load the model again.")


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
