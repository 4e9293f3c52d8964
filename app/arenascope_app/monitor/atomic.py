"""Writing a file so that it is either complete or untouched, and by one writer at a time."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import safer

from arenascope_app.monitor.failures import FileError, os_reason

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_CLAIMED_BYTE = (1 << 31) - 2  # Windows keeps readers out of a locked range, so it lies beyond the rows


def claim(file: BinaryIO) -> bool:
    """Become the only writer of an open file, under any of its names, until it is closed or we die."""
    try:
        if sys.platform == "win32":
            os.lseek(file.fileno(), _CLAIMED_BYTE, os.SEEK_SET)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other error is from a file system that has no locks
        return not isinstance(error, BlockingIOError | PermissionError)
    return True


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends well. Raises FileError."""
    existed = False
    try:
        existed = path.is_file()
        if path.exists() and not existed:  # a device or a pipe cannot be replaced
            with path.open("wb") as device:
                yield device
            return
        if existed:
            path.open("ab").close()  # replacing would succeed even where the file is write-protected
        # A draft that safer names itself would be readable by its owner alone.
        draft = Path(os.path.realpath(path)).with_name(f".arenascope-{secrets.token_hex(6)}.part")
        draft.parent.stat()  # for the system's own reason, where the folder is missing
        with safer.open(path, "wb", temp_file=draft) as opened:
            file = cast(BinaryIO, opened)
            yield file
            file.flush()
            os.fsync(file.fileno())  # a full disk may show only here
    except OSError as error:
        kept = " The existing file is unchanged." if existed else ""
        raise FileError(f"Cannot write {path}: {os_reason(error)}.{kept} Choose another place.") from error
