"""A placed plan, as the session runs it."""

from dataclasses import dataclass

from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor


@dataclass(eq=False, kw_only=True)
class Literal(Step):
    """Copies a storage's host `data` into the arena. The session records it as a transfer."""

    primitive = "literal"

    out: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return ()

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)


@dataclass(frozen=True, eq=False)
class Segment:
    """Steps that run without the host. A plan has one, and one more for each read-back of a device result.

    Offsets are into one linear arena. Where that is split into blocks, no storage crosses a multiple of the
    block size. Storages of no bytes have an offset too, and no step writes only such storages.
    """

    steps: tuple[Step, ...]
    barriers: tuple[bool, ...]  # for each step, whether it must wait for those before it
    offsets: dict[Storage, int]  # of every storage here that is no weight
    feeds: dict[str, Storage]  # graph inputs to upload first; only the first segment has any
    carried: tuple[Storage, ...]  # written by earlier segments and still needed: growth must keep them
    results: tuple[Tensor, ...]  # to hand to the host afterwards: `known`, or contiguous in the arena
    required_bytes: int
