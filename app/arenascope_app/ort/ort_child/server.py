"""Answers the parent's requests, one at a time, until the parent goes."""

from __future__ import annotations

import faulthandler
import os
import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from . import wire


def main() -> None:
    requests, replies = _take_streams()
    faulthandler.enable()
    with suppress(OSError):  # if memory does run out, Linux shall end this process and no other
        Path("/proc/self/oom_score_adj").write_text("1000")
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    server = _Server()
    while True:
        wire.send(replies, *server.answer(*waiting.get()))


def _take_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Keep the pipes to ourselves: libraries print, and on Windows they hang if stdin is being read."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _listen(requests: IO[bytes], waiting: queue.SimpleQueue[Any]) -> None:
    """The pipe closes however the parent ends. This thread sees that in the middle of a run too."""
    try:
        while True:
            waiting.put(wire.receive(requests))
    except EOFError:
        os._exit(0)
    except BaseException as error:
        print(f"The inputs could not be received: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)


class _Server:
    def __init__(self) -> None:
        self._sessions: list[Any] = []
        self._shares_arena = False
        self._kept: dict[int, Any] = {}  # by conversation
        # The inputs of each session's last run, with sizes in place of numbers.
        self._last: dict[int, list[wire.Tensor]] = {}

    def answer(self, request: dict[str, Any], inputs: list[wire.Tensor]) -> tuple[dict[str, Any], list[Any]]:
        outputs: list[wire.Tensor] = []
        try:
            reply = getattr(self, request.pop("do"))(inputs, outputs, **request)
        except Exception as error:
            reply = {"error": str(error) or repr(error), "kind": type(error).__name__}
        inputs.clear()  # before the parent, on seeing the reply, reads our resident memory
        reply["counters"] = [each.counters() for each in self._sessions[: 1 if self._shares_arena else None]]
        reply["kept_bytes"] = {str(number): kept.nbytes for number, kept in self._kept.items()}
        return reply, outputs

    def greet(self, *_: Any) -> dict[str, Any]:
        from . import bindings

        return {"pid": os.getpid(), "version": bindings.VERSION, "providers": bindings.providers()}

    def open(self, *_: Any, path: str, settings: dict[str, Any], trace: str | None = None) -> dict[str, Any]:
        from . import bindings, c_session, tracing

        bindings.load_libraries(settings["provider"])
        library = c_session.library_for(settings["provider"])
        self._shares_arena = bool(settings["shares_arena"] or settings["arena"])
        settings["registers_arena"] = self._shares_arena and not self._sessions
        session: Any
        if not library:
            session = bindings.Session(path, settings)
        elif trace:
            session = tracing.Session(library, path, settings, trace)
        else:
            session = c_session.Session(library, path, settings)
        self._sessions.append(session)
        return {"inputs": session.inputs, "outputs": session.outputs, "can_profile": session.can_profile}

    def run(self, inputs: list[wire.Tensor], outputs: list[wire.Tensor], **request: Any) -> dict[str, Any]:
        from .kept import Kept

        kept, keeping = None, request["keeping"]
        if keeping:
            kept = self._kept.setdefault(keeping["conversation"], Kept())
            kept.expect(keeping["keeps"], keeping["logits"])
        fetched = outputs if request["fetch"] else None
        seconds = self._sessions[request["session"]].run(
            inputs, request["config"], request["profile"], fetched, kept=kept
        )
        self._last[request["session"]] = [
            each if each.element_type == wire.STRING else each._replace(data=len(each.data))
            for each in inputs
        ]
        return {"seconds": seconds, "tokens": kept.tokens if kept else None}

    def forget(self, *_: Any, conversation: int) -> dict[str, Any]:
        if conversation in self._kept:
            self._kept.pop(conversation).release()
        return {}

    def convert(self, *_: Any, **request: Any) -> dict[str, Any]:
        from . import converters

        converters.convert(**request)
        return {}

    def end_trace(self, *_: Any) -> Any:
        return self._sessions[0].end_trace()

    def trim(self, *_: Any, config: dict[str, str]) -> dict[str, Any]:
        """An arena shrinks only at the end of a run. One that is stopped before its first node will do."""
        for number, last in self._last.items():
            blanks = [
                each if each.element_type == wire.STRING else each._replace(data=wire.blank(each.data))
                for each in last
            ]
            with suppress(Exception):  # it reports that it was stopped
                self._sessions[number].run(blanks, config, None, None, stopped=True)
        return {}
