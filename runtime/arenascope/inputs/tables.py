"""The values that keep an input inside every table that it indexes."""

import math
from dataclasses import dataclass

from arenascope.inputs.site import Site
from arenascope.inputs.uses import Use

# (operator, operand with the indices) -> (operand with the table, its axis or the attribute that names it)
_LOOKUPS: dict[tuple[str, int], tuple[int, int | str]] = {
    ("Gather", 1): (0, "axis"),
    ("GatherElements", 1): (0, "axis"),
    ("GatherBlockQuantized", 1): (0, "gather_axis"),
    ("Scatter", 1): (0, "axis"),
    ("ScatterElements", 1): (0, "axis"),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("QEmbedLayerNormalization", 0): (2, 0),
    ("QEmbedLayerNormalization", 1): (4, 0),
    ("RotaryEmbedding", 1): (2, 0),  # ONNX Runtime's
    ("RotaryEmbedding", 3): (1, 0),  # ONNX's
    ("MRotaryEmbedding", 1): (2, 0),
    ("GroupQueryAttention", 9): (7, 0),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
    ("RoiAlign", 2): (0, 0),
}


@dataclass(frozen=True)
class IndexRange:
    """From `low` up to, but without, `high`. `use` has the smallest table; None if one's size is unknown."""

    low: int
    high: int
    use: Use | None

    @property
    def count(self) -> int:
        return self.high - self.low


def index_range(site: Site) -> IndexRange | None:
    """None for an input that indexes nothing."""
    lookups = [use for use in site.uses if _is_index(use)]
    bounds: list[tuple[int, Use | None]] = []
    low = 0
    for use in lookups:
        rows = _rows(site, use)
        followed = use.exact and use.scale >= 1 and math.isfinite(use.scale + use.offset + use.lowest_offset)
        if rows is None or not followed:
            bounds.append((1, None))
        elif rows > use.offset:  # else this is the arm of a Where that wraps negative indices
            bounds.append((math.floor((rows - 1 - use.offset) / use.scale) + 1, use))
            low = max(low, math.ceil(-use.lowest_offset / use.scale))
    high, tightest = min(bounds, key=lambda bound: bound[0], default=(1, None))
    return IndexRange(low, max(high, low + 1), tightest) if lookups else None


def is_weight(site: Site, lookup: Use) -> bool:
    """Whether the table is part of the model, and not a cache that the caller brings."""
    position, _ = _LOOKUPS.get((lookup.node.op_type, lookup.position), (0, None))
    return site.index.weight_shape(lookup.node.inputs[position]) is not None


def _is_index(use: Use) -> bool:
    op_type = use.node.op_type
    if op_type == "RotaryEmbedding" and (use.position == 1) != bool(use.node.domain):
        return False
    others = (("GatherND", 1), ("ScatterND", 1), ("OneHot", 0), ("MaxUnpool", 1))
    return (op_type, use.position) in _LOOKUPS or (op_type, use.position) in others


def _rows(site: Site, use: Use) -> int | None:
    node = use.node
    if node.op_type == "OneHot":
        depth = site.operand_value(use, 1)
        return int(depth.flat[0]) if depth is not None and math.isfinite(depth.flat[0]) else None
    position, axis = _LOOKUPS.get((node.op_type, use.position), (0, None))
    table = site.operand_shape(use, position)
    if not table:
        return None
    if axis is None:
        # Each index is a tuple over the leading axes, of a length that is known only for a direct use.
        direct = node.op_type != "MaxUnpool" and site.shape and node.inputs[1] == site.input.name
        first = node.attributes.get("batch_dims", 0)
        return min(table[first : first + site.shape[-1]] if direct else table, default=None)
    if isinstance(axis, str):
        axis = node.attributes.get(axis, 0)
    return table[axis] if isinstance(axis, int) and -len(table) <= axis < len(table) else None
