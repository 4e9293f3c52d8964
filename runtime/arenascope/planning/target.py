"""What a run is planned for."""

from dataclasses import dataclass

from arenascope.stats import Adapter


@dataclass(frozen=True)
class Target:
    optimize: bool = True
    block_bytes: int | None = None  # the device's largest allocation; None plans for one unbroken arena

    @classmethod
    def of(cls, optimize: bool, adapter: Adapter | None = None) -> "Target":
        return cls(bool(optimize), adapter.max_allocation_bytes if adapter else None)
