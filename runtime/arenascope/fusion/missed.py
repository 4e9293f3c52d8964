"""Finds the attention that stayed unfused, and notes on its softmax why."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from arenascope.cancellation import check_cancelled
from arenascope.fusion.flow import Flow
from arenascope.ir.step import Miss, Step
from arenascope.ir.tensor import Storage
from arenascope.kernels.elementwise import Elementwise
from arenascope.kernels.integer_product import IntegerMatmul
from arenascope.kernels.matmul import Matmul
from arenascope.kernels.softmax import Softmax

_MAX_STORAGES = 32  # on either side of a softmax


class NotFusedError(Exception):
    """Its text goes on from the name of the node that is in the way, which is the last one matched."""


def note_missed_attention(flow: Flow, obstacles: Mapping[int, tuple[Step, str]]) -> None:
    """`obstacles` has what stopped the match from each matmul. Most of those never led to a softmax."""
    for softmax in flow.steps.values():
        if not isinstance(softmax, Softmax):
            continue
        check_cancelled()
        before = _path(flow, softmax.x.storage, flow.writers, lambda step: [t.storage for t in step.reads])
        after = before and _path(
            flow, softmax.out.storage, flow.readers, lambda step: [step.writes[0].storage]
        )
        if before and after:
            first = flow.steps[before[0]]
            step, reason = obstacles.get(before[0], (first, "does not multiply 16 or 32-bit floats"))
            node = step.nodes[0] if step.nodes else step.primitive
            softmax.missed = Miss("attention", node, reason, (*before[1], *after[1]))


def _path(
    flow: Flow,
    start: Storage,
    steps_at: Callable[[Storage], Sequence[int]],
    beyond: Callable[[Step], Iterable[Storage]],
) -> tuple[int, list[Storage]] | None:
    """The nearest product that elementwise steps lead to, and the storages on the way."""
    paths, seen = [[start]], {start}
    for path in paths:
        for at in steps_at(path[-1])[:_MAX_STORAGES]:
            step = flow.steps[at]
            if isinstance(step, Matmul | IntegerMatmul):
                return at, path
            for storage in beyond(step) if isinstance(step, Elementwise) else ():
                if storage not in seen and len(seen) < _MAX_STORAGES:
                    seen.add(storage)
                    paths.append([*path, storage])
    return None
