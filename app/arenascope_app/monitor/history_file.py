"""A history as it came from a file."""

from dataclasses import dataclass

from arenascope_app.monitor.history import History


@dataclass(frozen=True, slots=True)
class NodeUse:
    """One node of an ONNX Runtime profile, over all runs. None is a figure that the profile lacks."""

    name: str
    operator: str
    output_bytes: int | None  # its largest outputs
    in_use_bytes: int | None  # the most of the arena in use as it finished
    grew_bytes: int | None  # what the arena grew by while it ran, in all
    ms: float  # for one call, on average
    place: int = 0  # in the order in which the nodes first ran


@dataclass(frozen=True)
class HistoryFile:
    history: History
    name: str
    notes: tuple[str, ...] = ()  # what was missing or could not be read, for the user
    nodes: tuple[NodeUse, ...] = ()  # largest first
