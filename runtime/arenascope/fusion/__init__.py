"""Fusion of steps. It sees concrete shapes and strides, so it holds however an exporter spelled a pattern.

Fusion and the passes change a result only by rounding:

- Axes count in the shape that broadcasting has given, also where a constant added axes.
- No algebra is used that fails for 0, inf or NaN: `x - x`, `x / x` and `sqrt(x) * sqrt(x)` stay as written.
- Numbers are multiplied together, or moved across a product, only between 2^-16 and 2^16 (`ir/factors.py`).
- Nothing is folded into a convolution whose weights would then overflow or underflow their type.
- Inside a fused step, 16-bit floats stay float32. They are rounded before a comparison, a cast or a `Floor`.

The attention kernel scales and divides after it has summed, so values within a few powers of ten of float32's
largest can overflow there first. It takes one mask, two biases and one tensor of factors; more are joined.
"""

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
