"""Which steps must wait, found from overlapping byte ranges after placement."""

from collections.abc import Mapping, Sequence

from arenascope.cancellation import checked
from arenascope.ir.segment import LoopEnd
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor

_MAX_PENDING = 64  # more independent steps than this gain nothing, and comparing them all is quadratic

Range = tuple[int, int]


def find_barriers(steps: Sequence[Step], offsets: Mapping[Storage, int]) -> tuple[bool, ...]:
    def ranges(tensors: tuple[Tensor, ...]) -> list[Range]:
        return [(at, at + t.storage.nbytes) for t in tensors if (at := offsets.get(t.storage)) is not None]

    barriers = []
    read: list[Range] = []
    written: list[Range] = []
    for step in checked(steps):
        if isinstance(step, LoopEnd):  # it does nothing, and later trips touch the bytes of the first
            barriers.append(False)
            continue
        reads, writes = ranges(step.reads), ranges(step.writes)
        waits = len(written) > _MAX_PENDING or _overlap(reads + writes, written) or _overlap(writes, read)
        read, written = (reads, writes) if waits else (read + reads, written + writes)
        barriers.append(waits)
    return tuple(barriers)


def _overlap(these: list[Range], those: list[Range]) -> bool:
    for start, end in these:
        for other_start, other_end in those:
            if start < other_end and other_start < end:
                return True
    return False
