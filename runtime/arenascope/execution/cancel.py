"""The points at which long work may stop."""

from collections.abc import Callable
from threading import Event

from arenascope.errors import CancelledError

Checkpoint = Callable[[], None]
"""Raises `CancelledError` once the work is to stop."""


def checkpoint(cancel: Event | None, closing: Event) -> Checkpoint:
    def check() -> None:
        if closing.is_set():
            raise CancelledError("Cancelled: the session is being closed.")
        if cancel is not None and cancel.is_set():
            raise CancelledError("Cancelled.")

    return check
