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
        self._session: Any = None
        self._last: list[wire.Tensor] = []  # the inputs of the last run, with sizes in place of numbers

    def answer(self, request: dict[str, Any], inputs: list[wire.Tensor]) -> tuple[dict[str, Any], list[Any]]:
        outputs: list[wire.Tensor] = []
        try:
            reply = getattr(self, request.pop("do"))(inputs, outputs, **request)
        except Exception as error:
            reply = {"error": str(error) or repr(error), "kind": type(error).__name__}
        inputs.clear()  # before the parent, on seeing the reply, reads our resident memory
        if self._session is not None:
            reply["counters"] = self._session.counters()
        return reply, outputs

    def greet(self, *_: Any) -> dict[str, Any]:
        from . import bindings

        return {"pid": os.getpid(), "version": bindings.VERSION, "providers": bindings.providers()}

    def open(self, *_: Any, path: str, settings: dict[str, Any], trace: str | None = None) -> dict[str, Any]:
        from . import bindings, c_session, tracing

        bindings.load_libraries(settings["provider"])
        library = c_session.library_for(settings["provider"])
        session: Any
        if not library:
            session = bindings.Session(path, settings)
        elif trace:
            session = tracing.Session(library, path, settings, trace)
        else:
            session = c_session.Session(library, path, settings)
        self._session = session
        return {"inputs": session.inputs, "outputs": session.outputs, "can_profile": session.can_profile}

    def run(self, inputs: list[wire.Tensor], outputs: list[wire.Tensor], **request: Any) -> dict[str, Any]:
        seconds = self._session.run(
            inputs, request["config"], request["profile"], outputs if request["fetch"] else None
        )
        self._last = [
            each if each.element_type == wire.STRING else each._replace(data=len(each.data))
            for each in inputs
        ]
        return {"seconds": seconds}

    def convert(self, *_: Any, **request: Any) -> dict[str, Any]:
        from . import converters

        converters.convert(**request)
        return {}

    def end_trace(self, *_: Any) -> Any:
        return self._session.end_trace()

    def trim(self, *_: Any, config: dict[str, str]) -> dict[str, Any]:
        """An arena shrinks only at the end of a run. One that is stopped before its first node will do."""
        blanks = [
            each if each.element_type == wire.STRING else each._replace(data=wire.blank(each.data))
            for each in self._last
        ]
        with suppress(Exception):  # it reports that it was stopped
            self._session.run(blanks, config, None, None, stopped=True)
        return {}
