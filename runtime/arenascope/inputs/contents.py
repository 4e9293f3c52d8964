"""Chooses what each input holds: by what the graph does with it first, and by its name second."""

import re
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from arenascope.inputs.operands import by_operand
from arenascope.inputs.sized import Contents, Exact, Normal, SizedInput, Uniform, filled
from arenascope.inputs.tables import IndexRange, index_range, is_weight
from arenascope.inputs.uses import Use
from arenascope.ir.dtype import Array
from arenascope.ops.operands import Holds, Indexes

_SAMPLE_RATE = 16_000  # the one rate that nearly all speech models take


def choose(sized: SizedInput) -> Contents:
    table = index_range(sized)
    if _is_positions(sized):
        unchecked = table is None or table.use is None  # planning finds the size of a computed table
        bounds = (sized.past_length(), _positions_end(sized) - 1) if unchecked else None
        return Exact(lambda: _positions(sized, table), bounds)
    if table:
        return _indices(sized, table)
    structural, named = by_operand(sized), _by_name(sized)
    if isinstance(structural, Uniform) and isinstance(named, Exact) and sized.input.dtype.is_float:
        return named  # the graph says only that a `speed` is positive
    return structural or named or _by_type(sized)


def position_overflow(sized: SizedInput) -> str | None:
    """Why the sizes are too large for the model's table of positions. They are data, so no plan sees it."""
    if not sized.size or not _is_positions(sized):
        return None
    table = index_range(sized)
    chosen = any(isinstance(size, str) for size in (sized.past_label(), *(sized.input.axes or ())[-1:]))
    if not (chosen and table and table.use and is_weight(sized, table.use)):
        return None
    if (end := _positions_end(sized)) <= table.count:
        return None
    return (
        f"{sized.input.name} would count to {table.low + end - 1}, "
        f"and the table in node {table.use.node.names[0]} has room for {table.count} positions."
    )


def _is_positions(sized: SizedInput) -> bool:
    named = re.search(r"(^|_)(position_ids?|positions?|pos_ids?|input_pos)$", _words(sized))
    return bool(named) and sized.input.dtype.is_integer


def _positions_end(sized: SizedInput) -> int:
    return sized.past_length() + (sized.shape[-1] if sized.shape else 1)


def _positions(sized: SizedInput, table: IndexRange | None) -> ArrayLike:
    counts = np.arange(sized.past_length(), _positions_end(sized)).reshape(sized.shape[-1:])
    if table is None or table.use is None:
        return counts
    if _positions_end(sized) > table.count:  # what looked like a past is a cache's whole capacity
        counts = (counts - sized.past_length()) % table.count
    return table.low + counts


def _indices(sized: SizedInput, table: IndexRange) -> Contents:
    for use in sized.uses:
        if (indexes := use.fact(Indexes)) and indexes.distinct:
            return Exact(partial(_distinct_indices, sized, table, use, indexes))
    named = _by_name(sized) if _is_length(sized) else None
    if table.use is None and named:
        return by_operand(sized) or named
    if table.use and (named or _counts_to_the_end(sized, table.use)):
        length = named.bounds[0] if isinstance(named, Exact) and named.bounds else table.high
        return filled(max(min(length, table.high - 1), table.low))
    if table.use is None:  # the table's size is unknown, so another use says more, as for a mask
        return by_operand(sized) or filled(table.low)
    return Uniform(_first_ordinary_id(sized, table), table.high, whole=True)


def _counts_to_the_end(sized: SizedInput, lookup: Use) -> bool:
    """`frames[lengths - 1]` picks the last of each sequence."""
    one_less = (lookup.scale, lookup.offset, lookup.lowest_offset) == (1, -1, -1)
    return one_less and _is_one_per_row(sized) and not is_weight(sized, lookup)


def _is_one_per_row(sized: SizedInput) -> bool:
    return len(sized.shape) <= 1 or sized.size == sized.shape[0]


def _is_length(sized: SizedInput) -> bool:
    named = _has(sized, "(seq)?len(gth)?s?|ilens") and not _has(sized, "scales?|penalty")
    return named and _is_one_per_row(sized)


def _has(sized: SizedInput, pattern: str) -> bool:
    return bool(re.search(rf"(^|_)({pattern})(_|$)", _words(sized)))


def _first_ordinary_id(sized: SizedInput, table: IndexRange) -> int:
    """An id that the graph looks out for at the start of the table is padding, which takes no position."""
    tests = [use for use in sized.uses if Holds.MATCHED in use.facts and (use.scale, use.offset) == (1, 0)]
    compared = [sized.operand_value(use, 1 - use.position) for use in tests]
    special = [value.item() for value in compared if value is not None and value.size == 1]
    return max([table.low, *(int(each) + 1 for each in special if 0 <= each < table.low + table.count // 4)])


def _distinct_indices(sized: SizedInput, table: IndexRange, use: Use, indexes: Indexes) -> ArrayLike:
    """A scatter to one place twice has no defined result, so these count up along the scattered axis."""
    rows = table.count
    if not sized.shape or not sized.size:
        return np.full(sized.shape, table.low)
    counts: Array
    if indexes.tuples:
        depth = sized.shape[-1]
        place_values = float(rows) ** np.minimum(np.arange(depth)[::-1], 3)
        counts = (np.arange(sized.size // depth)[:, None] // place_values).reshape(sized.shape)
    else:
        axis = use.attribute(str(indexes.axis)) % len(sized.shape)
        counts = np.arange(sized.shape[axis]).reshape(-1, *(1,) * (len(sized.shape) - axis - 1))
    return table.low + counts % rows


def _by_name(sized: SizedInput) -> Contents | None:
    has, dtype = partial(_has, sized), sized.input.dtype
    if has("masks?"):
        # PyTorch's padding masks are true where a token is left out.
        return filled(0 if has("padding|pad") and not dtype.is_float else 1)
    if has("use_cache|use_past"):
        return filled(sized.past_length() > 0)
    if _is_one_per_row(sized):
        if has("sr|sampl(e|ing)_?rate"):
            return filled(_SAMPLE_RATE)
        if _is_length(sized):
            past, length = sized.past_length(), sized.sequence_length()
            if has("past|cache"):
                return filled(past)
            return filled((length or 1) + (past if has("total") else 0))
        if has("offset|start_pos"):
            return filled(sized.past_length())
        if has("scales?|scale_factor|speed|temperature|penalty|top_p|top_k"):
            return filled(1)
    if has("scales?|var|variance|std|sigma"):
        return Uniform(0.5, 1.5)
    if has("(im|image|orig|target|orig_im|orig_target)_(shape|sizes?|info)") and sized.shape[-1:] == (2,):
        images = [shape for shape in sized.binding.shapes.values() if len(shape) == 4]
        return Exact(lambda: images[0][2:]) if images else filled(224)
    return None


def _by_type(sized: SizedInput) -> Contents:
    dtype = sized.input.dtype
    if dtype.is_float:
        return Normal()
    if sized.size == 1 and len(sized.shape) <= 1:
        return filled(1)
    if dtype.bits <= 8:
        return Uniform(dtype.limits[0], dtype.limits[1] + 1)
    return Uniform(0, 2)  # inside any table that the search for its uses did not reach


def _words(sized: SizedInput) -> str:
    """The input's name in lower case, with `_` between its words."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", sized.input.name)).lower()
