"""Standard output and standard error, made safe to print to on every system."""

import ctypes
import errno
import io
import os
import sys

_ERROR_ICON = 0x10


class _Unseen(io.StringIO):
    """Stands in for standard error under a Windows launcher, which has no console."""


def prepare() -> None:
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
    if sys.stderr is None:
        sys.stderr = _Unseen()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Into a pipe or a file, Windows would write a code page that lacks most scripts.
            is_legacy = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
            stream.reconfigure(encoding="utf-8" if is_legacy else None, errors="backslashreplace")


def is_closed_pipe(error: BaseException) -> bool:
    """Windows has no code of its own for a reader that has gone: it calls the write invalid."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    is_so_on_windows = sys.platform == "win32" and is_invalid and not sys.stdout.isatty()
    return is_so_on_windows or isinstance(error, BrokenPipeError)


def flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it ends, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show_unseen() -> None:
    """Call it before ending with a failure. Where there is no console, a dialog then says why."""
    if isinstance(sys.stderr, _Unseen) and (text := sys.stderr.getvalue().strip()):
        _show_dialog(text)


def _show_dialog(text: str) -> None:
    if sys.platform == "win32":  # the system's own, since Qt may be what failed
        ctypes.windll.user32.MessageBoxW(None, text, "Arenascope", _ERROR_ICON)
