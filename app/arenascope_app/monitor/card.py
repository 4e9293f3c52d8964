"""The open sessions, which lie on one card and under one limit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from arenascope_app.monitor.events import Holding
from arenascope_app.monitor.runtime import AnyModel, Cells, Inputs, Runtime, Values
from arenascope_app.monitor.spec import Shapes
from arenascope_app.monitor.target import Target

Case = tuple[Shapes, Values]


@dataclass(eq=False)
class OpenSession:
    model: AnyModel
    name: str
    target: Target
    runtime: Runtime
    number: int
    shares_arena: bool
    memory_limit: int | None = None  # what the others leave it
    runs: int = 0
    inputs: tuple[Case, Inputs] | None = None  # kept while a job repeats them
    own_bytes: int = 0  # as of its last row, without an arena that it shares
    shared_bytes: int = 0
    other_changes: int | None = None


class Card:
    def __init__(self) -> None:
        self._sessions: dict[tuple[AnyModel, Target], OpenSession] = {}

    def __iter__(self) -> Iterator[OpenSession]:
        return iter(list(self._sessions.values()))

    def find(self, model: AnyModel, target: Target) -> OpenSession | None:
        return self._sessions.get((model, target))

    def add(self, session: OpenSession) -> None:
        if others := self.beside(session):
            session.other_changes = 0
        self._sessions[session.model, session.target] = session
        self._note_change(others)

    def close_where(self, condition: Callable[[OpenSession], bool]) -> None:
        for session in filter(condition, self):
            del self._sessions[session.model, session.target]
            session.runtime.close()
            self._note_change(self.beside(session))
        if any(not session.runtime.is_open for session in self):  # it shared a process with one of those
            self.close_where(lambda session: not session.runtime.is_open)

    def beside(self, session: OpenSession) -> list[OpenSession]:
        return [each for each in self if each.target == session.target and each is not session]

    def others_bytes(self, session: OpenSession) -> int:
        return sum(each.own_bytes for each in self.beside(session))

    def take(self, session: OpenSession, cells: Cells) -> tuple[Holding, ...]:
        """Notes a session's figures, and gives what each model on its target holds, if there are several."""
        arena = (cells.get("arena_bytes") or 0) + (cells.get("fixed_bytes") or 0)
        shared = arena - session.runtime.cache_arena_bytes if session.shares_arena else 0
        figures = (cells.get("constant_bytes") or 0) + arena - shared, shared
        others = self.beside(session)
        if figures != (session.own_bytes, session.shared_bytes):
            self._note_change(others)
        session.own_bytes = figures[0]
        for each in (session, *others):
            each.shared_bytes = shared
        if not others:
            return ()
        held = [Holding(each.model, each.own_bytes) for each in self if each.target == session.target]
        return (*held, *[Holding(None, shared)] * session.shares_arena)

    @staticmethod
    def _note_change(others: list[OpenSession]) -> None:
        for each in others:
            each.other_changes = (each.other_changes or 0) + 1
