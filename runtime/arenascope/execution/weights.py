"""A model's weights in device memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from arenascope.cancellation import check_cancelled
from arenascope.errors import ModelError
from arenascope.execution.transfers import SLOT_BYTES, Span, Transfers, slot_loads
from arenascope.ir.dtype import Array
from arenascope.ir.step import ALIGNMENT
from arenascope.ir.weight import Weight
from arenascope.units import round_up
from arenascope.vk.memory import Buffer, Ledger, Purpose

Progress = Callable[[int, int], object]
Places = dict[Weight, tuple[Buffer, int]]


def allocate_weights(weights: Sequence[Weight], ledger: Ledger, block_bytes: int) -> Places:
    """As few buffers as hold them, each weight in the first that has room. Empty weights get no place."""
    blocks: list[dict[Weight, int]] = []
    sizes: list[int] = []
    for weight in weights:
        if not weight.nbytes:
            continue
        index = next((i for i, size in enumerate(sizes) if size + weight.nbytes <= block_bytes), len(sizes))
        if index == len(sizes):
            blocks.append({})
            sizes.append(0)
        blocks[index][weight] = sizes[index]
        sizes[index] += round_up(weight.nbytes, ALIGNMENT)
    places: Places = {}
    for offsets, size in zip(blocks, sizes, strict=True):
        buffer = ledger.allocate(
            Purpose.WEIGHTS, size, counted_bytes=sum(weight.nbytes for weight in offsets)
        )
        places.update({weight: (buffer, offset) for weight, offset in offsets.items()})
    return places


def upload_weights(places: Places, transfers: Transfers, progress: Progress | None) -> None:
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
