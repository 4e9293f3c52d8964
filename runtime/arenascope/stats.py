"""Frozen records of adapters and sessions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Heap:
    """A pool of memory as the driver reports it. `budget_bytes` is None where it reports none."""

    size_bytes: int
    device_local: bool
    budget_bytes: int | None = None


@dataclass(frozen=True)
class Adapter:
    """A Vulkan device. `kind` is `discrete`, `integrated`, `virtual`, `software` or `other`."""

    index: int
    name: str
    kind: str
    api_version: str
    driver: str
    driver_version: str
    heaps: tuple[Heap, ...]
    memory_bytes: int  # the heap that weights and arena go to
    max_allocation_bytes: int  # also the largest tensor
    max_shared_bytes: int
    subgroup_size: int
    cooperative_matrices: bool
    missing_features: tuple[str, ...]  # a session needs these; empty where the adapter is usable
    uses_host_memory: bool = False  # that heap is the host's, as on some integrated GPUs


@dataclass(frozen=True)
class SessionInfo:
    """A session's counters at one moment. docs/numbers.md says what each counts and what it does not."""

    constant_bytes: int
    constant_buffers: int
    arena_bytes: int
    required_bytes: int
    arena_allocations: int
    device_allocations: int
    staging_bytes: int
    driver_usage_bytes: int | None
    driver_budget_bytes: int | None
    adapter: str
    api: str
    adapter_kind: str
    api_version: str
    driver: str
    live_allocations: int  # device memory objects held now, staging included
    host_steps: int  # steps of the last run that computed on the host by design
    data_dependent: bool  # whether the last run's `required_bytes` depended on input values
    gpu_ms: float | None  # of the last run, from timestamp queries
    plan_ms: float  # spent on planning and recording in the last run; 0 for a cached plan
    streamed_bytes: int = 0  # weights on the host, under `make_fit`
    waiting_bytes: int = 0  # the arena for tensors that wait on the host, under `make_fit`
    cache_bytes: int = 0  # the state that is kept between runs; it is part of `arena_bytes`
    cache_arena_bytes: int = 0  # the allocation that holds it, which sessions never share
