"""An ONNX Runtime profile as a history, with one row per run and that runtime's own figures."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from statistics import fmean

from arenascope_app.monitor.history import History
from arenascope_app.monitor.history_file import HistoryFile, NodeUse
from arenascope_app.monitor.ort_events import NodeCall, ProfiledRun, read_runs
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, Snapshot
from arenascope_app.monitor.spec import format_spec
from arenascope_app.monitor.text_files import open_text


def read_profile(path: Path) -> HistoryFile:
    """Raises FileError. What the profile lacks is said in the recording's notes."""
    with open_text(path) as file:
        return parse_profile(file.read(), path.name)


def parse_profile(text: str, name: str) -> HistoryFile:
    notes: list[str] = []
    runs = read_runs(text, name, notes)
    calls = [call for run in runs for call in run.calls]
    provider = _main_provider(calls, notes)
    if overlapping := sum(run.overlaps for run in runs):
        notes.append(
            f"{overlapping:,} runs began while another was in flight. What they found in use says nothing "
            "about a leak, so the verdict leaves it out."
        )

    row = partial(Snapshot, runtime=ONNX_RUNTIME, adapter=provider, model=name)
    measured = [[call for call in run.calls if call.provider == provider and call.held_bytes] for run in runs]
    history = History()
    if measured[0]:
        first = measured[0][0]
        history.append(row(event="load", arena_bytes=max((first.held_bytes or 0) - first.held_change, 0)))
    for number, (run, own, spec) in enumerate(zip(runs, measured, _specs(runs), strict=True), 1):
        history.append(
            row(
                event="run",
                run=number,
                shapes=spec,
                arena_bytes=_most(call.held_bytes for call in own),
                required_bytes=_most(call.in_use_bytes for call in own),
                retained_bytes=_in_use_before(own[0]) if own and not run.overlaps else None,
                wall_ms=round(max(run.duration_us, 0)) / 1000,
            )
        )
    return HistoryFile(history, name, tuple(notes), _nodes(calls))


def _most(figures: Iterable[int | None]) -> int | None:
    return max((max(figure, 0) for figure in figures if figure is not None), default=None)


def _in_use_before(call: NodeCall) -> int | None:
    """Bytes as requested: those in use also count the slack of whichever chunks were free."""
    return None if call.requested_bytes is None else max(call.requested_bytes - call.requested_change, 0)


def _main_provider(calls: list[NodeCall], notes: list[str]) -> str:
    """Each execution provider has an arena of its own, and their figures do not add up to anything."""
    held: dict[str, int] = defaultdict(int)
    for call in calls:
        held[call.provider] = max(held[call.provider], call.held_bytes or 0)
    provider = max(held, key=held.__getitem__, default="")
    if not any(held.values()):
        notes.append(
            "The profile has no memory figures (no mem_ fields). Older versions of ONNX Runtime do not "
            "record them, nor does a session without an arena. Shapes, output sizes and times are shown."
        )
    elif sum(map(bool, held.values())) > 1:
        notes.append(
            f"The nodes ran on several providers. These figures are of the largest arena: {provider}."
        )
    return provider


def _specs(runs: list[ProfiledRun]) -> list[str]:
    """Name each run's shapes. A profile lacks the graph's inputs, so this uses the first input of a node,
    and then each further one that tells some runs apart."""
    kinds: dict[tuple[object, ...], int] = {}
    kind_of_run = []
    inputs: list[dict[str, tuple[int, ...]]] = []
    for run in runs:
        shapes: dict[str, tuple[int, ...]] = {}
        for call in run.calls:
            for index, shape in enumerate(call.input_shapes):
                shapes.setdefault(f"{call.name}#{index}" if index else call.name, shape)
        kind_of_run.append(kinds.setdefault(tuple(sorted(shapes.items())), len(kinds)))
        if len(inputs) < len(kinds):
            inputs.append(shapes)

    names = list(dict.fromkeys(name for shapes in inputs for name in shapes))
    telling: list[str] = []
    groups: list[object] = [None] * len(inputs)
    for name in names:
        if len(set(groups)) == len(inputs):
            break
        finer: list[object] = [
            (group, shapes.get(name)) for group, shapes in zip(groups, inputs, strict=True)
        ]
        if len(set(finer)) > len(set(groups)):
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
        )
        for name, own in by_name.items()
    )
    return tuple(sorted(nodes, key=lambda node: (-(node.output_bytes or 0), -(node.in_use_bytes or 0))))
