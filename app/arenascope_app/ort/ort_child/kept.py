"""The outputs that a conversation holds on to, as a caller's loop does until the next run has returned."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple


class _Held(NamedTuple):
    value: Any
    nbytes: int
    release: Callable[[], None]


class Kept:
    def __init__(self) -> None:
        self.tokens: list[int] | None = None
        self._held: dict[str, _Held] = {}
        self._keeps: dict[str, str] = {}
        self._logits: str | None = None

    @property
    def nbytes(self) -> int:
        return sum(held.nbytes for held in self._held.values())

    def expect(self, keeps: dict[str, str], logits: str | None) -> None:
        self._keeps, self._logits, self.tokens = keeps, logits, None

    def taken(self, inputs: list[Any]) -> dict[str, Any]:
        return {name: self._held[name].value for name, *_ in inputs if name in self._held}

    def offer(self, output: str, value: Any, array: Any, release: Callable[[], None]) -> bool:
        """Whether it keeps the value, which it will then release."""
        if output == self._logits:
            self.tokens = array[:, -1].argmax(-1).tolist()
            name, nbytes = "", 0  # no input is called so, and it is no part of the cache
        elif output in self._keeps and (array.size or self._keeps[output] not in self._held):
            name, nbytes = self._keeps[output], array.nbytes
        else:
            return False
        if name in self._held:
            self._held[name].release()
        self._held[name] = _Held(value, nbytes, release)
        return True

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].release()
