"""The one way to stop long work.

A public call puts its caller's event in force with `cancellable`, and a search bounds itself with
`time_limit`. Whatever loops below them calls `check_cancelled`, at least every few milliseconds.
A loop with quick turns runs over `checked(items)` instead.
"""

import gc
import heapq
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from arenascope.errors import CancelledError

_LOCK_POLL_SECONDS = 0.02
_ITEMS_PER_CHECK = 256
_ITEMS_PER_SORT = 16_384
_NEVER = 1 << 30

_Item = TypeVar("_Item")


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


def checked(items: Iterable[_Item]) -> Iterable[_Item]:
    """The items, with a check after every few hundred. They are taken that far ahead of the loop."""
    if type(items) in (list, tuple) and len(items) <= _ITEMS_PER_CHECK:  # type: ignore[arg-type]
        return items
    return chain.from_iterable(_chunks(items, _ITEMS_PER_CHECK))


def checked_sort(items: Collection[_Item], key: Callable[[_Item], Any]) -> list[_Item]:
    """Like `sorted`, which nothing can interrupt."""
    if len(items) <= _ITEMS_PER_SORT:
        return sorted(items, key=key)
    runs = [sorted(chunk, key=key) for chunk in _chunks(items, _ITEMS_PER_SORT)]
    return list(checked(heapq.merge(*runs, key=key)))


def _chunks(items: Iterable[_Item], count: int) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, count)):
        check_cancelled()
        yield chunk


class _BriefCollections(ContextDecorator):
    """Puts off the garbage collector's full passes while any thread is inside. Young ones go on.

    A full pass over a large graph takes seconds, cannot be cancelled, and finds nothing to free.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._thresholds = gc.get_threshold()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._thresholds = gc.get_threshold()
                gc.set_threshold(*self._thresholds[:2], _NEVER)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                gc.set_threshold(*self._thresholds)


brief_collections = _BriefCollections()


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
