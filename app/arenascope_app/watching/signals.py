"""Passes the signals that we get on to the watched program, once each."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGBREAK")
_SIGNALS: list[signal.Signals] = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_WITNESS_SECONDS = 0.2


class Relay:
    """Ctrl+C, or a signal to the whole process group, reaches the program by itself. A second copy would
    make many a server quit at once. So a shell waits in the group as a witness: if it was hit, so was
    the program.
    """

    def __init__(self) -> None:
        self._pending: list[int] = []
        self._witness = _new_witness()

    def note(self, number: int, _: object) -> None:
        self._pending.append(number)

    @property
    def has_news(self) -> bool:
        return bool(self._pending)

    def pass_on(self, program: "subprocess.Popen[Any]") -> None:
        while self._pending:
            number = self._pending.pop(0)
            if sys.platform != "win32" and not self._hit_the_group():  # a console tells all of its programs
                program.send_signal(number)

    def close(self) -> None:
        if self._witness is not None:
            self._witness.communicate()

    def _hit_the_group(self) -> bool:
        if self._witness is None:
            return False
        try:
            self._witness.wait(_WITNESS_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        self.close()
        self._witness = _new_witness()
        return True


def _new_witness() -> "subprocess.Popen[bytes] | None":
    with suppress(OSError):
        if sys.platform != "win32":  # it ends with its input, and so with us
            script, nowhere = "trap exit QUIT; read line", subprocess.DEVNULL
            return subprocess.Popen(
                ["/bin/sh", "-c", script], stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere
            )
    return None


@contextmanager
def relayed_signals() -> Iterator[Relay]:
    """Signals that we were told to ignore, as under nohup, stay ignored for the program to inherit."""
    relay = Relay()
    wanted = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, relay.note) for number in wanted}
    try:
        yield relay
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        relay.close()
