"""The file that ONNX Runtime opens for a model."""

import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakKeyDictionary

from arenascope import InputError, Model, load

_copies: WeakKeyDictionary[Model, TemporaryDirectory[str]] = WeakKeyDictionary()
_others: WeakKeyDictionary[Model, dict[Path | None, Model]] = WeakKeyDictionary()
_writing = threading.Lock()


def files_of(model: Model) -> list[Model]:
    """A model for each file that it runs, in their order. A generation may have an encoder's too."""
    if model not in _others:
        paths = dict.fromkeys(stage.path for stage in model.stages if stage.path != model.path)
        _others[model] = {path: load(path) for path in paths if path}
    found = [_others[model].get(stage.path, model.base) for stage in model.stages]
    return list(dict.fromkeys(found)) or [model.base]


def file_of(model: Model) -> Path:
    """Its own, or where its batch was freed a temporary copy that lasts as long as the model."""
    if model.path is None:
        raise InputError("ONNX Runtime needs the model as a file.")
    if model.batch is None or model.fixed_batch is None:
        return model.path
    with _writing:
        if model not in _copies:
            folder = TemporaryDirectory(prefix="arenascope-", ignore_cleanup_errors=True)
            Path(folder.name, model.path.name).write_bytes(model.to_bytes())
            _copies[model] = folder
        return Path(_copies[model].name, model.path.name)
