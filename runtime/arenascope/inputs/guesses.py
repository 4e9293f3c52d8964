"""First guesses at a model's sizes, from names and places alone. Planning then confirms or corrects them."""

import re

from arenascope.inputs.signature import Input, Signature, is_made_up, is_past
from arenascope.inputs.uses import GraphIndex
from arenascope.ops.operands import Capacity, Rank

LENGTH = 32
IMAGE = 224  # like LENGTH a multiple of 32, which networks that halve their input five times need
_FEATURE_MAP = 64
_SECOND_OF_SOUND = 16_000

_BATCH = re.compile(r"batch|^(bs|bsz|beams?|num_beams)$", re.IGNORECASE)
_CAPACITY = re.compile(r"max_?(seq|cache|len)|capacity", re.IGNORECASE)
_SEQUENCE = re.compile(r"seq|len|time|token|frame|step|phoneme", re.IGNORECASE)
_CHANNELS = re.compile(r"chan|^c$", re.IGNORECASE)
_STATE = re.compile(r"(^|[\W_])(state|h|c|hx|cx|cell)_?(in|n|\d+)?$", re.IGNORECASE)
_SOUND = re.compile(r"samples|audio|wav|pcm|input_values", re.IGNORECASE)


def guess_size(signature: Signature, index: GraphIndex, dimension: str) -> int:
    places = signature.places(dimension)
    if capacity := _capacity(index, places):
        return capacity
    name = "" if is_made_up(dimension) else dimension
    if _BATCH.search(name):
        return 1
    if _CAPACITY.search(name):
        return 4 * LENGTH
    if is_past(name):
        return 0
    if not places:
        return LENGTH  # named only inside an expression
    if any(axis == 0 and len(each.axes or ()) > 1 for each, axis in places) and not _SEQUENCE.search(name):
        return 1
    each, axis = places[0]
    rank = len(each.axes or ())
    if not name and rank == 3 and axis == 1 and _STATE.search(each.name):
        return 1  # layers, batch and units
    if _CHANNELS.search(name):
        return 3 if rank >= 4 else 1
    if rank >= 4 and is_past(each.name) and axis == rank - 2 and not name:
        return 0
    if rank >= 4 and not _SEQUENCE.search(name):
        return _image_size(each, axis)
    if axis == rank - 1 and (_SOUND.search(name) or (rank <= 2 and _SOUND.search(each.name))):
        return _SECOND_OF_SOUND
    return LENGTH


def is_sequence(dimension: str) -> bool:
    return not is_made_up(dimension) and bool(_SEQUENCE.search(dimension)) and not _BATCH.search(dimension)


def guess_rank(index: GraphIndex, name: str) -> int | None:
    """The rank that an operator which reads the input demands, if one does."""
    for use in index.uses(name):
        rank = use.fact(Rank)
        if rank is None or index.origin(use.operand(use.position)) != name:
            continue
        if not rank.listing:
            return rank.count
        if weight := index.constants.get(use.operand(rank.like)):
            return len(weight.shape)
        if isinstance(entries := use.node.attributes.get(rank.listing), tuple):
            return rank.count + len(entries)
    return None


def _capacity(index: GraphIndex, places: list[tuple[Input, int]]) -> int:
    """The room that operators ask for, if these are the lengths of caches."""
    sizes = [
        capacity.size(use.node.attributes)
        for each, axis in places
        for use in index.uses(each.name)
        if (capacity := use.fact(Capacity)) and capacity.axis == axis
    ]
    return max(sizes, default=0)


def _image_size(image: Input, axis: int) -> int:
    axes = image.axes or ()
    channels_last = axes[-1] in (1, 3, 4) and axes[1] not in (1, 3)
    channel_axis = len(axes) - 1 if channels_last else 1
    channels = axes[channel_axis]
    if axis == channel_axis:
        return 3
    if len(axes) > 4:
        return LENGTH
    return _FEATURE_MAP if isinstance(channels, int) and channels > 3 else IMAGE
