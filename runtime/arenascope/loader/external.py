"""Finds the data files of a model, and keeps them inside its folder."""

import io
import os
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath, PureWindowsPath

from arenascope.errors import ModelError
from arenascope.loader.blob import Blob, FileBlob

_MAX_LINKS = 16


class DataFiles:
    """The data files of the model at `path`, which is None for one that was loaded from bytes."""

    def __init__(self, path: Path | None) -> None:
        # A model reached through links has a folder at each hop. In a Hugging Face cache the data is named
        # in `snapshots/` and lies, like the model itself, in `blobs/`.
        self._folders = [hop.parent for hop in _hops(path)] if path else []
        self._blobs: dict[PurePosixPath, Blob] = {}

    def blob(self, location: str) -> Blob:
        """The file that a tensor names. It need not exist yet, but must not lie outside the folder."""
        relative = PurePosixPath(os.path.normpath(location.replace("\\", "/")).replace("\\", "/"))
        if "\0" in location or not relative.parts:
            raise ModelError(f"A weight names {location!r} as its data file, which is no file name.")
        if relative.is_absolute() or PureWindowsPath(location).drive or ".." in relative.parts:
            raise _outside(location)
        if relative not in self._blobs:
            self._blobs[relative] = _DataFile(relative, self._folders)
        return self._blobs[relative]

    def paths(self) -> list[Path]:
        """Wherever a file that was asked for may lie."""
        return [folder / relative for relative in self._blobs for folder in self._folders]


class _DataFile(Blob):
    """Looked for again until it is found, so that fetching a missing file needs no new load."""

    def __init__(self, relative: PurePosixPath, folders: list[Path]) -> None:
        self.name = f"The data file {relative}"
        self._relative = relative
        self._folders = folders
        self._found = self._find()

    def open(self) -> AbstractContextManager[io.BufferedIOBase]:
        return self._require().open()

    def size(self) -> int:
        return self._require().size()

    def _require(self) -> FileBlob:
        self._found = self._found or self._find()
        if self._found:
            return self._found
        if not self._folders:
            raise ModelError(
                f"The weights are in the data file {self._relative}, which a model loaded from bytes "
                "cannot reach. Load it by its path."
            )
        raise ModelError(
            f"{self.name}, which holds the weights, is missing. Put it in {self._folders[0]}, "
            "beside the model. Planning works without it."
        )

    def _find(self) -> FileBlob | None:
        for folder in self._folders:
            candidate = folder / self._relative
            if not os.path.isfile(candidate):  # noqa: PTH113 - unlike Path.is_file it never raises
                continue
            hops = _hops(candidate)
            if not any(hops[-1].is_relative_to(allowed) for allowed in self._folders):
                raise _outside(f"{self._relative} (a link to {hops[-1]})")
            return FileBlob(hops[-1], self.name)
        return None


def _hops(path: Path) -> list[Path]:
    """`path` and each file that it links to in turn, with the links among their folders resolved."""
    hops: list[Path] = []
    for _ in range(_MAX_LINKS):
        hops.append(Path(os.path.realpath(path.absolute().parent)) / path.name)
        if not hops[-1].is_symlink():
            return hops
        path = hops[-1].parent / hops[-1].readlink()
    return [*hops, Path(os.path.realpath(path))]


def _outside(location: str) -> ModelError:
    return ModelError(
        f"The model's data file {location} lies outside the model's folder, so it is not read. "
        "Save the model again with its data beside it."
    )
