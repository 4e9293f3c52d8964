"""One row of a history. The fields, in this order, are the columns of the snapshot CSV."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Literal, get_args

EventName = Literal["load", "run", "trim", "failed", "cancelled", "sample", "decoding"]
EVENTS: tuple[EventName, ...] = get_args(EventName)

OUR_RUNTIME = "Arenascope"
ONNX_RUNTIME = "ONNX Runtime"
UNKNOWN_RUNTIME = "unknown"  # of a process or a card that is seen from outside

REPLAYED = "replayed a captured graph"  # the message of a run that executed no node


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """A session's counters after one event. None is a figure that its source does not have."""

    event: EventName
    run: int = 0  # runs so far in this session, failed and cancelled ones included
    time: datetime | None = None
    shapes: str = ""  # a SPEC
    constant_bytes: int | None = None
    constant_buffers: int | None = None
    arena_bytes: int | None = None
    required_bytes: int | None = None
    arena_allocations: int | None = None
    device_allocations: int | None = None
    staging_bytes: int | None = None
    driver_usage_bytes: int | None = None
    driver_budget_bytes: int | None = None
    live_allocations: int | None = None
    host_bytes: int | None = None  # resident memory of the whole process
    retained_bytes: int | None = None  # ONNX Runtime only: already in use when the run began
    memory_limit: int | None = None
    wall_ms: float | None = None
    gpu_ms: float | None = None
    plan_ms: float | None = None
    host_steps: int | None = None
    data_dependent: bool | None = None
    session: int = 1
    runtime: str = OUR_RUNTIME
    optimize: bool | None = None
    adapter: str = ""
    adapter_kind: str = ""
    api: str = ""
    api_version: str = ""
    driver: str = ""
    model: str = ""
    message: str = ""
    runtime_version: str = ""  # this and the next four are of a session of ONNX Runtime that we run
    provider: str = ""
    settings: str = ""
    fixed_bytes: int | None = None  # what the process has on the GPU outside the arena
    peak_in_use_bytes: int | None = None  # the most of the arena in use since the session began
    output_bytes: int | None = None  # what the run left for its caller
    callers: int | None = None  # threads that were making runs at that time
    runs_in_flight: int | None = None  # others that were executing when the run began
    process: int | None = None  # the id of a watched process; this and the next nine are for those
    mapped_bytes: int | None = None  # the part of host_bytes that mirrors files
    free_heap_bytes: int | None = None
    predicted_arena_bytes: int | None = None
    live_sessions: int | None = None
    held_runs: int | None = None  # runs that have an output still alive, this one included
    held_bytes: int | None = None
    holder: str = ""  # the line that made the most of those runs
    holder_outputs: int | None = None
    holder_bytes: int | None = None
    make_fit: bool | None = None  # this and the next two are our runtime's
    streamed_bytes: int | None = None  # weights that stay on the host
    waiting_bytes: int | None = None  # the host's arena, for tensors that wait there
    cache_bytes: int | None = None  # the state that is kept between runs; it is part of the arena
    tokens: int | None = None  # of a generation: the new ones so far in each conversation
    first_token_ms: float | None = None
    tokens_per_second: float | None = None
    other_changes: int | None = None  # how often the memory of other open models has changed
    id_reuses: int | None = None  # earlier processes of the watched program that had this one's id

    @property
    def weight_bytes(self) -> int | None:
        """On the device or streamed from the host."""
        return None if self.constant_bytes is None else self.constant_bytes + (self.streamed_bytes or 0)

    @property
    def total_bytes(self) -> int | None:
        """What a budget applies to."""
        if self.constant_bytes is None or self.arena_bytes is None:
            return None
        return self.constant_bytes + self.arena_bytes + (self.fixed_bytes or 0)


COLUMNS = tuple(field.name for field in fields(Snapshot))
TEXT_COLUMNS = tuple(field.name for field in fields(Snapshot) if field.type is str)
FLAG_COLUMNS = tuple(field.name for field in fields(Snapshot) if field.type == bool | None)
TIMING_COLUMNS = tuple(field.name for field in fields(Snapshot) if field.type == float | None)
WHOLE_COLUMNS = tuple(field.name for field in fields(Snapshot) if field.type in (int, int | None))


def now() -> datetime:
    """The present, to the millisecond that a history keeps."""
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)
