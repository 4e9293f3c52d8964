"""How an axis passes through the operators of `shape.py`."""

from collections.abc import Iterator

from arenascope.ops.lanes import Application, Lane, Measure, inserted
from arenascope.ops.windows import Reach

_OPEN_END = 2**31 - 1  # exporters write the largest int32 or int64 for a slice that runs to the end


def measured(call: Application) -> Iterator[Measure]:
    told = range(call.rank)[call.argument("start") : call.argument("end")]
    return (Measure(axis, told.index(axis) if axis in told else None) for axis in range(call.rank))


def reshaped(call: Application) -> Iterator[Lane]:
    """Any axis may land in any other, unless a 0 copies its size to a third."""
    wanted = call.argument("shape")
    copied = [] if call.argument("allowzero") else [axis for axis, size in enumerate(wanted) if size == 0]
    for source in range(call.rank):
        for target, size in enumerate(wanted):
            if source == target or not (source in copied or target in copied):
                yield call.lane({0: source}, target, regrouped=True, stated=(1, target) if size > 0 else None)


def flattened(call: Application) -> Iterator[Lane]:
    split = len(range(call.rank)[: call.argument("axis")])
    return (call.lane({0: axis}, int(axis >= split), regrouped=True) for axis in range(call.rank))


def squeezed(call: Application) -> Iterator[Lane]:
    """Where no axes are named, the result's rank depends on the sizes."""
    named = call.axes("axes")
    dropped = named or [axis for axis, size in enumerate(call.inputs[0]) if size == 1]
    kept = [axis for axis in range(call.rank) if axis not in dropped]
    return (call.lane({0: axis}, count, restate=not named) for count, axis in enumerate(kept))


def unsqueezed(call: Application) -> Iterator[Lane]:
    return inserted(call, call.axes("axes", len(call.result)))


def transposed(call: Application) -> Iterator[Lane]:
    order = call.axes("perm") or range(call.rank)[::-1]
    return (call.lane({0: source}, target) for target, source in enumerate(order))


def expanded(call: Application) -> Iterator[Lane]:
    wanted = call.argument("shape")
    for axis in range(len(call.result)):
        entry = axis - len(call.result) + len(wanted)
        stated = (1, entry) if entry >= 0 and wanted[entry] > 1 else None
        yield call.lane(call.aligned(axis), axis, broadcast=frozenset([0]), stated=stated)


def tiled(call: Application) -> Iterator[Lane]:
    return (call.lane({0: axis}, axis) for axis, count in enumerate(call.argument("repeats")) if count == 1)


def cuts(call: Application) -> list[tuple[int, int, int, int]]:
    """The axis, start, end and step of each entry of a Slice."""
    starts, ends = call.argument("starts"), call.argument("ends")
    axes, steps = call.axes("axes") or range(len(starts)), call.argument("steps") or [1] * len(starts)
    return list(zip(axes, starts, ends, steps, strict=True))


def sliced(call: Application) -> Iterator[Lane]:
    """An end that spells out the size leaves the axis whole. Alone, 0:1 means the first position."""
    entries = cuts(call)
    axes = [axis for axis, *_ in entries]
    yield from (call.lane({0: axis}, axis) for axis in range(call.rank) if axis not in axes)
    for entry, (axis, start, end, step) in enumerate(entries):
        if start or step != 1:
            continue
        if end >= _OPEN_END:
            yield call.lane({0: axis}, axis)
        elif end == call.inputs[0][axis] and "ends" in call.names and (end > 1 or len(axes) > 1):
            yield call.lane({0: axis}, axis, stated=(call.position("ends"), entry))


def cropped(call: Application) -> Iterator[Reach]:
    """From a fixed start to an end that moves with the size, or that can be restated."""
    for entry, (axis, start, end, step) in enumerate(cuts(call)):
        if start < 0 or step < 1:
            continue
        if end < 0 or end >= call.inputs[0][axis]:
            yield Reach(axis, step, before=-start, after=start)
        elif step == 1 and "ends" in call.names:
            yield Reach(axis, before=-start, after=start, stated=(call.position("ends"), entry))
