"""An ONNX Runtime profile as a history, with one row per run and that runtime's own figures."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from arenascope_app.monitor.history import History
from arenascope_app.monitor.history_file import HistoryFile, NodeUse
from arenascope_app.monitor.ort_events import NodeCall, ProfiledRun, TypedShape, read_runs
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, REPLAYED, Snapshot
from arenascope_app.monitor.spec import format_spec
from arenascope_app.monitor.text_files import open_text

_ON_THE_CPU = ("CPUExecutionProvider", "XnnpackExecutionProvider", "DnnlExecutionProvider")
_IF_EMPTY = (
    "ONNX Runtime fills a profile only at its end, so end_profiling() was probably never called, "
    "or the program is still running."
)


def read_profile(path: Path) -> HistoryFile:
    """Raises FileError. What the profile lacks is said in the notes."""
    with open_text(path, if_empty=_IF_EMPTY) as file:
        return parse_profile(file.read(), path.name)


def parse_profile(text: str, name: str) -> HistoryFile:
    notes: list[str] = []
    runs = read_runs(text, name, notes)
    calls = [call for run in runs for call in run.calls]
    provider = _main_provider(calls, notes)
    # Only a GPU provider captures a graph, and a replay of it shows as a run without nodes.
    can_replay = _is_gpu(provider)
    if can_replay and (replays := sum(not run.calls for run in runs)):
        notes.append(f"{replays:,} of {len(runs):,} runs {REPLAYED}, and so have no figures.")

    row = partial(Snapshot, runtime=ONNX_RUNTIME, adapter=provider, model=name)
    measured = [[call for call in run.calls if call.provider == provider and call.held_bytes] for run in runs]
    history = History()
    if measured[0]:
        first = measured[0][0]
        history.append(row(event="load", arena_bytes=max((first.held_bytes or 0) - first.held_change, 0)))
    facts = zip(
        runs, measured, _specs(runs), _callers(runs), _in_flight(measured), _shared(runs), strict=True
    )
    for number, (run, own, spec, callers, in_flight, is_shared) in enumerate(facts, 1):
        history.append(
            row(
                event="run",
                run=number,
                shapes=spec,
                arena_bytes=_most(call.held_bytes for call in own),
                required_bytes=_most(call.in_use_bytes for call in own),
                retained_bytes=_in_use(own[0])[0] if own else None,
                output_bytes=_left_behind(own, is_shared=is_shared) if own else None,
                callers=callers,
                runs_in_flight=in_flight,
                wall_ms=round(max(run.duration_us, 0)) / 1000,
                message=REPLAYED if can_replay and not run.calls else "",
            )
        )
    return HistoryFile(history, name, tuple(notes), _nodes(calls))


def _most(figures: Iterable[int | None]) -> int | None:
    return max((max(figure, 0) for figure in figures if figure is not None), default=None)


def _in_use(call: NodeCall) -> tuple[int, int] | tuple[None, None]:
    """Before and after a node. Bytes as requested are the better: those in use also count chunks' slack."""
    for after, change in (
        (call.requested_bytes, call.requested_change),
        (call.in_use_bytes, call.in_use_change),
    ):
        if after is not None:
            return max(after - change, 0), max(after, 0)
    return None, None


def _left_behind(calls: list[NodeCall], *, is_shared: bool) -> int:
    """A profile does not say which tensors are outputs, but they are all there when the last node ends."""
    last = max(reversed(calls), key=lambda call: call.end_us)
    before, after = _in_use(calls[0])[0], _in_use(last)[1]
    if is_shared or before is None or after is None:
        return max(last.output_bytes or 0, 0)
    return max(after - before, 0)


def _shared(runs: list[ProfiledRun]) -> list[bool]:
    """Whether another run used the arena during each."""
    return [run.overlaps or following.overlaps for run, following in pairwise(runs)] + [runs[-1].overlaps]


def _callers(runs: list[ProfiledRun]) -> list[int]:
    """A thread counts as a caller from its first run to its last."""
    firsts = sorted({run.thread: run.start_us for run in reversed(runs)}.values())
    lasts = sorted({run.thread: run.end_us for run in runs}.values())
    return [max(bisect_right(firsts, run.start_us) - bisect_left(lasts, run.start_us), 1) for run in runs]


def _in_flight(measured: list[list[NodeCall]]) -> list[int | None]:
    """How many other runs were between their first node and their last as each began its first."""
    starts = sorted(calls[0].start_us for calls in measured if calls)
    ends = sorted(max(call.end_us for call in calls) for calls in measured if calls)
    return [
        max(bisect_left(starts, calls[0].start_us) - bisect_right(ends, calls[0].start_us), 0)
        if calls
        else None
        for calls in measured
    ]


def _main_provider(calls: list[NodeCall], notes: list[str]) -> str:
    """A GPU before the CPU, and then the largest arena. Each has its own, and they do not add up."""
    nodes = Counter(provider for provider, _ in {(call.provider, call.name) for call in calls})
    held: dict[str, int] = defaultdict(int)
    for call in calls:
        held[call.provider] = max(held[call.provider], call.held_bytes or 0)
    provider = max(sorted(nodes), key=lambda name: (_is_gpu(name), held[name], nodes[name]), default="")
    if not any(held.values()):
        notes.append(
            "The profile has no memory figures (no mem_ fields). Older versions of ONNX Runtime do not "
            "record them, nor does a session without an arena. Shapes, output sizes and times are shown."
        )
    elif not held[provider]:
        notes.append(
            f"{provider} reports no memory figures. The profile has some for another provider, but those say "
            "nothing about the GPU and are left out. arenascope watch follows the process's GPU memory."
        )
    if len(nodes) > 1:
        notes.append(
            f"These figures are of {provider}, which ran {nodes[provider]} of {nodes.total()} nodes."
        )
    return provider


def _is_gpu(provider: str) -> bool:
    return provider.endswith("ExecutionProvider") and provider not in _ON_THE_CPU


def _given_inputs(run: ProfiledRun) -> tuple[dict[str, tuple[int, ...]], set[str]]:
    """The shape of each node's inputs, and which of them no earlier node can have made."""
    shapes: dict[str, tuple[int, ...]] = {}
    given, made = set(), set[TypedShape]()
    for call in run.calls:
        for index, typed in enumerate(call.inputs):
            name = f"{call.name}#{index}" if index else call.name
            if name not in shapes:
                shapes[name] = typed[1]
                if typed not in made:
                    given.add(name)
        made.update(call.outputs)
    return shapes, given


def _specs(runs: list[ProfiledRun]) -> list[str]:
    """Name each run's shapes by the fewest inputs that tell the runs apart.

    A profile does not mark the graph's inputs. A shape that an earlier node has made is passed over: it
    follows either from the inputs or, like a length of speech, from the data.
    """
    kinds: dict[tuple[object, ...], int] = {}
    kind_of_run = []
    inputs: list[dict[str, tuple[int, ...]]] = []
    given: set[str] = set()
    for run in runs:
        kind = tuple((call.name, call.inputs) for call in run.calls)
        kind_of_run.append(kinds.setdefault(kind, len(kinds)))
        if len(inputs) < len(kinds):
            shapes, own = _given_inputs(run)
            inputs.append(shapes)
            given |= own

    names = list(dict.fromkeys(name for shapes in inputs for name in shapes if name in given))
    telling: list[str] = []
    groups: list[object] = [None] * len(inputs)
    for name in names:
        if len(set(groups)) == len(inputs):
            break
        finer: list[object] = [
            (group, shapes.get(name)) for group, shapes in zip(groups, inputs, strict=True)
        ]
        varies = len({shapes[name] for shapes in inputs if name in shapes}) > 1  # a branch's weights do not
        if varies and len(set(finer)) > len(set(groups)):
            telling.append(name)
            groups = finer
    chosen = telling or names[:1]
    specs = [format_spec({name: shapes[name] for name in chosen if name in shapes}) for shapes in inputs]
    return [specs[kind] for kind in kind_of_run]


def _nodes(calls: list[NodeCall]) -> tuple[NodeUse, ...]:
    by_name: dict[str, list[NodeCall]] = defaultdict(list)
    for call in calls:
        by_name[call.name].append(call)
    nodes = (
        NodeUse(
            name,
            own[0].operator,
            output_bytes=_most(call.output_bytes for call in own),
            in_use_bytes=_most(call.in_use_bytes for call in own),
            grew_bytes=None if own[0].held_bytes is None else sum(max(call.held_change, 0) for call in own),
            ms=round(fmean(call.duration_us for call in own) / 1000, 3),
            place=place,
        )
        for place, (name, own) in enumerate(by_name.items())
    )
    return tuple(sorted(nodes, key=lambda node: (-(node.output_bytes or 0), -(node.in_use_bytes or 0))))
