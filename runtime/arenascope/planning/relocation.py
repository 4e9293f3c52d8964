"""Moving what earlier segments left in the arena. They placed it without knowing what would follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from arenascope.cancellation import checked, checked_sort
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.elementwise import Reinterpretation
from arenascope.kernels.operations import Domain
from arenascope.planning.lifetimes import Lifetime


@dataclass(eq=False, kw_only=True)
class Move(Reinterpretation):
    """Copies a storage to its new place. Its operand is a stand-in for the same storage at the old one."""

    primitive = "move"

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        return ()


def with_moves(
    steps: Sequence[Step], lifetimes: Sequence[Lifetime], pinned: Mapping[Storage, int]
) -> tuple[list[Step], dict[Storage, int]]:
    """The steps after moves that free the `pinned` storages, lowest first, and what is pinned instead."""
    staying = {x.storages[0] for x in checked(lifetimes) if x.last >= 0}
    moves: list[Step] = []
    places = {}
    for storage, offset in checked(checked_sort(pinned.items(), lambda item: item[1])):
        old = storage
        if storage in staying and storage.nbytes and storage.dtype.bits >= 8 and not storage.on_host:
            old = Storage(storage.name, storage.dtype, storage.shape, storage.kind)
            out, source = (Tensor(each, (prod(storage.shape),)) for each in (storage, old))
            moves.append(Move(out=out, expression=source, domain=Domain.INT, nodes=(storage.name,)))
        places[old] = offset
    return [*moves, *steps], places
