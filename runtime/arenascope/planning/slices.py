"""Lowers the nodes that `slicing/` puts into a graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from arenascope.ir.segment import LoopStart, SlicesStart
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.builder import Builder, UnrepeatableError
from arenascope.kernels.operations import domain_of
from arenascope.kernels.transfer import Transfer, transferred
from arenascope.ops.registry import FUSED, op
from arenascope.planning.arrangement import arrange_trip
from arenascope.planning.repetition import Repeat, Track
from arenascope.slicing import SLICES, TRANSFER, Cut, Division, Result


class SliceBody(Protocol):
    @property
    def optimize(self) -> bool: ...

    def trip(self, state: Sequence[Tensor], parts: Sequence[Tensor]) -> list[Tensor]: ...


@dataclass(eq=False, kw_only=True)
class _Trimmed(Transfer):
    """Writes a slice's result without its halos."""

    cut: Cut


@dataclass(eq=False, kw_only=True)
class Slices(Repeat):
    division: Division
    described: Result

    def _start(self, stacked: tuple[Tensor, ...]) -> LoopStart:
        name, shape, cut, _ = self.described
        size = cut.shortened(shape, self.division.removed)[cut.side.axis]
        return SlicesStart(
            nodes=self.nodes,
            stacked=stacked,
            count=self.trips,
            tensor=name,
            axis=cut.side.axis,
            size=size,
            extent=shape[cut.side.axis],
        )

    def _moved(self, step: Step, trip: int) -> Step:
        if isinstance(step, _Trimmed) and step.out.storage in self.tracks:
            _, start, count = self.division.given(step.cut, trip)
            out, source = (x.narrow(step.cut.side.axis + 1, start, count) for x in (step.out, *step.reads))
            step = replace(step, out=out, expression=source)
        return super()._moved(step, trip)


@op(TRANSFER, domain=FUSED)
def transfer(b: Builder, x: Tensor, *, to_host: bool) -> Tensor:
    return transferred(b, x, to_host=to_host)


@op(SLICES, domain=FUSED)
def slices(
    b: Builder,
    *operands: Tensor,
    each: SliceBody,
    division: Division,
    cuts: Sequence[Cut],
    results: Sequence[Result],
) -> list[Tensor]:
    tracks: dict[Storage, Track] = {}

    def first_part(whole: Tensor, cut: Cut) -> tuple[Tensor, Callable[[int], int]]:
        """With the runs ahead of the cut on an axis of their own."""
        stand_in = Storage(whole.storage.name, whole.dtype, whole.storage.shape)
        view = _split(Tensor(stand_in, whole.shape, whole.strides, whole.offset), cut)
        shift = partial(_shift, division, cut, view.strides[cut.side.axis + 1])
        tracks[stand_in] = Track(whole, shift)
        return view.narrow(cut.side.axis + 1, 0, division.taken(cut, 0).length), shift

    def operand_part(x: Tensor, cut: Cut) -> Tensor:
        shape = cut.shortened(x.shape, division.removed)
        if not x.strides[cut.side.axis]:
            return x.narrow(cut.side.axis, 0, shape[cut.side.axis])
        part, shift = first_part(x, cut)
        # An operator may go by whether an offset is even.
        is_uneven = any(shift(trip) % 2 for trip in (1, division.count - 1)) and not x.storage.on_host
        return b.reshape(b.copy(part.unbroadcast()).expand(part.shape) if is_uneven else part, shape)

    wholes = []
    with b.aside() as steps:
        made = each.trip((), list(map(operand_part, operands, cuts)))
        for part, (name, shape, cut, on_host) in zip(made, results, strict=True):
            if part.shape != cut.shortened(shape, division.removed):
                raise UnrepeatableError
            b.begin(b.nodes, name)
            wholes.append(whole := b.on_device(shape, part.dtype))
            whole.storage.on_host = on_host
            out, source, domain = first_part(whole, cut)[0], _split(part, cut), domain_of(part.dtype)
            if any(cut.halo) or on_host or part.known:
                b.emit(_Trimmed(out=out, expression=source, domain=domain, cut=cut))
            else:
                b.assign(out, source)
    body = arrange_trip(steps, (), tracks.keys()) if each.optimize else steps
    b.emit(Slices(trips=division.count, body=body, tracks=tracks, division=division, described=results[-1]))
    return wholes


def _split(x: Tensor, cut: Cut) -> Tensor:
    axis, outer = cut.side
    extent, stride = x.shape[axis] // outer, x.strides[axis]
    shape = (*x.shape[:axis], outer, extent, *x.shape[axis + 1 :])
    strides = (*x.strides[:axis], stride * extent, stride, *x.strides[axis + 1 :])
    return Tensor(x.storage, shape, strides, x.offset)


def _shift(division: Division, cut: Cut, stride: int, trip: int) -> int:
    return division.taken(cut, trip).whole * stride
