"""Chooses what each input holds: by what the graph does with it first, and by its name second."""

import re

import numpy as np
from numpy.typing import ArrayLike

from arenascope.inputs.operands import by_operand
from arenascope.inputs.site import Contents, Exact, Normal, Site, Uniform, filled
from arenascope.inputs.tables import IndexRange, index_range, is_weight
from arenascope.ir.dtype import Array

_SAMPLE_RATE = 16_000  # the one rate that nearly all speech models take


def choose(site: Site) -> Contents:
    table = index_range(site)
    if _is_positions(site):
        unchecked = table is None or table.use is None  # planning finds the size of a computed table
        bounds = (site.past_length(), _positions_end(site) - 1) if unchecked else None
        return Exact(lambda: _positions(site, table), bounds)
    if table:
        return _indices(site, table)
    structural, named = by_operand(site), _by_name(site)
    if isinstance(structural, Uniform) and isinstance(named, Exact) and site.input.dtype.is_float:
        return named  # the graph says only that a `speed` is positive
    return structural or named or _by_type(site)


def position_overflow(site: Site) -> str | None:
    """Why the sizes are too large for the model's table of positions. They are data, so no plan sees it."""
    if not site.size or not _is_positions(site):
        return None
    table = index_range(site)
    chosen = any(isinstance(size, str) for size in (site.past_label(), *(site.input.axes or ())[-1:]))
    if (
        not (chosen and table and table.use and is_weight(site, table.use))
        or _positions_end(site) <= table.count
    ):
        return None
    return (
        f"{site.input.name} would count to {table.low + _positions_end(site) - 1}, "
        f"and the table in node {table.use.node.names[0]} has room for {table.count} positions."
    )


def _is_positions(site: Site) -> bool:
    named = re.search(r"(^|_)(position_ids?|positions?|pos_ids?|input_pos)$", _words(site))
    return bool(named) and site.input.dtype.is_integer


def _positions_end(site: Site) -> int:
    return site.past_length() + (site.shape[-1] if site.shape else 1)


def _positions(site: Site, table: IndexRange | None) -> ArrayLike:
    counts = np.arange(site.past_length(), _positions_end(site)).reshape(site.shape[-1:])
    if table is None or table.use is None:
        return counts
    if _positions_end(site) > table.count:  # what looked like a past is a cache's whole capacity
        counts = (counts - site.past_length()) % table.count
    return table.low + counts


def _indices(site: Site, table: IndexRange) -> Contents:
    if any(use.node.op_type.startswith("Scatter") and use.position == 1 for use in site.uses):
        return Exact(lambda: _distinct_indices(site, table))
    if table.use is None:  # the table's size is unknown, so a name says more, as for a mask or a length
        return by_operand(site) or filled(table.low)
    return Uniform(_first_ordinary_id(site, table), table.high, whole=True)


def _first_ordinary_id(site: Site, table: IndexRange) -> int:
    """An id that the graph looks out for at the start of the table is padding, which takes no position."""
    tests = [use for use in site.uses if use.node.op_type == "Equal" and (use.scale, use.offset) == (1, 0)]
    compared = [site.operand_value(use, 1 - use.position) for use in tests]
    special = [value.item() for value in compared if value is not None and value.size == 1]
    return max([table.low, *(int(each) + 1 for each in special if 0 <= each < table.low + table.count // 4)])


def _distinct_indices(site: Site, table: IndexRange) -> ArrayLike:
    """A scatter to one place twice has no defined result, so these count up along the scattered axis."""
    node = next(use.node for use in site.uses if use.node.op_type.startswith("Scatter") and use.position == 1)
    rows = table.count
    if not site.shape or not site.size:
        return np.full(site.shape, table.low)
    counts: Array
    if node.op_type == "ScatterND":
        depth = site.shape[-1]
        place_values = float(rows) ** np.minimum(np.arange(depth)[::-1], 3)
        counts = (np.arange(site.size // depth)[:, None] // place_values).reshape(site.shape)
    else:
        axis = node.attributes.get("axis", 0) % len(site.shape)
        counts = np.arange(site.shape[axis]).reshape(-1, *(1,) * (len(site.shape) - axis - 1))
    return table.low + counts % rows


def _by_name(site: Site) -> Contents | None:
    words, dtype = _words(site), site.input.dtype

    def has(pattern: str) -> bool:
        return bool(re.search(rf"(^|_)({pattern})(_|$)", words))

    if has("masks?"):
        # PyTorch's padding masks are true where a token is left out.
        return filled(0 if has("padding|pad") and not dtype.is_float else 1)
    if has("use_cache|use_past"):
        return filled(site.past_length() > 0)
    if len(site.shape) <= 1 or site.size == site.shape[0]:
        if has("sr|sampl(e|ing)_?rate"):
            return filled(_SAMPLE_RATE)
        if has("(seq)?len(gth)?s?|ilens") and not has("scales?|penalty"):
            past, length = site.past_length(), site.sequence_length()
            if has("past|cache"):
                return filled(past)
            return filled((length or 1) + (past if has("total") else 0))
        if has("offset|start_pos"):
            return filled(site.past_length())
        if has("scales?|scale_factor|speed|temperature|penalty|top_p|top_k"):
            return filled(1)
    if has("scales?|var|variance|std|sigma"):
        return Uniform(0.5, 1.5)
    if has("(im|image|orig|target|orig_im|orig_target)_(shape|sizes?|info)") and site.shape[-1:] == (2,):
        images = [shape for shape in site.binding.shapes.values() if len(shape) == 4]
        return Exact(lambda: images[0][2:]) if images else filled(224)
    return None


def _by_type(site: Site) -> Contents:
    dtype = site.input.dtype
    if dtype.is_float:
        return Normal()
    if site.size == 1 and len(site.shape) <= 1:
        return filled(1)
    if dtype.bits <= 8:
        return Uniform(dtype.limits[0], dtype.limits[1] + 1)
    return Uniform(0, 2)  # inside any table that the search for its uses did not reach


def _words(site: Site) -> str:
    """The input's name in lower case, with `_` between its words."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", site.input.name)).lower()
