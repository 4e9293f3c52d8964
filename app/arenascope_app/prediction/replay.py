"""A session of ONNX Runtime, played on the model of its arena."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arenascope_app.prediction.arena import Arena, ArenaFullError, ArenaRules, Chunk
from arenascope_app.prediction.pattern import Pattern
from arenascope_app.prediction.records import NEVER, NO_NODE, Request, Slot, Trace, TracedRun
from arenascope_app.prediction.script import Run

_BLOCK_STREAM = -1


@dataclass(frozen=True)
class Habits:
    """What a session does at every shape."""

    rules: ArenaRules
    loading: tuple[Request, ...]
    kept: tuple[Request, ...]  # allocated in the first run, for good
    block_stream: int

    @classmethod
    def of(cls, rules: ArenaRules, trace: Trace) -> "Habits":
        """From two runs of one shape."""
        first, second = trace.runs
        known = set(map(_mark, first.requests))
        stream = next((r.stream for r in second.requests if r.node == NO_NODE and _mark(r) not in known), 0)
        if stream and stream not in {request.stream for request in first.requests if request.node != NO_NODE}:
            stream = _BLOCK_STREAM
        return cls(rules, trace.loading, tuple(r for r in first.requests if r.died == NEVER), stream)


def patterned_slots(first: TracedRun, second: TracedRun) -> frozenset[Slot]:
    """Of two runs of one shape: the tensors that the second no longer asks for lie in the block."""
    again = Counter(map(_mark, second.requests))
    patterned = set()
    for slot, request in first.slots.items():
        again[_mark(request)] -= 1
        if again[_mark(request)] < 0 and slot[1] == "output":
            patterned.add(slot)
    return frozenset(patterned)


def _mark(request: Request) -> Hashable:
    return request.node, request.is_scratch, request.nbytes, request.returned


class Figures(NamedTuple):
    """The arena in one run."""

    held_bytes: int  # afterwards
    most_held_bytes: int
    most_in_use_bytes: int
    required_bytes: int  # the same without the scratch that lives only inside a node
    block_growth_bytes: int  # what the arena grew by while the block was out


class Replay:
    """Its `arena` may be that of other sessions too."""

    def __init__(self, habits: Habits, arena: Arena | None = None) -> None:
        self._habits = habits
        self.arena = arena or Arena(habits.rules)
        self._patterns: dict[Hashable, Pattern] = {}
        self._most_held = self._most_in_use = 0
        self._load(habits.loading)
        self.loading_peak_bytes = self._most_in_use
        self.weight_bytes = self.arena.in_use_bytes
        self._kept = habits.kept

    def run(self, run: Run, outputs: list[Chunk] | None = None) -> Figures:
        """Raises `ArenaFullError` where the real run would fail at the arena's limit.

        The caller lets go of the run's outputs at once, unless it takes them in `outputs`.
        """
        arena, buffers, patterned = self.arena, run.script.buffers, run.script.patterned
        self._most_held, self._most_in_use = arena.held_bytes, arena.in_use_bytes
        before = arena.held_bytes
        self._load(self._kept)
        self._kept = ()
        frames = self._frames(run)
        chunks: dict[int, Chunk] = {}
        returned, scratch, required = False, 0, arena.in_use_bytes
        for index, born in run.script.events:
            if not (nbytes := run.nbytes[index]):
                continue
            slot, request, _, _ = buffers[index]
            frame = frames[request.scope] if slot in patterned else None
            if born:
                if request.node != NO_NODE and NO_NODE in frames:
                    self._open(frames[NO_NODE])
                if frame is None or not self._place(frame, slot, nbytes):
                    chunks[index] = self._take(nbytes, request.stream, request.reserved)
                    scratch += chunks[index].nbytes * request.is_scratch
                required = max(required, arena.in_use_bytes - scratch)
                continue
            if request.returned and not returned:
                self._come_back(frames)
                returned = True
            if index in chunks and request.returned and outputs is not None:
                outputs.append(chunks.pop(index))
            elif index in chunks:
                scratch -= chunks[index].nbytes * request.is_scratch
                arena.give_back(chunks.pop(index))
            if frame is not None:
                self._leave(frame, slot)
        if not returned:
            self._come_back(frames)
        growth = self._most_held - before if any(not frame.recording for frame in frames.values()) else 0
        return Figures(arena.held_bytes, self._most_held, self._most_in_use, required, growth)

    def _load(self, requests: Sequence[Request]) -> None:
        moments = [(request.born, request) for request in requests]
        moments += [(request.died, request) for request in requests if request.died != NEVER]
        chunks: dict[Request, Chunk] = {}
        for moment, request in sorted(moments):
            if moment == request.born:
                chunks[request] = self._take(request.nbytes, request.stream, request.reserved)
            else:
                self.arena.give_back(chunks.pop(request))

    def _take(self, nbytes: int, stream: int, reserved: bool = False) -> Chunk:
        chunk = self.arena.take(nbytes, stream, reserved=reserved)
        self._most_held = max(self._most_held, self.arena.held_bytes)
        self._most_in_use = max(self._most_in_use, self.arena.in_use_bytes)
        return chunk

    def _frames(self, run: Run) -> dict[int, "_Frame"]:
        """The model's graph and each branch of an If have a pattern of their own."""
        sizes: dict[int, list[int]] = {}
        for buffer, nbytes in zip(run.script.buffers, run.nbytes, strict=True):
            if nbytes and buffer.slot in run.script.patterned:
                sizes.setdefault(buffer.request.scope, []).append(nbytes)
        frames = {}
        for scope, members in sizes.items():
            key = scope, run.key if scope == NO_NODE else tuple(members)
            recording = key not in self._patterns
            frames[scope] = _Frame(self._patterns.setdefault(key, Pattern()), recording, scope, len(members))
        return frames

    def _open(self, frame: "_Frame") -> None:
        if frame.opened:
            return
        frame.opened = True
        if not frame.recording:
            try:
                frame.block = self._take(frame.pattern.block_bytes, self._habits.block_stream)
            except ArenaFullError:
                frame.block = None  # the run goes on, tensor by tensor

    def _place(self, frame: "_Frame", slot: Slot, nbytes: int) -> bool:
        """Whether the tensor lies in the block."""
        self._open(frame)
        if frame.recording:
            frame.pattern.add(slot, nbytes)
        return frame.block is not None and frame.pattern.holds(slot, nbytes)

    def _leave(self, frame: "_Frame", slot: Slot) -> None:
        if frame.recording:
            frame.pattern.remove(slot)
        frame.members -= 1
        if not frame.members and frame.scope != NO_NODE:
            self._close(frame)

    def _close(self, frame: "_Frame") -> None:
        if frame.block is not None:
            self.arena.give_back(frame.block)
            frame.block = None

    def _come_back(self, frames: dict[int, "_Frame"]) -> None:
        for frame in frames.values():
            self._close(frame)
        self.arena.release_streams()
        if self._habits.rules.shrinks:
            self.arena.shrink()


@dataclass
class _Frame:
    """One graph's pattern, during one run."""

    pattern: Pattern
    recording: bool
    scope: int
    members: int  # that are still to die
    opened: bool = False
    block: Chunk | None = None
