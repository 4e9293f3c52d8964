"""Cuts the large tensor contents out of a serialised model before protobuf sees it.

Parsing a whole file copies every weight twice with the GIL held, and fails above 2 GB. This walks the wire
format instead, only into messages that are large, and leaves a note in each tensor of where its data lies.
"""

import io
from dataclasses import dataclass

from arenascope.cancellation import check_cancelled
from arenascope.limits import MAX_NESTING, MAX_NODES

SPAN_KEY = "\0span"
"""The `external_data` key whose value is the index of the `Span` that was cut from the tensor."""

RAW_DATA = 9
_SMALL_BYTES = 4096
_MAX_FIELDS = 4 * MAX_NODES
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5

# Field numbers of onnx.proto: for each kind of message, the fields that can lead to a tensor.
_CHILDREN: dict[str, dict[int, str]] = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_TRAINING_INFO = 20
_ATTRIBUTE_LISTS = frozenset({7, 8, 9})
_TENSOR_DATA = frozenset({4, 5, 7, RAW_DATA, 10, 11})
_EXTERNAL_DATA = 13


@dataclass(frozen=True)
class Span:
    """Where the contents of one field of a tensor lie in the file."""

    field: int
    offset: int
    length: int


class WireError(Exception):
    """The bytes are not protobuf."""


class TruncatedError(WireError):
    def __init__(self, needed: int) -> None:
        self.needed = needed


class LimitError(Exception):
    """The model is past one of the limits. The message completes "the model has"."""


def skim(stream: io.BufferedIOBase, size: int) -> tuple[bytes, list[Span]]:
    """The model without its large tensor contents, and where those are."""
    skimmer = _Skimmer(stream)
    return skimmer.message("model", 0, size, depth=0), skimmer.spans


def sized_field(number: int, payload: bytes) -> bytes:
    return field_head(number, len(payload)) + payload


def field_head(number: int, length: int) -> bytes:
    """What stands before a payload of `length` bytes."""
    return _encode_varint(number << 3 | _SIZED) + _encode_varint(length)


class _Skimmer:
    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._fields_seen = 0
        self._nodes_seen = 0
        self.spans: list[Span] = []

    def message(self, kind: str, start: int, end: int, depth: int) -> bytes:
        if kind == "tensor":
            return self._tensor(start, end)
        if kind == "graph" and (depth := depth + 1) > MAX_NESTING + 1:
            raise LimitError(f"subgraphs nested more than {MAX_NESTING} deep")
        children = _CHILDREN[kind]
        parts = []
        copied = position = start
        while position < end:
            number, wire_type, payload, following = self._field(position)
            if following > end:
                raise TruncatedError(following) if kind == "model" else _malformed(position)
            if kind == "attribute" and number in _ATTRIBUTE_LISTS:
                break  # one field per element, and no tensor among them
            child = children.get(number) if wire_type == _SIZED else None
            self._nodes_seen += child == "node"
            if self._nodes_seen > MAX_NODES:
                raise LimitError(f"more than {MAX_NODES:,} nodes")
            if child and following - payload > _SMALL_BYTES:
                parts.append(self._read(copied, position))
                parts.append(sized_field(number, self.message(child, payload, following, depth)))
                copied = following
            elif kind == "model" and number == _TRAINING_INFO:
                parts.append(self._read(copied, position))
                copied = following
            position = following
        parts.append(self._read(copied, end))
        return b"".join(parts)

    def _tensor(self, start: int, end: int) -> bytes:
        cut: tuple[int, Span] | None = None
        position = start
        while position < end:
            number, wire_type, payload, following = self._field(position)
            if following > end:
                raise _malformed(position)
            if number in _TENSOR_DATA and following > payload:
                if cut or wire_type != _SIZED:
                    return self._read(start, end)  # scattered over many fields: protobuf gathers it
                cut = position, Span(number, payload, following - payload)
            position = following
        if cut is None:
            return self._read(start, end)
        field_start, span = cut
        note = sized_field(1, SPAN_KEY.encode()) + sized_field(2, str(len(self.spans)).encode())
        self.spans.append(span)
        rest = self._read(start, field_start) + self._read(span.offset + span.length, end)
        return rest + sized_field(_EXTERNAL_DATA, note)

    def _field(self, position: int) -> tuple[int, int, int, int]:
        """The number and wire type of the field at `position`, and where its payload starts and ends."""
        check_cancelled()
        self._fields_seen += 1
        if self._fields_seen > _MAX_FIELDS:
            raise LimitError(f"more than {_MAX_FIELDS:,} nodes, weights and declarations")
        head = self._read(position, position + 20)
        tag, used = _decode_varint(head, 0, position)
        number, wire_type = tag >> 3, tag & 7
        payload = position + used
        if number == 0 or wire_type not in (_VARINT, _FIXED64, _SIZED, _FIXED32):
            raise _malformed(position)
        if wire_type in (_FIXED32, _FIXED64):
            return number, wire_type, payload, payload + (4 if wire_type == _FIXED32 else 8)
        value, used = _decode_varint(head, used, position)
        if wire_type == _VARINT:
            return number, wire_type, payload, position + used
        return number, wire_type, position + used, position + used + value

    def _read(self, start: int, end: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(end - start)


def _malformed(position: int) -> WireError:
    return WireError(f"byte {position:,} is not valid protobuf")


def _decode_varint(head: bytes, index: int, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if index == len(head):
            raise TruncatedError(position + index + 1)
        byte = head[index]
        index += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, index
    raise _malformed(position)


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
