"""A built shader, and the packing of its `Params` block by member name."""

import json
import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

BUILT = Path(__file__).parent / "spirv"

Address = Callable[[Any], int]


@dataclass(frozen=True)
class Shader:
    """`members` lays out the `Params` block; `enums` holds the sources' `const uint NAME = number;` lines."""

    name: str
    spirv: bytes
    constant_ids: dict[str, int]
    params_bytes: int
    members: dict[str, Any]
    enums: dict[str, int]

    def pack(self, params: Mapping[str, Any], address: Address) -> bytes:
        """The block's bytes. `address` resolves what stands in a 64-bit member and is no number."""
        block = bytearray(self.params_bytes)
        _fill(block, 0, {"members": self.members}, params, address, self.name)
        return bytes(block)


def _fill(block: bytearray, at: int, layout: dict[str, Any], value: Any, address: Address, name: str) -> None:
    if value is None:
        return
    code = layout.get("format")
    if code is not None:
        if code == "<Q" and not hasattr(value, "__index__"):
            value = address(value)
        try:
            struct.pack_into(code, block, at, value)
        except (struct.error, OverflowError) as error:
            if code != "<f":
                raise OverflowError(
                    f"{name} = {value} does not fit {struct.calcsize(code) * 8} bits"
                ) from error
            struct.pack_into(code, block, at, math.copysign(math.inf, value))
    elif "members" in layout:
        for key, item in value.items():
            member = layout["members"][key]
            _fill(block, at + member["offset"], member, item, address, key)
    else:
        if len(value) > layout["count"]:
            raise OverflowError(f"{name} has {len(value)} entries and the shader takes {layout['count']}")
        for index, item in enumerate(value):
            _fill(block, at + index * layout["stride"], layout["element"], item, address, name)


@cache
def load(name: str) -> Shader:
    manifest = json.loads((BUILT / f"{name}.json").read_text(encoding="utf-8"))
    del manifest["sources_sha256"]
    return Shader(name=name, spirv=(BUILT / f"{name}.spv").read_bytes(), **manifest)
