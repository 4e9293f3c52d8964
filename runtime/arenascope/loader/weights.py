"""Weights whose contents stay in the file until they are read."""

import io
from collections.abc import Iterator

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import TensorProto

from arenascope.errors import ModelError
from arenascope.ir.dtype import Array, DType, host_array
from arenascope.ir.weight import Weight
from arenascope.loader.blob import Blob, changed
from arenascope.loader.sniff import HEAD_BYTES, lfs_pointer
from arenascope.loader.wire import Span, sized_field

_DECODE_BYTES = 1 << 20
_KEPT_BYTES = 4096


class StoredWeight(Weight):
    """A weight that the file holds as the device does: little-endian, with 4-bit elements paired."""

    def __init__(self, name: str, dtype: DType, shape: tuple[int, ...], blob: Blob, offset: int) -> None:
        super().__init__(name, dtype, shape)
        self._blob = blob
        self._offset = offset
        self._kept: Array | None = None

    def read(self) -> Array:
        if self._kept is not None:
            return self._kept
        if problem := self.problem():
            raise ModelError(problem)
        raw = np.empty(self.nbytes, np.uint8)
        self._read_into(raw)
        array = host_array(raw, self.dtype, self.shape)
        if self.nbytes <= _KEPT_BYTES:  # shapes and axes, which every plan reads
            self._kept = array
        return array

    def chunks(self, max_bytes: int) -> Iterator[NDArray[np.uint8]]:
        if problem := self.problem():
            raise ModelError(problem)
        for start in range(0, self.nbytes, max_bytes):
            chunk = np.empty(min(max_bytes, self.nbytes - start), np.uint8)
            with self._blob.open() as stream:
                self._fill(stream, chunk, start)
            yield chunk

    def problem(self) -> str | None:
        try:
            size = self._blob.size()
            if size >= self._end and size > HEAD_BYTES:
                return None
            with self._blob.open() as stream:
                if pointer := lfs_pointer(stream.read(HEAD_BYTES)):
                    return f"{self._blob.name} is {pointer}"
        except ModelError as error:
            return str(error)
        if size >= self._end:
            return None
        return (
            f"{self._blob.name} is truncated: it has {size:,} bytes, and the weight {self.name} "
            f"ends at byte {self._end:,}. Download or copy it again."
        )

    @property
    def _end(self) -> int:
        return self._offset + self.nbytes

    def _read_into(self, raw: NDArray[np.uint8]) -> None:
        with self._blob.open() as stream:
            self._fill(stream, raw, 0)

    def _fill(self, stream: io.BufferedIOBase, raw: NDArray[np.uint8], start: int) -> None:
        stream.seek(self._offset + start)
        if stream.readinto(raw.data) != raw.size:
            raise changed(self._blob)


class VarintWeight(StoredWeight):
    """A weight that the file holds as protobuf integers of varying length, decoded a piece at a time."""

    def __init__(self, name: str, dtype: DType, shape: tuple[int, ...], blob: Blob, span: Span) -> None:
        super().__init__(name, dtype, shape, blob, span.offset)
        self._span = span

    def chunks(self, max_bytes: int) -> Iterator[NDArray[np.uint8]]:
        for piece in self._pieces():
            for start in range(0, piece.size, max_bytes):
                yield piece[start : start + max_bytes]

    @property
    def _end(self) -> int:
        return self._span.offset + self._span.length

    def _read_into(self, raw: NDArray[np.uint8]) -> None:
        start = 0
        for piece in self._pieces():
            raw[start : start + piece.size] = piece
            start += piece.size

    def _pieces(self) -> Iterator[NDArray[np.uint8]]:
        position, decoded = 0, 0
        while position < self._span.length:
            encoded = np.empty(min(_DECODE_BYTES, self._span.length - position), np.uint8)
            with self._blob.open() as stream:
                self._fill(stream, encoded, position)
            # An integer ends at its first byte below 0x80, and has at most ten.
            whole = encoded.size - int(np.argmax(encoded[::-1][:10] < 0x80))
            try:
                tensor = TensorProto.FromString(sized_field(self._span.field, encoded[:whole].tobytes()))
            except DecodeError:
                raise self._damaged() from None
            piece = listed_bytes(tensor, self.dtype)
            position += whole
            decoded += piece.size
            if decoded > self.nbytes:
                raise self._damaged()
            yield piece
        if decoded != self.nbytes:
            raise self._damaged()

    def _damaged(self) -> ModelError:
        return ModelError(
            f"{self._blob.name} is damaged: the data of the weight {self.name} does not match its "
            f"shape {list(self.shape)}. Download or export it again."
        )


def listed_field(dtype: DType) -> str:
    """The field of `TensorProto` that holds this type where `raw_data` does not."""
    return {
        DType.float32: "float_data",
        DType.float64: "double_data",
        DType.int64: "int64_data",
        DType.uint32: "uint64_data",
        DType.uint64: "uint64_data",
    }.get(dtype, "int32_data")


def listed_bytes(tensor: TensorProto, dtype: DType) -> NDArray[np.uint8]:
    """The device bytes of a tensor that lists its elements."""
    field = listed_field(dtype)
    if field == "int32_data":
        # Narrow types are widened: float16 as its bits, 4-bit types as a packed byte.
        values = np.array(tensor.int32_data, np.int32).astype(f"u{max(dtype.bits // 8, 1)}")
    elif field == "uint64_data":
        values = np.array(tensor.uint64_data, np.uint64).astype(dtype.numpy)
    else:
        values = np.array(getattr(tensor, field), dtype.numpy)
    return values.view(np.uint8)
