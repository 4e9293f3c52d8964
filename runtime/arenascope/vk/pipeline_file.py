"""The driver's compiled pipelines, kept on disk between launches. Losing them costs only time."""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from arenascope.units import MIB

_MAX_BYTES = 128 * MIB
_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_path(name: str) -> Path:
    folder = os.environ.get("ARENASCOPE_CACHE_DIR") or user_cache_path("arenascope", appauthor=False)
    return Path(folder) / f"pipelines-{name}.bin"


def read_cache(path: Path) -> bytes:
    """Empty unless the file is whole: drivers check its header, but may crash on damage behind that."""
    try:
        with path.open("rb") as file:
            digest, data = file.read(_DIGEST_BYTES), file.read(_MAX_BYTES)
    except OSError:
        return b""
    return data if hashlib.sha256(data).digest() == digest else b""


def write_cache(path: Path, data: bytes) -> None:
    """Replace the file in one step. A driver never drops an entry, so a cache grown too large starts over."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        if len(data) > _MAX_BYTES:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(data).digest() + data)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
