"""The runs in an ONNX Runtime profile, each with the nodes that it executed."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import ijson

from arenascope_app.monitor.failures import FileError

_START = re.compile(r'\s*(\[)|\s*\{.{0,2000}?"traceEvents"\s*:\s*\[', re.DOTALL)
_ENDS_WITH_COMMA = re.compile(r",\s*\]\s*\Z")
_LINE = re.compile(r"[^\n]{1,4096}\n?|\n")
_NOT_FINITE = re.compile(r"(?<=[:,\[\s])(?:NaN|-?Infinity)(?=\s*[,\]}])")  # as Python's json writes them
_DEEPEST = 1000  # ijson takes memory by the square of the depth
_KERNEL = "_kernel_time"
_LARGEST = 1 << 53
_MAX_CONCURRENT_RUNS = 1024
_MAX_EVENTS = 1_000_000  # where ONNX Runtime stops recording; older versions do not say so
_STRAY_COMMA = re.compile(r"[\[,]\s*,|,\s*\]")

TypedShape = tuple[str, tuple[int, ...]]


@dataclass(frozen=True, slots=True)
class NodeCall:
    name: str
    operator: str
    provider: str
    thread: str
    start_us: float
    duration_us: float
    inputs: tuple[TypedShape, ...]
    outputs: tuple[TypedShape, ...]
    output_bytes: int | None
    held_bytes: int | None  # this and the next two are read after the node ran
    in_use_bytes: int | None
    requested_bytes: int | None
    held_change: int
    in_use_change: int
    requested_change: int

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us


@dataclass(slots=True)
class ProfiledRun:
    thread: str
    start_us: float
    duration_us: float
    calls: list[NodeCall] = field(default_factory=list)
    overlaps: bool = False  # it began while another was in flight

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us


def read_runs(text: str, name: str, notes: list[str]) -> list[ProfiledRun]:
    """The finished runs in order of their start. What had to be left out is added to `notes`."""
    runs, calls = [], []
    shared: dict[Any, Any] = {}  # a long profile repeats a few thousand names and shapes a million times
    is_full = False
    for count, (line, event) in enumerate(_events(text, name, notes), 1):
        try:
            title = str(event.get("name"))
            is_full = is_full or title == "profile_truncated" or count >= _MAX_EVENTS
            if title == "model_run":
                runs.append(ProfiledRun(str(event.get("tid")), _real(event, "ts"), _real(event, "dur")))
            elif title.endswith(_KERNEL):
                calls.append(_call(event, title.removesuffix(_KERNEL), shared))
        except ValueError as error:
            raise FileError(f"{name}, line {line}: {error}. Record it again.") from None
    if is_full:
        notes.append(
            "The profile is truncated: it reached ONNX Runtime's limit of events, and what the program did "
            "after that is not in it. arenascope watch has no such limit."
        )
    if not runs:
        cause = " ".join(notes) or "Is it from ONNX Runtime, and did the session run while profiling was on?"
        raise FileError(f"{name} has no finished run (no model_run event). {cause}")
    runs.sort(key=lambda run: run.start_us)
    for run, busy_until in zip(runs[1:], accumulate((run.end_us for run in runs), max), strict=False):
        run.overlaps = run.start_us < busy_until - 1  # both are rounded to whole microseconds
    starts = [run.start_us for run in runs]
    for call in sorted(calls, key=lambda call: call.start_us):
        if owner := _owner(call, runs, bisect_right(starts, call.start_us)):
            owner.calls.append(call)
    while is_full and len(runs) > 1 and not runs[-1].calls:
        runs.pop()
    return runs


def _owner(call: NodeCall, runs: list[ProfiledRun], begun: int) -> ProfiledRun | None:
    """The run in flight on the call's thread, or any in flight where a pool of threads executes nodes."""
    fallback = None
    for index in range(begun - 1, max(begun - _MAX_CONCURRENT_RUNS, 0) - 1, -1):
        run = runs[index]
        if call.start_us <= run.end_us:
            if run.thread == call.thread:
                return run
            fallback = fallback or run
        if not run.overlaps:
            break
    return fallback


def _events(text: str, name: str, notes: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each event with its line, one at a time, which keeps what comes before a point of damage."""
    if "NaN" in text or "Infinity" in text:
        text = _NOT_FINITE.sub("1e99", text)
    start = _START.match(text)
    if start is None:
        raise FileError(f"{name} is not an ONNX Runtime profile, which is a JSON list of events.")
    events = ijson.sendable_list()
    parser = ijson.items_coro(events, "item" if start[1] else "traceEvents.item")
    line, runs, depth, piece = 1, 0, 0, start
    try:
        for piece in _LINE.finditer(text):
            depth += sum(map(piece[0].count, "[{")) - sum(map(piece[0].count, "]}"))
            if depth > _DEEPEST:
                raise ValueError
            try:
                parser.send(piece[0].encode())
            finally:  # what came before a fault still counts
                for event in events:
                    if isinstance(event, dict):
                        runs, depth = runs + (event.get("name") == "model_run"), 0
                        yield line, event
                events.clear()
            line += piece[0].endswith("\n")
        parser.close()
    except (ijson.JSONError, ValueError, ArithmeticError):
        unread = text.count('"model_run"') - runs
        if not unread and _ENDS_WITH_COMMA.search(text[-100:]):  # as a profile that was cut by hand does
            return
        if _STRAY_COMMA.search(piece[0]):
            raise FileError(
                f"{name}, line {line}: a list of shapes has a stray comma, which older versions of ONNX "
                "Runtime write beside a value that is not a tensor. Those versions record no memory "
                "either: use 1.28 or later, or arenascope watch."
            ) from None
        if unread > 1:
            raise FileError(f"{name}, line {line}: this is not valid JSON. Record it again.") from None
        notes.append(f"The profile is truncated at line {line}. Only the runs that end before it are read.")


def _call(event: dict[str, Any], name: str, shared: dict[Any, Any]) -> NodeCall:
    arguments = event.get("args")
    arguments = arguments if isinstance(arguments, dict) else {}
    texts = (
        name,
        str(arguments.get("op_name", "")),
        str(arguments.get("provider", "")),
        str(event.get("tid")),
    )
    inputs, outputs = (_shapes(arguments, key) for key in ("input_type_shape", "output_type_shape"))
    name, operator, provider, thread = shared.setdefault(texts, texts)
    return NodeCall(
        name,
        operator,
        provider,
        thread,
        _real(event, "ts"),
        _real(event, "dur"),
        shared.setdefault(inputs, inputs),
        shared.setdefault(outputs, outputs),
        output_bytes=_bytes(arguments, "output_size"),
        held_bytes=_bytes(arguments, "mem_arena_held"),
        in_use_bytes=_bytes(arguments, "mem_bytes_in_use"),
        requested_bytes=_bytes(arguments, "mem_bytes_requested_in_use"),
        held_change=_bytes(arguments, "mem_arena_held_delta") or 0,
        in_use_change=_bytes(arguments, "mem_in_use_delta") or 0,
        requested_change=_bytes(arguments, "mem_requested_in_use_delta") or 0,
    )


def _shapes(arguments: dict[str, Any], key: str) -> tuple[TypedShape, ...]:
    """Read `[{"float": [4, 2]}, ...]`."""
    try:
        entries = arguments.get(key, [])
        return tuple((kind, tuple(map(int, shape))) for entry in entries for kind, shape in entry.items())
    except (TypeError, AttributeError, ValueError, OverflowError):
        raise ValueError(f"{key} is not a list of types with their shapes") from None


def _real(fields: dict[str, Any], key: str) -> float:
    try:
        number = float(fields[key])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError(f"an event has no number for {key}") from None
    if not abs(number) <= _LARGEST:
        raise ValueError(f"{key} is out of range")
    return number


def _bytes(fields: dict[str, Any], key: str) -> int | None:
    return None if fields.get(key) is None else int(_real(fields, key))
