"""Turns what the hooks see into records for the watcher: shapes, sizes and times, and never a value."""

from __future__ import annotations

import marshal
import os
import sys
import threading
import time
import weakref
from functools import lru_cache
from pathlib import Path
from typing import Any

from .holdings import Holdings, Run
from .memory import Memory
from .ring import Ring

_LIBRARIES = (os.path.dirname(os.__file__), "<frozen")  # noqa: PTH120
_MAX_FRAMES = 24
_FORMAT = 4  # of marshal, which every Python since 3.4 shares. JSON would take a tenth of the time allowed.
_STRATEGY, _SHRINKAGE = "arena_extend_strategy", "memory.enable_memory_arena_shrinkage"
_FLAGS = ("enable_cpu_mem_arena", "enable_mem_pattern")


class _Token:
    """Lives as long as the thread that it belongs to."""


class _Session:
    def __init__(self, number: int, facts: dict[str, Any]) -> None:
        self.number, self.facts, self.runs = number, facts, 0
        self.inputs = list(facts["inputs"])
        self.told: Ring | None = None  # a forked child has a ring of its own, and tells of it again


class Recorder:
    def __init__(self, folder: str) -> None:
        self.is_on = True
        self.holdings, self.memory = Holdings(), Memory()
        self._folder = Path(folder)
        self._sessions: dict[int, _Session] = {}
        self._opened = 0
        self._rings: list[Ring] = []  # a parent's is never closed: the program may have reused its descriptor
        self.start_process()

    def start_process(self) -> None:
        self.lock = threading.RLock()
        self.in_flight: list[None] = []
        self._ring: Ring | None = None
        self._thread = threading.local()
        self._callers: weakref.WeakSet[_Token] = weakref.WeakSet()

    def opened(self, session: Any, model: Any, seconds: float | None) -> _Session:
        """`model` is a path or bytes. None keeps that of a session which has changed its providers."""
        with self.lock:
            earlier = self._sessions.get(id(session))
            if earlier is None:
                weakref.finalize(session, self._sessions.pop, id(session), None).atexit = False
            facts = {**(earlier.facts if earlier else {}), **_facts(session, model)}
            self._opened += 1
            known = self._sessions[id(session)] = _Session(self._opened, facts)
            self._tell_of(known, seconds)
            return known

    def begin(self, site: str) -> Run:
        if not hasattr(self._thread, "token"):
            self._thread.token = _Token()
            self._callers.add(self._thread.token)
        return self.holdings.begin(site)

    def ran(self, session: Any, shapes: dict[str, Any], seconds: float, memory: Any, *figures: Any) -> None:
        """`figures` are the outputs' bytes, the runs that were in flight, and the kind of error if any."""
        known = self._sessions.get(id(session)) or self.opened(session, None, None)
        known.runs += 1
        if known.told is not self._ring or known.told is None:
            self._tell_of(known, None)
        sizes = tuple(map(shapes.get, known.inputs))
        state = (len(self._callers), len(self._sessions), self.holdings.figures())
        self._write("run", known.number, seconds, memory, sizes, *figures, *state)

    def note_run_options(self, session: Any, options: Any) -> None:
        """Asking is slow where the answer is no, so only a session's first runs are asked."""
        known = self._sessions.get(id(session))
        read = getattr(options, "get_run_config_entry", None)
        if known and known.runs < 4 and (arenas := _entry(read, _SHRINKAGE)):
            known.facts["options"][_SHRINKAGE] = arenas
            with self.lock:
                self._write("options", known.number, None, None, known.facts["options"])

    def _tell_of(self, known: _Session, seconds: float | None) -> None:
        if self._write("load", known.number, seconds, self.memory.read(), known.facts, len(self._sessions)):
            known.told = self._ring

    def _write(self, *fields: Any) -> bool:
        if self._ring is None:
            self.is_on = False  # for good if this fails: the disk is full, or the watcher has gone
            self._ring = Ring.create(self._folder)
            self._rings.append(self._ring)
            self.is_on = True
        return self._ring.write(marshal.dumps((time.time(), *fields), _FORMAT))


def _facts(session: Any, model: Any) -> dict[str, Any]:
    options = session.get_session_options()
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
    provider = session.get_providers()[0]
    strategy = session.get_provider_options().get(provider, {}).get(_STRATEGY)
    level = options.graph_optimization_level.name
    facts = {
        "inputs": {tensor.name: tensor.shape for tensor in session.get_inputs()},
        "provider": provider,
        "version": sys.modules["onnxruntime"].__version__,
        "python": sys.executable if is_python else None,
        "shares_arena": _entry(options.get_session_config_entry, "session.use_env_allocators") == "1",
        "options": {
            **{flag: "false" for flag in _FLAGS if not getattr(options, flag)},
            **({_STRATEGY: strategy} if strategy == "kSameAsRequested" else {}),
            **({} if level == "ORT_ENABLE_ALL" else {"graph_optimization_level": level}),
        },
    }
    if isinstance(model, bytes):
        facts["bytes"] = len(model)
    elif model is not None:
        facts["path"] = str(Path(model).absolute())
    return facts


def _entry(read: Any, key: str) -> str:
    try:
        return str(read(key))
    except Exception:  # which is how ONNX Runtime says that it is not set
        return ""


def site_of(frame: Any) -> str:
    """The innermost line of the program's own code, or else the caller."""
    caller = frame
    for _ in range(_MAX_FRAMES):
        if frame is None:
            break
        name, is_own = _file(frame.f_code.co_filename)
        if is_own:
            return f"{name}:{frame.f_lineno}"
        frame = frame.f_back
    return (
        "a thread of its own"
        if caller is None
        else f"{_file(caller.f_code.co_filename)[0]}:{caller.f_lineno}"
    )


@lru_cache(maxsize=1024)
def _file(path: str) -> tuple[str, bool]:
    is_library = path.startswith(_LIBRARIES) or "site-packages" in path or "dist-packages" in path
    return Path(path).name, not is_library
