"""Which steps must wait, found from overlapping byte ranges after placement."""

from collections.abc import Mapping, Sequence

from arenascope.cancellation import checked
from arenascope.ir.segment import LoopEnd
from arenascope.ir.step import Step
from arenascope.ir.tensor import Kind, Storage, Tensor
from arenascope.kernels.elementwise import Elementwise

_MAX_PENDING = 16  # more independent steps than this gain nothing, and comparing them all is quadratic

Range = tuple[int, int, Storage]


def find_barriers(steps: Sequence[Step], offsets: Mapping[Storage, int]) -> tuple[bool, ...]:
    def ranges(tensors: tuple[Tensor, ...]) -> list[Range]:
        storages = [tensor.storage for tensor in tensors]
        return [(at, at + s.nbytes, s) for s in storages if (at := offsets.get(s)) is not None]

    in_parts = filled_in_parts(steps)
    barriers = []
    read: list[Range] = []
    written: list[Range] = []
    for step in checked(steps):
        if isinstance(step, LoopEnd):  # it does nothing, and later trips touch the bytes of the first
            barriers.append(False)
            continue
        reads, writes = ranges(step.reads), ranges(step.writes)
        rivals = (
            [each for each in written if each != writes[0]]
            if writes and writes[0][2] in in_parts
            else written
        )
        waits = len(written) > _MAX_PENDING or _overlap(reads, written) or _overlap(writes, read + rivals)
        read, written = (reads, writes) if waits else (read + reads, written + writes)
        barriers.append(waits)
    return tuple(barriers)


def filled_in_parts(steps: Sequence[Step]) -> set[Storage]:
    """Those of which each element is written once, as in a concatenation. Their writers may run together."""
    filled: dict[Storage, int] = {}
    several, otherwise_written = set(), set()
    for step in checked(steps):
        if type(step) is not Elementwise:
            otherwise_written.update([tensor.storage for tensor in step.writes])
            continue
        if (storage := step.out.storage) in filled:
            several.add(storage)
        filled[storage] = filled.get(storage, 0) + step.out.nbytes
    candidates = checked(list(several - otherwise_written))
    return {each for each in candidates if each.kind is not Kind.CACHE and filled[each] == each.nbytes}


def _overlap(these: list[Range], those: list[Range]) -> bool:
    for start, end, _ in these:
        for other_start, other_end, _ in those:
            if start < other_end and other_start < end:
                return True
    return False
