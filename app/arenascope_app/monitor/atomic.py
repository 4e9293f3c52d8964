"""Writing a file so that it is either complete or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from arenascope_app.monitor.failures import FileError, os_reason


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends well. Raises FileError."""
    target = Path(os.path.realpath(path))  # write through a link, do not replace it
    draft = target.parent / f".arenascope-{secrets.token_hex(6)}.part"
    existed = False
    try:
        existed = target.is_file()
        if path.exists() and not existed:  # a device or a pipe cannot be replaced
            with path.open("wb") as file:
                yield file
            return
        if existed:
            target.open("ab").close()  # replacing would succeed even where the file is write-protected
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # a full disk may show only here
        if existed:
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        kept = " The existing file is unchanged." if existed else ""
        raise FileError(f"Cannot write {path}: {os_reason(error)}.{kept} Choose another place.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
