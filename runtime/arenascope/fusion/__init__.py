"""Fusion of steps. It sees concrete shapes and strides, so it holds however an exporter spelled a pattern."""

from collections.abc import Collection, Sequence

from arenascope.fusion.attention import fuse_attention
from arenascope.fusion.chains import fuse_chains
from arenascope.fusion.epilogues import fuse_epilogues
from arenascope.fusion.flow import Flow, without_dead_steps
from arenascope.fusion.joins import joined_in_place
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage

__all__ = ["fuse", "joined_in_place", "without_dead_steps"]


def fuse(steps: Sequence[Step], kept: Collection[Storage]) -> dict[int, Step]:
    """Fewer steps that leave the same contents in the `kept` storages, by their places among the old."""
    flow = Flow(steps, kept)
    # Patterns are matched on single operations, so chains are merged last.
    fuse_attention(flow)
    fuse_epilogues(flow)
    fuse_chains(flow)
    return flow.steps
