"""The values that keep an input inside every table that it indexes."""

import math
from dataclasses import dataclass

from arenascope.inputs.sized import SizedInput
from arenascope.inputs.uses import Use
from arenascope.ops.operands import Indexes


@dataclass(frozen=True)
class IndexRange:
    """From `low` up to, but without, `high`. `use` has the smallest table; None if one's size is unknown."""

    low: int
    high: int
    use: Use | None

    @property
    def count(self) -> int:
        return self.high - self.low


def index_range(sized: SizedInput) -> IndexRange | None:
    """None for an input that indexes nothing."""
    lookups = [use for use in sized.uses if use.fact(Indexes)]
    bounds: list[tuple[int, Use | None]] = []
    low = 0
    for use in lookups:
        rows = _rows(sized, use)
        followed = use.exact and use.scale >= 1 and math.isfinite(use.scale + use.offset + use.lowest_offset)
        if rows is None or not followed:
            bounds.append((1, None))
        elif rows > use.offset:  # else this is the arm of a Where that wraps negative indices
            bounds.append((math.floor((rows - 1 - use.offset) / use.scale) + 1, use))
            low = max(low, math.ceil(-use.lowest_offset / use.scale))
    high, tightest = min(bounds, key=lambda bound: bound[0], default=(1, None))
    return IndexRange(low, max(high, low + 1), tightest) if lookups else None


def is_weight(sized: SizedInput, lookup: Use) -> bool:
    """Whether the table is part of the model, and not a cache that the caller brings."""
    indexes = lookup.fact(Indexes)
    return indexes is not None and sized.index.weight_shape(lookup.operand(indexes.table)) is not None


def _rows(sized: SizedInput, use: Use) -> int | None:
    indexes = use.fact(Indexes)
    assert indexes is not None
    if indexes.counted:
        count = sized.operand_value(use, indexes.table)
        return int(count.flat[0]) if count is not None and math.isfinite(count.flat[0]) else None
    table = sized.operand_shape(use, indexes.table)
    if not table:
        return None
    axis = use.attribute(indexes.axis) if isinstance(indexes.axis, str) else indexes.axis
    if axis is None or indexes.tuples:
        # The length of a tuple is known only for a direct use.
        direct = sized.shape and use.operand(use.position) == sized.input.name
        reached = table[axis : axis + sized.shape[-1]] if direct and axis is not None else table
        return min(reached, default=None)
    return table[axis] if isinstance(axis, int) and -len(table) <= axis < len(table) else None
