"""The child process itself: starts it, exchanges messages with it, watches over it, and ends it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from arenascope import CancelledError, OutOfMemoryError, format_bytes
from arenascope_app.monitor.process_memory import free_host_bytes
from arenascope_app.ort.errors import ChildLostError, UnavailableError
from arenascope_app.ort.ort_child import wire

STALL_SECONDS = 20.0  # without any work for this long, the child is taken to hang
HOST_RESERVE = 512 << 20  # the child is stopped before it takes the last of the host's memory
_POLL_SECONDS = (0.001, 0.01)  # a tenth of the time waited so far, within these
_LOG_BYTES = 4000
_IS_BUNDLE = getattr(sys, "frozen", False)
# The working folder is taken off the path, and ours goes last, so that neither hides a module.
_START = (
    "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv[1]]; "
    "from ort_child.server import main; main()"
)
_WINDOWS_FAULTS = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000409: "an abort",
}

Reply = tuple[dict[str, Any], list[wire.Tensor]]


class ChildProcess:
    """For one thread at a time. A call that raises has ended the process."""

    def __init__(self, python: str | os.PathLike[str] | None) -> None:
        self.python = _interpreter(python)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with _outside_bundle() as environment:
                self._popen = subprocess.Popen(
                    [self.python, "-c", _START, str(Path(__file__).parent)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log,
                    env=environment,
                    **_apart_from_terminal(),
                )
        except OSError as error:
            self._log.close()
            raise UnavailableError(f"Cannot start {self.python}: {error.strerror}.") from None
        self.process = psutil.Process(self._popen.pid)
        self._exchange: threading.Thread | None = None

    @property
    def is_alive(self) -> bool:
        return not self._log.closed

    def adopt(self, pid: int) -> None:
        """Watch the interpreter itself, where what was started is a launcher, as in a Windows venv."""
        if pid != self.process.pid:
            self.process = next((each for each in self._descendants() if each.pid == pid), self.process)

    def call(
        self,
        request: dict[str, Any],
        tensors: Sequence[wire.Tensor] = (),
        *,
        timeout: float,
        cancel: threading.Event | None = None,
        guard: Callable[[], None] = lambda: None,
    ) -> Reply:
        """Wait for the reply. `guard` is called at least every 10 ms meanwhile, and may raise."""
        if not self.is_alive:
            raise ChildLostError("ONNX Runtime's process has ended.")
        reply: Future[Reply] = Future()

        def exchange() -> None:  # on a thread, since a pipe to a child that hangs blocks for ever
            try:
                assert self._popen.stdin is not None
                wire.send(self._popen.stdin, request, tensors)
                reply.set_result(wire.receive(self._popen.stdout))
            except Exception as error:
                reply.set_exception(error)

        self._exchange = threading.Thread(target=exchange, name="arenascope-child", daemon=True)
        self._exchange.start()
        try:
            self._watch(reply, timeout, cancel, guard)
            if isinstance(reply.exception(), EOFError | OSError):
                raise self._cause_of_death()
            return reply.result()
        except BaseException:
            self.close()
            raise

    def last_words(self) -> str:
        """The last line of substance that the child printed."""
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
        text = self._log.read().decode(errors="replace").replace("\0", "").partition("Fatal Python error")[0]
        lines = [line.strip() for line in text.replace("\x1b[m", "").splitlines() if line.strip()]
        errors = [line for line in lines if "[E:onnxruntime" in line]
        return (errors or [line for line in lines if "[W:onnxruntime" not in line] or [""])[-1]

    def close(self) -> None:
        if not self.is_alive:
            return
        for each in self._descendants():
            with suppress(psutil.Error):
                each.kill()
        self._popen.kill()
        self._popen.wait()
        if self._exchange is not None:
            self._exchange.join(1)
        if self._exchange is None or not self._exchange.is_alive():  # closing a pipe in use would block
            for pipe in filter(None, (self._popen.stdin, self._popen.stdout)):
                with suppress(OSError):
                    pipe.close()
        self._log.close()

    def _descendants(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self._popen.poll() is None:
                return psutil.Process(self._popen.pid).children(recursive=True)
        return []

    def _watch(
        self, reply: Future[Reply], timeout: float, cancel: threading.Event | None, guard: Callable[[], None]
    ) -> None:
        waited = idle = 0.0
        work, then = None, time.monotonic()
        reserve = min(HOST_RESERVE, free_host_bytes() // 2)
        while not wait([reply], min(max(waited / 10, _POLL_SECONDS[0]), _POLL_SECONDS[1])).done:
            if cancel is not None and cancel.is_set():
                raise CancelledError("The run was cancelled, and ONNX Runtime's process was ended.")
            guard()
            now = time.monotonic()
            step, then = min(now - then, 1), now  # time in which we were suspended too does not count
            with suppress(psutil.Error):  # it has died, which the reply is about to show
                if free_host_bytes() < reserve:
                    taken = format_bytes(self.process.memory_info().rss)
                    raise OutOfMemoryError(
                        f"Out of host memory: ONNX Runtime had taken {taken} and was stopped, "
                        f"with less than {format_bytes(reserve)} left on this computer.",
                        shortage="host",
                    )
                before, work = work, self.process.cpu_times()[:2]
                idle = idle + step if work == before else 0
            waited += step
            if idle > STALL_SECONDS:
                raise ChildLostError(
                    f"ONNX Runtime hung: it did no work for {STALL_SECONDS:g} s, and was ended."
                )
            if waited > timeout:
                raise ChildLostError(
                    f"ONNX Runtime hung, or is very slow: it had not finished after {timeout:g} s, "
                    "and was ended. The option timeout_seconds allows more."
                )

    def _cause_of_death(self) -> Exception:
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(5)
        status, words = self._popen.returncode, self.last_words()
        if any(sign in words for sign in ("bad_alloc", "MemoryError", "Cannot allocate memory")):
            return OutOfMemoryError(
                f"Out of host memory: ONNX Runtime's process ended. {words}", shortage="host"
            )
        if sys.platform != "win32" and status == -signal.SIGKILL:
            return ChildLostError(
                "ONNX Runtime's process was killed (SIGKILL), by another program or because the system "
                "ran out of memory."
            )
        if status is None:
            cause = "stopped answering"
        elif status < 0:
            name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
            cause = f"crashed with {name} ({signal.strsignal(-status)})"
        elif status in _WINDOWS_FAULTS:
            cause = f"crashed with {_WINDOWS_FAULTS[status]} ({status:#X})"
        else:
            cause = f"ended with status {status}"
        return ChildLostError(
            f"ONNX Runtime's process {cause}." + (f" It last said: {words}" if words else "")
        )


def _interpreter(python: str | os.PathLike[str] | None) -> str:
    """A program, or the folder of an environment. Links are not followed: a venv's `python` is one."""
    if python is None:
        if _IS_BUNDLE:
            raise UnavailableError(
                "This bundle does not hold ONNX Runtime. Name a Python that has it, with --python: "
                "`pip install onnxruntime` puts it there."
            )
        return sys.executable
    python = os.path.expanduser(python)  # noqa: PTH111 - pathlib's raises for an unknown user
    given = Path(python)
    inside = [given / "bin" / "python", given / "Scripts" / "python.exe", given / "python.exe"]
    for candidate in inside if given.is_dir() else [python]:
        if found := shutil.which(str(candidate)):
            return found
    raise UnavailableError(f"There is no Python at {given}. Name an interpreter, or an environment's folder.")


def _apart_from_terminal() -> dict[str, Any]:
    """Ctrl-C is for us to handle, and a window must not open a console."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NO_WINDOW}
    return {"process_group": 0}


@contextmanager
def _outside_bundle() -> Iterator[dict[str, str]]:
    """PyInstaller points the search for libraries at its own, which would break another interpreter."""
    environment = dict(os.environ)
    if _IS_BUNDLE:
        environment.pop("LD_LIBRARY_PATH", None)
        if original := environment.get("LD_LIBRARY_PATH_ORIG"):
            environment["LD_LIBRARY_PATH"] = original
    if sys.platform == "win32" and _IS_BUNDLE:
        from win32api import SetDllDirectory

        SetDllDirectory(None)
        try:
            yield environment
        finally:
            SetDllDirectory(vars(sys)["_MEIPASS"])
    else:
        yield environment
