"""Writing a file so that it is either complete or untouched, and by one writer at a time."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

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
