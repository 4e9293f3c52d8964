"""How many bytes of weights ONNX Runtime keeps on the CPU provider, where its arena counts only some."""

import tempfile
from pathlib import Path
from threading import Event

from arenascope import CancelledError, Error
from arenascope_app.ort.client import OrtClient
from arenascope_app.ort.settings import CPU, Options

_LARGEST_WEIGHED = 1 << 30
_DATA = "weights.bin"
_TO_ONE_FILE = {
    "session.optimized_model_external_initializers_file_name": _DATA,
    "session.optimized_model_external_initializers_min_size_in_bytes": "0",
}

_known: dict[object, int] = {}


def weight_bytes(
    path: Path,
    stored_bytes: int,
    python: str | None,
    options: Options = (),
    *,
    optimize: bool = True,
    cancel: Event | None = None,
) -> int:
    """The weights of the optimized graph, in which folding may have made, widened or dropped some.

    A child of its own writes them out, since doing so leaves its traces in a process's resident memory.
    `stored_bytes`, those in the model's files, stand in for more than 1 GiB and for what cannot be written.
    """
    if stored_bytes > _LARGEST_WEIGHED or path.suffix.lower() == ".ort":
        return stored_bytes
    shaping = {key: value for key, value in dict(options).items() if "optimization" in key}
    status = path.stat()
    key = (path.resolve(), status.st_size, status.st_mtime_ns, python, optimize, *sorted(shaping.items()))
    if key not in _known:
        try:
            with (
                tempfile.TemporaryDirectory(prefix="arenascope-") as folder,
                OrtClient(python, cancel) as client,
            ):
                saved, data = Path(folder, "model.onnx"), Path(folder, _DATA)
                client.open(
                    path, CPU, shaping | _TO_ONE_FILE, optimize=optimize, save_optimized=saved, cancel=cancel
                )
                _known[key] = data.stat().st_size if data.exists() else 0
        except CancelledError:
            raise
        except (Error, OSError):
            return stored_bytes
    return _known[key]
