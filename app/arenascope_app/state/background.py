"""How a model has slow work done without knowing the event loop."""

from collections.abc import Callable
from threading import Event
from typing import Protocol, TypeVar

T = TypeVar("T")


class Background(Protocol):
    """Does one piece of work at a time elsewhere. A newer one cancels the older, which never calls back."""

    @property
    def busy(self) -> bool: ...

    def cancel(self) -> None: ...

    def start(
        self,
        work: Callable[[Event], T],
        on_done: Callable[[T], object],
        on_error: Callable[[Exception], object],
    ) -> None: ...
