"""The one way to stop long work.

A public call puts its caller's event in force with `cancellable`, and a search bounds itself with
`time_limit`. Whatever loops below them calls `check_cancelled`, at least every few milliseconds.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from arenascope.errors import CancelledError

_LOCK_POLL_SECONDS = 0.02


class _Scope(NamedTuple):
    event: threading.Event | None
    message: str = ""
    deadline: float | None = None  # in processor time of the thread, so that a busy machine changes no answer


class _OutOfTimeError(Exception):
    """No `Error`, so that a search does not take it for a refusal by the model."""


_in_force: ContextVar[tuple[_Scope, ...]] = ContextVar("cancellation", default=())


def check_cancelled() -> None:
    for scope in _in_force.get():
        if scope.event is not None and scope.event.is_set():
            raise CancelledError(scope.message)
        if scope.deadline is not None and time.thread_time() > scope.deadline:
            raise _OutOfTimeError(scope)


@contextmanager
def cancellable(event: threading.Event | None, message: str = "Cancelled.") -> Iterator[None]:
    """Once `event` is set, the work inside ends with `CancelledError`."""
    with _entered(_Scope(event, message)):
        check_cancelled()
        yield


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Once the time is spent, the work inside is dropped and the code after the block goes on."""
    scope = _Scope(None, deadline=time.thread_time() + seconds)
    try:
        with _entered(scope):
            yield
    except _OutOfTimeError as error:
        if error.args[0] is not scope:
            raise


@contextmanager
def holding(lock: "threading.Lock") -> Iterator[None]:
    """Like `with lock`, but the wait for another thread's long work can be cancelled."""
    while not lock.acquire(timeout=_LOCK_POLL_SECONDS):
        check_cancelled()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _entered(scope: _Scope) -> Iterator[None]:
    token = _in_force.set((*_in_force.get(), scope))
    try:
        yield
    finally:
        _in_force.reset(token)
