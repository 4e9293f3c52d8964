"""A built shader, and the packing of its `Params` block by member name."""

import json
import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

BUILT = Path(__file__).parent / "spirv"

Address = Callable[[Any], int]


class _Scalar(NamedTuple):
    name: str
    code: str  # as `struct` has it
    offset: int


@dataclass(frozen=True)
class Shader:
    """`members` lays out the `Params` block; `enums` holds the sources' `const uint NAME = number;` lines."""

    name: str
    spirv: bytes
    constant_ids: dict[str, int]
    params_bytes: int
    members: dict[str, Any]
    enums: dict[str, int]

    def numbers(self, params: Mapping[str, Any], address: Address) -> tuple[Any, ...]:
        """Every scalar of the block, in order. `address` resolves what is no number in a 64-bit member."""
        tree, scalars = self._flattened
        numbers: list[Any] = [0] * len(scalars)
        _fill(numbers, tree, params, address, self.name, scalars)
        return tuple(numbers)

    def pack(self, *numbers: Any) -> bytes:
        try:
            return self._struct.pack(*numbers)
        except (struct.error, OverflowError):
            return self._struct.pack(*map(_in_range, self._flattened[1], numbers))

    @cached_property
    def _flattened(self) -> tuple[dict[str, Any], list[_Scalar]]:
        """The members as nested dictionaries and lists of positions among the scalars, and those."""
        scalars: list[_Scalar] = []
        return _places({"members": self.members}, 0, self.name, scalars), scalars

    @cached_property
    def _struct(self) -> struct.Struct:
        codes, end = "<", 0
        for scalar in self._flattened[1]:
            codes += f"{scalar.offset - end}x{scalar.code}"
            end = scalar.offset + struct.calcsize(f"<{scalar.code}")
        return struct.Struct(f"{codes}{self.params_bytes - end}x")


def _fill(
    numbers: list[Any], place: Any, value: Any, address: Address, name: str, scalars: list[_Scalar]
) -> None:
    if value is None:
        return
    if type(place) is int:
        numbers[place] = (
            value if scalars[place].code != "Q" or hasattr(value, "__index__") else address(value)
        )
    elif type(place) is dict:
        for key, item in value.items():
            _fill(numbers, place[key], item, address, key, scalars)
    elif len(value) > len(place):
        raise OverflowError(f"{name} has {len(value)} entries and the shader takes {len(place)}")
    else:
        for inner, item in zip(place, value, strict=False):
            _fill(numbers, inner, item, address, name, scalars)


def _places(layout: dict[str, Any], at: int, name: str, scalars: list[_Scalar]) -> Any:
    if "format" in layout:
        scalars.append(_Scalar(name, layout["format"].lstrip("<"), at))
        return len(scalars) - 1
    if "members" in layout:
        members = sorted(layout["members"].items(), key=lambda pair: pair[1]["offset"])
        return {key: _places(member, at + member["offset"], key, scalars) for key, member in members}
    return [
        _places(layout["element"], at + n * layout["stride"], name, scalars) for n in range(layout["count"])
    ]


def _in_range(scalar: _Scalar, value: Any) -> Any:
    try:
        struct.pack(f"<{scalar.code}", value)
    except (struct.error, OverflowError) as error:
        if scalar.code == "f":
            return math.copysign(math.inf, value)
        bits = struct.calcsize(f"<{scalar.code}") * 8
        raise OverflowError(f"{scalar.name} = {value} does not fit {bits} bits") from error
    return value


@cache
def load(name: str) -> Shader:
    manifest = json.loads((BUILT / f"{name}.json").read_text(encoding="utf-8"))
    del manifest["sources_sha256"]
    return Shader(name=name, spirv=(BUILT / f"{name}.spv").read_bytes(), **manifest)
