"""What a run is planned for."""

from dataclasses import dataclass

from arenascope.ir.weight import Weight
from arenascope.stats import Adapter


@dataclass(frozen=True)
class Target:
    optimize: bool = True
    block_bytes: int | None = None  # the device's largest allocation; None plans for one unbroken arena
    budget_bytes: int | None = None  # what weights and arena are made to fit; None plans without remedies
    streamed: frozenset[Weight] = frozenset()  # a session has these on the host, and they are to stay there

    @classmethod
    def of(cls, optimize: bool, adapter: Adapter | None = None) -> "Target":
        return cls(bool(optimize), adapter.max_allocation_bytes if adapter else None)

    @property
    def make_fit(self) -> bool:
        return self.budget_bytes is not None
