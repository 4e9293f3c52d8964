"""Reads the specialization constants and the `Params` layout out of SPIR-V that still has its names."""

import struct
from collections import defaultdict
from typing import Any

_NAME, _MEMBER_NAME = 5, 6
_TYPE_INT, _TYPE_FLOAT, _TYPE_VECTOR, _TYPE_ARRAY, _TYPE_STRUCT = 21, 22, 23, 28, 30
_CONSTANT, _DECORATE, _MEMBER_DECORATE = 43, 71, 72
_SPEC_ID, _ARRAY_STRIDE, _OFFSET = 1, 6, 35
_HEADER_WORDS = 5


def _text(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).split(b"\0")[0].decode()


def _size(layout: dict[str, Any]) -> int:
    if "format" in layout:
        return struct.calcsize(layout["format"])
    if "members" in layout:
        return int(max(member["offset"] + _size(member) for member in layout["members"].values()))
    return int(layout["count"] * layout["stride"])


class Module:
    def __init__(self, spirv: bytes) -> None:
        words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
        self._operands: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        at = _HEADER_WORDS
        while at < len(words):
            self._operands[words[at] & 0xFFFF].append(words[at + 1 : at + (words[at] >> 16)])
            at += words[at] >> 16
        self._names = {target: _text(tuple(rest)) for target, *rest in self._operands[_NAME]}

    def interface(self) -> dict[str, Any]:
        block = self._layout(next(target for target, name in self._names.items() if name == "Params"))
        constants = {
            self._names[target]: rest[0]
            for target, decoration, *rest in self._operands[_DECORATE]
            if decoration == _SPEC_ID and target in self._names
        }
        return {"constant_ids": constants, "params_bytes": _size(block), "members": block["members"]}

    def _find(self, opcode: int, *prefix: int) -> tuple[int, ...]:
        """The remaining operands of the instruction that starts so, or nothing."""
        count = len(prefix)
        return next((words[count:] for words in self._operands[opcode] if words[:count] == prefix), ())

    def _layout(self, type_id: int) -> dict[str, Any]:
        if found := self._find(_TYPE_INT, type_id):
            return {
                "format": {(32, 0): "<I", (32, 1): "<i", (64, 0): "<Q", (64, 1): "<q"}[found[0], found[1]]
            }
        if found := self._find(_TYPE_FLOAT, type_id):
            return {"format": {32: "<f", 64: "<d"}[found[0]]}
        if found := self._find(_TYPE_VECTOR, type_id):
            element = self._layout(found[0])
            return {"element": element, "count": found[1], "stride": _size(element)}
        if found := self._find(_TYPE_ARRAY, type_id):
            count = next(words[2] for words in self._operands[_CONSTANT] if words[1] == found[1])
            (stride,) = self._find(_DECORATE, type_id, _ARRAY_STRIDE)
            return {"element": self._layout(found[0]), "count": count, "stride": stride}
        members = {}
        for index, member_type in enumerate(self._find(_TYPE_STRUCT, type_id)):
            (offset,) = self._find(_MEMBER_DECORATE, type_id, index, _OFFSET)
            name = _text(self._find(_MEMBER_NAME, type_id, index))
            members[name] = {"offset": offset, **self._layout(member_type)}
        return {"members": members}
