"""The one place where an exception becomes words for the user and an exit status."""

import errno
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Literal

import arenascope
from arenascope_app.ort.errors import ChildLostError, UnavailableError

Kind = Literal[
    "model", "input", "file", "adapter", "memory", "lost", "device", "runtime", "cancelled", "internal"
]


class Exit(IntEnum):
    OK = 0
    FINDING = 1  # over budget, a leak, or a rise
    BAD_INPUT = 2
    DEVICE = 3
    INTERRUPTED = 130  # these two as a shell reports the signals
    BROKEN_PIPE = 141


class FileError(arenascope.Error):
    """A history, profile, shapes file or values file cannot be read or written."""


class QueueFullError(arenascope.InputError):
    """The request would take the queue past its limits."""


@dataclass(frozen=True, slots=True)
class Failure:
    """What went wrong, as plain text."""

    kind: Kind
    title: str
    message: str
    advice: str
    exit_code: Exit
    fitting: Mapping[str, int] | None = None  # after running out of memory: the nearest dimensions that fit
    details: str = ""  # the traceback of an internal error, for a bug report only
    unsupported: bool = False  # the model may be sound, and is beyond our own runtime
    limit_bytes: int | None = None  # after running out of memory: the limit that was met
    make_fit_helps: bool = False

    @property
    def text(self) -> str:
        """The message, after the title where that adds something."""
        said = self.kind in ("file", "input", "model", "runtime") or self.message.lower().startswith(
            (self.title.lower(), "out of host memory")
        )
        return self.message if said else f"{self.title}: {self.message}"


_SHORTAGE_ADVICE = {
    "weights": "Raise the memory limit, choose a larger adapter, or use a quantised model.",
    "arena": "Run smaller shapes or raise the memory limit.",
    "tensor": "Run smaller shapes: a single tensor cannot be split across allocations.",
    "driver": "Close other programs that use the GPU, trim the arena, or run smaller shapes.",
    "host": "Close other programs or run smaller shapes.",
}

_KNOWN: tuple[tuple[type[BaseException], Kind, str, str, Exit], ...] = (
    (FileError, "file", "Cannot use the file", "", Exit.BAD_INPUT),
    (QueueFullError, "input", "Too many runs", "", Exit.BAD_INPUT),
    (arenascope.ModelError, "model", "Cannot use the model", "", Exit.BAD_INPUT),
    (arenascope.InputError, "input", "Invalid input", "", Exit.BAD_INPUT),
    (arenascope.CancelledError, "cancelled", "Cancelled", "", Exit.INTERRUPTED),
    (UnavailableError, "runtime", "Cannot use ONNX Runtime", "", Exit.BAD_INPUT),
    (ChildLostError, "runtime", "ONNX Runtime failed", "Waiting runs go on in a new process.", Exit.DEVICE),
    (arenascope.AdapterError, "adapter", "No usable adapter", "Planning works without one.", Exit.DEVICE),
    (
        arenascope.DeviceLostError,
        "lost",
        "Device lost",
        "The history is kept, and waiting runs go on in a new session.",
        Exit.DEVICE,
    ),
    (
        arenascope.SessionError,
        "device",
        "Device failure",
        "Try a new session or another adapter.",
        Exit.DEVICE,
    ),
)


def describe(error: BaseException) -> Failure:
    """The failure that any exception stands for."""
    if isinstance(error, arenascope.OutOfMemoryError):
        advice = _SHORTAGE_ADVICE[error.shortage]
        return Failure(
            "memory",
            "Out of memory",
            str(error),
            advice,
            Exit.DEVICE,
            error.fitting,
            limit_bytes=error.limit_bytes,
            make_fit_helps=error.make_fit_helps,
        )
    if isinstance(error, MemoryError):
        message = f"The host has too little memory. {error}".strip()
        return Failure("memory", "Out of memory", message, _SHORTAGE_ADVICE["host"], Exit.DEVICE)
    if isinstance(error, KeyboardInterrupt):
        return Failure("cancelled", "Interrupted", "Interrupted.", "", Exit.INTERRUPTED)
    if isinstance(error, BrokenPipeError):
        return Failure("file", "Cannot use the file", "Its reader has gone.", "", Exit.BROKEN_PIPE)
    if isinstance(error, OSError):
        reason = os_reason(error)
        message = f"{error.filename}: {reason}." if error.filename else f"{reason.capitalize()}."
        return Failure("file", "Cannot use the file", message, "", Exit.BAD_INPUT)
    for error_type, kind, title, advice, exit_code in _KNOWN:
        if isinstance(error, error_type):
            unsupported = isinstance(error, arenascope.ModelError) and error.unsupported
            return Failure(kind, title, str(error), advice, exit_code, unsupported=unsupported)
    return Failure(
        "internal",
        "Internal error",
        f"{type(error).__name__}: {error}",
        "This is a fault in Arenascope. Please report it, with the model and the shapes.",
        Exit.BAD_INPUT,
        details="".join(traceback.format_exception(error)),
    )


def os_reason(error: OSError) -> str:
    """Why the system refused, as the end of a sentence."""
    reasons: dict[int | None, str] = {
        errno.ENOSPC: "the disk is full",
        errno.EROFS: "the folder is read-only",
        errno.EACCES: "permission is denied (it is read-only, or open in another program)",
        errno.ENOENT: "there is no such file or folder",
        errno.EISDIR: "it is a folder",
    }
    # Windows refuses to open a folder with the code for a missing permission.
    is_folder = (
        error.errno == errno.EACCES and isinstance(error.filename, str) and Path(error.filename).is_dir()
    )
    return (
        reasons.get(errno.EISDIR if is_folder and sys.platform == "win32" else error.errno)
        or (error.strerror or str(error)).lower()
    )
