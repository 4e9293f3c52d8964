"""Valid contents for an input that an operator reads as a length, a shape, a scale or the like."""

import math
from collections.abc import Callable

import numpy as np

from arenascope.inputs.sized import Contents, Exact, SizedInput, Uniform, filled
from arenascope.inputs.uses import Use
from arenascope.ops.operands import MODEST, Fact, Flow, Holds, Usually, Within
from arenascope.ops.registry import operator_of

Rule = Callable[[SizedInput, Use], Contents | None]

_RULES: dict[Holds, Rule] = {}


def by_operand(sized: SizedInput) -> Contents | None:
    """What the nearest operator that cares asks for."""
    for use in sized.uses:
        for fact in use.facts:
            if (contents := _asked(sized, use, fact)) and _applies(sized, use, contents):
                return contents
    return None


def _asked(sized: SizedInput, use: Use, fact: Fact) -> Contents | None:
    if isinstance(fact, Within):
        return Uniform(fact.low, fact.high)
    if isinstance(fact, Usually):
        return filled(fact.value)
    return _RULES[fact](sized, use) if isinstance(fact, Holds) and fact in _RULES else None


def _applies(sized: SizedInput, use: Use, contents: Contents) -> bool:
    """An exact rule speaks of a whole operand, so it says little of an input that is only a part of one."""
    if not isinstance(contents, Exact):
        return use.exact
    return use.exact and use.scale == 1 and use.offset == 0


def _rule(*meanings: Holds) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(meanings, rule))
        return rule

    return register


@_rule(Holds.BASE)
def _base(sized: SizedInput, use: Use) -> Contents | None:
    exponent = sized.operand_value(use, 1)
    whole = exponent is not None and bool(np.all((exponent >= 0) & (exponent == np.floor(exponent))))
    return None if whole else Uniform(0.5, 1.5)


@_rule(Holds.BRANCH_CONDITION)
def _branch(sized: SizedInput, use: Use) -> Contents:
    # A merged decoder takes the branch with the cache exactly when there is a past.
    return filled(sized.past_length() > 0 if "cache" in sized.input.name.lower() else True)


@_rule(Holds.STEP_COUNTS)
def _steps(sized: SizedInput, use: Use) -> Contents:
    data = sized.operand_shape(use, 0)
    attributes = use.node.attributes
    axis = 1 if attributes.get("layout") or attributes.get("time_axis") else 0
    return filled(data[axis] if data and axis < len(data) else sized.sequence_length() or 1)


@_rule(Holds.TOTAL_LENGTH, Holds.LAST_POSITION)
def _total_length(sized: SizedInput, use: Use) -> Contents:
    query = sized.operand_shape(use, 0)
    length = query[1] if query and len(query) == 3 else sized.sequence_length() or 1
    total = sized.past_length() + length
    return filled(total - 1 if Holds.LAST_POSITION in use.facts else total)


@_rule(Holds.KEY_LENGTHS, Holds.KEY_MASK, Holds.TOKEN_MASK)
def _attention_mask(sized: SizedInput, use: Use) -> Contents | None:
    if Holds.KEY_LENGTHS in use.facts or (len(sized.shape) == 1 and sized.input.dtype.is_integer):
        keys = None if Holds.TOKEN_MASK in use.facts else sized.operand_shape(use, 1)
        return filled(
            keys[-2] if keys and len(keys) > 2 else sized.past_length() + (sized.sequence_length() or 1)
        )
    return None if sized.input.dtype.is_float else filled(1)


@_rule(Holds.COMPARED)
def _compared_with_positions(sized: SizedInput, use: Use) -> Contents | None:
    """`range(length) < lengths[:, None]` makes a mask of lengths."""
    if len(sized.shape) != 1 or not sized.input.dtype.is_integer:
        return None
    node = sized.index.producer(sized.index.source(use.operand(1 - use.position), Flow.MOVED))
    counts = node is not None and any(Holds.RANGE_END in facts for facts in operator_of(node).input_facts)
    length = sized.sequence_length()
    return filled(length) if counts and length is not None else None


@_rule(Holds.NEW_SHAPE)
def _new_shape(sized: SizedInput, use: Use) -> Contents | None:
    data, result = sized.operand_shape(use, 0), sized.result_shape(use)
    if not _is_whole(sized, use):
        return None
    if (
        result is not None
        and len(result) == sized.size
        and (data is None or math.prod(data) == math.prod(result))
    ):
        return Exact(lambda: result)
    leading = data or ()
    return sized.listing(lambda count: [*(leading + (1,) * count)[: count - 1], -1][:count])


@_rule(Holds.BROADCAST_SHAPE, Holds.FILLED_SHAPE, Holds.RESIZED_SHAPE)
def _target_shape(sized: SizedInput, use: Use) -> Contents | None:
    data, result = sized.operand_shape(use, 0), sized.result_shape(use)
    if not _is_whole(sized, use):
        return filled(MODEST) if Holds.BROADCAST_SHAPE not in use.facts else None
    if result is not None and len(result) == sized.size:
        return Exact(lambda: result)
    if Holds.BROADCAST_SHAPE in use.facts:
        return filled(1)
    if data and len(data) == sized.size and Holds.RESIZED_SHAPE in use.facts:
        return Exact(lambda: data)
    return sized.listing(lambda count: [1 if axis < count - 2 else MODEST for axis in range(count)])


@_rule(Holds.GRID_SHAPE)
def _grid_size(sized: SizedInput, use: Use) -> Contents:
    batch, *_ = sized.operand_shape(use, 0) or (1,)
    return sized.listing(lambda count: [MODEST if axis else batch for axis in range(count)])


@_rule(Holds.REGION)
def _whole_region(sized: SizedInput, use: Use) -> Contents:
    return sized.listing(lambda count: np.arange(count) >= count // 2)


@_rule(Holds.SCALES)
def _scales(sized: SizedInput, use: Use) -> Contents:
    return sized.listing(lambda count: [1 if axis < count - 2 else 2 for axis in range(count)])


@_rule(Holds.SLICE_ENDS)
def _ends(sized: SizedInput, use: Use) -> Contents:
    data = sized.operand_shape(use, 0)
    return filled(max(data) if data else sized.sequence_length() or 1)


@_rule(Holds.AXES)
def _axes(sized: SizedInput, use: Use) -> Contents:
    return sized.listing(np.arange)


@_rule(Holds.AXES_OF_SIZE_ONE)
def _squeezed_axes(sized: SizedInput, use: Use) -> Contents:
    ones = [axis for axis, size in enumerate(sized.operand_shape(use, 0) or ()) if size == 1]
    return sized.listing(lambda count: ones[:count] if len(ones) >= count else np.arange(count))


@_rule(Holds.PART_SIZES)
def _parts(sized: SizedInput, use: Use) -> Contents | None:
    data, axis = sized.operand_shape(use, 0), use.attribute("axis")
    if not data or not -len(data) <= axis < len(data):
        return None
    return sized.listing(lambda count: (data[axis] + np.arange(count)) // max(count, 1))


@_rule(Holds.HOW_MANY)
def _how_many(sized: SizedInput, use: Use) -> Contents:
    data, axis = sized.operand_shape(use, 0), use.attribute("axis")
    if not data or not -len(data) <= axis < len(data):
        return filled(1)
    result = sized.result_shape(use)
    return filled(min(data[axis], result[axis] if result and len(result) == len(data) else MODEST))


def _is_whole(sized: SizedInput, use: Use) -> bool:
    return len(sized.shape) == 1 and sized.index.origin(use.node.inputs[use.position]) == sized.input.name
