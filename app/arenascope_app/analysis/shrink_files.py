"""The files that a shrinking tries, in a folder of its own, and the one that it hands over."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import arenascope
from arenascope import InputError, Model, OutOfMemoryError, Rewrite, format_bytes
from arenascope_app.monitor.atomic import atomic_write
from arenascope_app.monitor.process_memory import free_host_bytes
from arenascope_app.ort.client import OrtClient

LAST_TOKEN = "last-token"
_WORTH_CONVERTING = 0.95
_COPIES_IN_A_CONVERSION = 5
_LARGE_BYTES = 1 << 30  # a converter gets a data file from here on, as it may add to the weights first


class NotApplicableError(InputError):
    """The model has nothing that a remedy changes."""


class Workshop:
    """Its files go when it does."""

    def __init__(self, python: str | None, cancel: Event) -> None:
        self._folder = TemporaryDirectory(prefix="arenascope-", ignore_cleanup_errors=True)
        self._python, self._cancel, self._numbers = python, cancel, count()

    def saved(self, rewrite: Rewrite) -> Model:
        path = self._new_path()
        rewrite.save(path, cancel=self._cancel)
        return arenascope.load(path, cancel=self._cancel)

    def changed(self, model: Model, rewrite: Rewrite, remedy: str) -> Model:
        """By a remedy that changes the outputs. `rewrite` is the model's, as it is."""
        if remedy == LAST_TOKEN:
            if (rewrite := rewrite.last_token(cancel=self._cancel)).changes:
                return self.saved(rewrite)
        else:
            converted = self._converted(rewrite, remedy)
            if _weight_bytes(converted) < _weight_bytes(model) * _WORTH_CONVERTING:
                return converted
            self.discard(converted)
        raise NotApplicableError(f"The remedy {remedy} finds nothing to change in this model. Leave it out.")

    def _converted(self, rewrite: Rewrite, kind: str) -> Model:
        source, target = self._new_path(), self._new_path()
        try:
            stored = sum(file.stat().st_size for file in rewrite.save(source, cancel=self._cancel))
            if (needed := stored * _COPIES_IN_A_CONVERSION) > free_host_bytes():
                message = (
                    f"Converting it takes about {format_bytes(needed)}, more than this computer has free."
                )
                raise OutOfMemoryError(message, shortage="host")
            with OrtClient(self._python, self._cancel) as client:
                client.convert(kind, source, target, is_large=stored > _LARGE_BYTES, cancel=self._cancel)
        finally:
            shutil.rmtree(source.parent, ignore_errors=True)
        return arenascope.load(target, cancel=self._cancel)

    def discard(self, model: Model) -> None:
        if model.path is not None and model.path.is_relative_to(self._folder.name):
            shutil.rmtree(model.path.parent, ignore_errors=True)

    def _new_path(self) -> Path:
        (folder := Path(self._folder.name, str(next(self._numbers)))).mkdir()
        return folder / "model.onnx"


def _weight_bytes(model: Model) -> int:
    return sum(weight.nbytes for weight in model.weights(optimize=False))


def refuse_sources(path: Path, sources: Iterable[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path} is a file of the model itself, which is never replaced. Write to another.")


def hand_over(
    rewrite: Rewrite, path: Path, sources: Iterable[Path], cancel: Event | None = None
) -> list[Path]:
    """Nothing at `path` changes before all is written. `sources` are the original's files."""
    with TemporaryDirectory(prefix="arenascope-") as folder, ExitStack() as stack:
        drafts = rewrite.save(Path(folder, path.name), cancel=cancel)
        targets = [path.with_name(draft.name) for draft in drafts]
        for target in targets:
            refuse_sources(target, sources)
        for draft, target in zip(drafts, targets, strict=True):  # they take their places in reverse
            with draft.open("rb") as stream:
                shutil.copyfileobj(stream, stack.enter_context(atomic_write(target)))
    return targets
