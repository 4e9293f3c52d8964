"""A model's weights in memory that the device can read."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from arenascope.cancellation import check_cancelled
from arenascope.errors import ModelError
from arenascope.execution.transfers import SLOT_BYTES, Span, Transfers, slot_loads
from arenascope.ir.dtype import Array
from arenascope.ir.step import ALIGNMENT
from arenascope.ir.weight import Weight
from arenascope.units import MIB, round_up
from arenascope.vk.memory import Buffer, Ledger, Purpose

Progress = Callable[[int, int], object]
Places = dict[Weight, tuple[Buffer, int]]

_HOST_BLOCK_BYTES = 64 * MIB  # so that taking weights out of one copies little


class WeightStore:
    """Each weight is in one place: on the device or, if it is `streamed`, in the host's memory."""

    def __init__(self, ledger: Ledger, transfers: Transfers, block_bytes: int) -> None:
        self._ledger = ledger
        self._transfers = transfers
        self._block_bytes = block_bytes
        self.places: Places = {}  # empty weights have none
        self.streamed: frozenset[Weight] | None = frozenset()  # None after a move that failed

    def load(self, weights: Sequence[Weight], progress: Progress | None, *, on_host: bool) -> None:
        filled = [weight for weight in weights if weight.nbytes]
        for block in self._blocks(filled, on_host=on_host):
            self.places |= self._allocate(block, on_host=on_host)
        self.streamed = frozenset(filled if on_host else ())
        _upload(self.places, self._transfers, progress)

    def unload(self) -> None:
        for buffer in {buffer for buffer, _ in self.places.values()}:
            self._ledger.free(buffer)
        self.places = {}

    def stream(self, streamed: frozenset[Weight]) -> None:
        """All pass through the host, so the device never holds more than before or after.

        The file is not read again. Whatever fails, each weight is still whole in some place.
        """
        self.streamed = None
        on_device = [weight for weight, (buffer, _) in self.places.items() if not buffer.on_host]
        self._move([weight for weight in on_device if weight in streamed], on_host=True)
        self._move([weight for weight in on_device if weight not in streamed], on_host=True)
        resident = [weight for weight in self.places if weight not in streamed]
        left = {self.places[weight][0] for weight in resident}
        self._move(resident, on_host=False)
        self._move([weight for weight, (buffer, _) in self.places.items() if buffer in left], on_host=True)
        self.streamed = streamed

    def _move(self, weights: Sequence[Weight], *, on_host: bool) -> None:
        for block in self._blocks(weights, on_host=on_host):
            check_cancelled()
            places = self._allocate(block, on_host=on_host)
            buffers = {where[weight][0] for where in (self.places, places) for weight in block}
            try:
                self._transfers.between([(self.places[w], places[w], w.nbytes) for w in block])
                self.places |= places
            finally:
                for buffer in buffers - {buffer for buffer, _ in self.places.values()}:
                    self._ledger.free(buffer)

    def _blocks(self, weights: Sequence[Weight], *, on_host: bool) -> list[list[Weight]]:
        """As few as hold them, each weight in the first that has room."""
        most = min(self._block_bytes, _HOST_BLOCK_BYTES) if on_host else self._block_bytes
        blocks: list[list[Weight]] = []
        sizes: list[int] = []
        for weight in weights:
            index = next((i for i, size in enumerate(sizes) if size + weight.nbytes <= most), len(sizes))
            if index == len(sizes):
                blocks.append([])
                sizes.append(0)
            blocks[index].append(weight)
            sizes[index] += round_up(weight.nbytes, ALIGNMENT)
        return blocks

    def _allocate(self, block: Sequence[Weight], *, on_host: bool) -> Places:
        *offsets, size = accumulate((round_up(weight.nbytes, ALIGNMENT) for weight in block), initial=0)
        purpose = Purpose.STREAMED if on_host else Purpose.WEIGHTS
        buffer = self._ledger.allocate(purpose, size, counted_bytes=sum(weight.nbytes for weight in block))
        return {weight: (buffer, offset) for weight, offset in zip(block, offsets, strict=True)}


def _upload(places: Places, transfers: Transfers, progress: Progress | None) -> None:
    """Only a few chunks are in host memory at a time."""
    total = sum(weight.nbytes for weight in places)

    def spans() -> Iterator[Span[Array]]:
        done = reported = 0
        for weight, (buffer, offset) in places.items():
            for start, chunk in _chunks(weight):
                check_cancelled()
                yield Span(chunk, chunk.nbytes, buffer, offset + start)
                done += chunk.nbytes
                if progress and done - reported >= SLOT_BYTES and done < total:
                    progress(done, total)
                    reported = done

    if progress:
        progress(0, total)
    transfers.upload(slot_loads(spans()), lambda chunk: chunk)
    if progress:
        progress(total, total)


def _chunks(weight: Weight) -> Iterator[tuple[int, Array]]:
    """With their positions. Contents of the wrong size must not spill into the next weight."""
    end = 0
    for chunk in weight.chunks(SLOT_BYTES):
        end += chunk.nbytes
        if end > weight.nbytes:
            break
        yield end - chunk.nbytes, np.ascontiguousarray(chunk)
    if end != weight.nbytes:
        raise ModelError(
            f"The data of the weight {weight.name} does not match its type and shape, "
            f"{weight.dtype} {list(weight.shape)}. The file may be damaged: export or download it again."
        )
