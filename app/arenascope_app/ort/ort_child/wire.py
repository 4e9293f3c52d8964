"""Messages between the two processes: a line of JSON, and then the bytes of its tensors."""

from __future__ import annotations

import json
import mmap
from typing import IO, Any, NamedTuple, Sequence

_MARK = b"\x1earenascope "  # an interpreter's start-up files may print to the same stream
STRING = 8  # ONNX's number for the type


class Tensor(NamedTuple):
    name: str
    element_type: int  # as ONNX numbers them
    shape: Sequence[int]
    data: Any  # a flat buffer of bytes; of strings, a list


def send(stream: IO[bytes], message: dict[str, Any], tensors: Sequence[Tensor] = ()) -> None:
    heads = [(*each[:3], each.data if each.element_type == STRING else len(each.data)) for each in tensors]
    stream.write(_MARK + json.dumps([message, heads]).encode() + b"\n")
    for each in tensors:
        if each.element_type != STRING:
            stream.write(each.data)
    stream.flush()


def receive(stream: Any) -> tuple[dict[str, Any], list[Tensor]]:
    """Raises EOFError when the other process has gone."""
    line = b""
    while _MARK not in line:
        line = stream.readline()
        if not line.endswith(b"\n"):
            raise EOFError
    message, heads = json.loads(line.partition(_MARK)[2])
    tensors = []
    for name, element_type, shape, data in heads:
        if element_type != STRING:
            data = blank(data)
            if stream.readinto(data) != len(data):
                raise EOFError
        tensors.append(Tensor(name, element_type, shape, data))
    return message, tensors


def blank(size: int) -> memoryview:
    """Zeros in pages of their own, which go back to the system when dropped and never touch the heap."""
    return memoryview(mmap.mmap(-1, max(size, 1)))[:size]
