"""The primitive that extends a key or value cache whose batch entries differ in length."""

from collections.abc import Iterator
from dataclasses import dataclass

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import for_each


@dataclass(eq=False, kw_only=True)
class CacheAppend(Step):
    """All are [batch, head, position, feature] but `lengths`, an int32 [batch] that counts `fresh` in.

    If `out` is `past` with more positions, in the same place, only the `fresh` rows are written.
    """

    primitive = "cache append"

    past: Tensor
    fresh: Tensor
    lengths: Tensor
    out: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.fresh, self.lengths) if self.in_place else (self.past, self.fresh, self.lengths)

    @property
    def in_place(self) -> bool:
        return self.out.storage is self.past.storage

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        written = self.fresh if self.in_place else self.out
        params = {
            "past": {"address": self.past, "strides": self.past.strides},
            "fresh": {"address": self.fresh, "strides": self.fresh.strides},
            "lengths": self.lengths,
            "result": {"address": self.out, "strides": self.out.strides},
            "sizes": written.shape,
            "rows": self.out.shape[2],
            "past_rows": self.past.shape[2],
            "fresh_rows": self.fresh.shape[2],
        }
        yield for_each(
            "cache_append", written.size, params, {"BITS": self.out.dtype.bits, "IN_PLACE": self.in_place}
        )

    def describe_fault(self, value: int) -> str:
        shortest = self.fresh.shape[2]
        longest = min(shortest + self.past.shape[2], self.out.shape[2])
        return f"a sequence's length is {value}, and its past and new tokens make {shortest} to {longest}"


def append_to_cache(b: Builder, past: Tensor, fresh: Tensor, lengths: Tensor, capacity: int) -> Tensor:
    """Each entry's past rows, then its `fresh` ones, which end at its length, then zeros up to `capacity`."""
    shape = (*fresh.shape[:2], capacity, fresh.shape[3])
    out = b.grown_cache(past, shape) or b.empty(shape, fresh.dtype)
    b.emit(CacheAppend(past=past, fresh=fresh, lengths=b.contiguous(lengths), out=out))
    return out
