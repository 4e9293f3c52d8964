"""Feeds and results that the device copies straight from and to their arrays, with no copy on the host."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic

from arenascope.execution.transfers import Key, Span, Transfers
from arenascope.ir.dtype import Array
from arenascope.units import MIB
from arenascope.vk.borrowing import borrow
from arenascope.vk.commands import Move
from arenascope.vk.device import Device
from arenascope.vk.memory import Buffer
from arenascope.vk.stream import Stream

_SMALLEST = MIB  # below this, a copy costs less than pinning the pages
_MOST_AT_ONCE = 64 * MIB  # beyond this, the staging ring keeps the bus as busy


def worth_lending(device: Device, spans: Sequence[Span[Key]]) -> list[Span[Key]]:
    large = [span for span in spans if span.nbytes >= _SMALLEST and not span.buffer.on_host]
    return large if device.physical.borrows_pages and sum(s.nbytes for s in large) <= _MOST_AT_ONCE else []


class Loans(Generic[Key]):
    """The arrays that one run lends. `end` follows each `begin`, also after a failure."""

    def __init__(self, device: Device, stream: Stream, transfers: Transfers) -> None:
        self._device, self._stream, self._transfers = device, stream, transfers
        self._loans: list[tuple[Span[Key], Future[tuple[Buffer, int] | None]]] = []
        self._submit = 0

    def begin(self, spans: Sequence[Span[Key]], array: Callable[[Key], Array]) -> None:
        """Threads pin their pages."""
        for span in spans:
            self._loans.append((span, self._transfers.threads.submit(borrow, self._device, array(span.key))))

    def submit_copies(self, *, to_device: bool) -> list[Span[Key]]:
        """Returns the spans that the driver refused, which must go through the staging buffer."""
        moves: list[Move] = []
        for span, loan in self._loans:
            if host := loan.result():
                place = span.buffer, span.offset
                moves.append((host, place, span.nbytes) if to_device else (place, host, span.nbytes))
        if moves:
            self._submit = self._transfers.submit_moves(moves)
        return [span for span, loan in self._loans if not loan.result()]

    def end(self) -> None:
        """Once the copies are made."""
        while self._loans:
            self._stream.wait(self._submit)
            failed = self._loans[-1][1].exception()
            loan = self._loans.pop()[1]
            if not failed and (host := loan.result()):
                host[0].free()
