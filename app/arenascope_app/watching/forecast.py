"""Predicts each watched session's arena from the shapes that it runs, on a thread of its own."""

import queue
import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import arenascope
from arenascope_app.monitor.process_memory import free_host_bytes
from arenascope_app.monitor.spec import parse_spec
from arenascope_app.prediction import PredictedSession, Setup, UnpredictableError, predictor_for

_SETTLED_VISITS = 3  # after these a shape takes nothing new
_MAX_WAITING = 2000
_COPIES_IN_MEMORY = 6  # calibrating loads the model beside the program, and must not crowd it out


@dataclass
class Answer:
    is_ready: bool = False
    arena_bytes: int | None = None


@dataclass
class Track:
    """The prediction for one session."""

    model: str
    facts: dict[str, Any]
    visits: Counter[str] = field(default_factory=Counter)
    latest: Answer = field(default_factory=Answer)
    session: PredictedSession | None = None


class Forecast:
    def __init__(self) -> None:
        self.refusals: dict[str, str] = {}  # for a model, why it has no prediction
        self._models: dict[str, arenascope.Model] = {}
        self._waiting: queue.SimpleQueue[tuple[Track, str, Answer] | None] = queue.SimpleQueue()
        self._cancel = threading.Event()
        self._thread = threading.Thread(target=self._work, name="forecast", daemon=True)

    def ask(self, track: Track, shapes: str) -> Answer:
        """The arena after one more run."""
        if self._waiting.qsize() > _MAX_WAITING:
            self._give_up(track, "new shapes came faster than they could be predicted")
        if track.model in self.refusals or self._cancel.is_set():
            return Answer(is_ready=True)
        track.visits[shapes] += 1
        if track.visits[shapes] <= _SETTLED_VISITS:
            track.latest = Answer()
            self._waiting.put((track, shapes, track.latest))
            if self._thread.ident is None:
                self._thread.start()
        return track.latest

    def close(self) -> None:
        self._cancel.set()
        self._waiting.put(None)
        if self._thread.ident is not None:
            self._thread.join()

    def _work(self) -> None:
        while job := self._waiting.get():
            track, shapes, answer = job
            try:
                if track.model not in self.refusals and not self._cancel.is_set():
                    track.session = track.session or self._start(track.facts)
                    answer.arena_bytes = track.session.run(parse_spec(shapes), self._cancel).arena_bytes
            except arenascope.CancelledError:
                self._give_up(track, "the watch ended before it was ready")
            except UnpredictableError as error:
                self._give_up(track, error.reason)
            except Exception as error:  # a prediction is an extra, and the watch goes on without it
                self._give_up(track, str(error).partition("\n")[0].rstrip("."))
            answer.is_ready = True

    def _give_up(self, track: Track, reason: str) -> None:
        self.refusals.setdefault(track.model, reason)

    def _start(self, facts: dict[str, Any]) -> PredictedSession:
        if "path" not in facts:
            raise UnpredictableError("the model was not opened from a file")
        if facts.get("shares_arena"):
            raise UnpredictableError("its arena is shared between sessions")
        if not facts["python"]:
            raise UnpredictableError("the program has no Python of its own to ask")
        path = facts["path"]
        model = self._models[path] = self._models.get(path) or arenascope.load(path, cancel=self._cancel)
        beside = sum(
            file.stat().st_size for file in Path(path).parent.iterdir() if file.name.startswith(model.name)
        )
        if _COPIES_IN_MEMORY * beside > free_host_bytes():
            raise UnpredictableError("there is too little free memory to load the model a second time")
        options = tuple(facts["options"].items())
        # `estimate` keeps the small runs off the GPU, whose memory is the program's.
        setup = Setup(provider=facts["provider"], python=facts["python"], options=options, estimate=True)
        return predictor_for(model, setup, cancel=self._cancel).session()
