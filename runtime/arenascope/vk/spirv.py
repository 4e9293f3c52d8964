"""What a SPIR-V module needs of a device, and what it is to ask of one."""

from array import array
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any

_HEADER_WORDS = 5
_OP_ENTRY_POINT, _OP_EXECUTION_MODE, _OP_CAPABILITY = 15, 16, 17
_FEATURE_BY_CAPABILITY = {
    9: "shaderFloat16",
    10: "shaderFloat64",
    22: "shaderInt16",
    39: "shaderInt8",
    6022: "cooperativeMatrix",
}
_SUBGROUP_CAPABILITIES = {*range(61, 69), 6022}

# The widths that must treat subnormals as float16 does, by VkShaderFloatControlsIndependence.
_TIED_TO_FLOAT16 = {0: (16, 64), 1: (16,), 2: (16, 32, 64)}


class FloatMode(IntEnum):
    DENORM_PRESERVE = 4459
    SIGNED_ZERO_INF_NAN_PRESERVE = 4461


_CAPABILITY_BY_MODE = {FloatMode.DENORM_PRESERVE: 4464, FloatMode.SIGNED_ZERO_INF_NAN_PRESERVE: 4466}

FloatModes = Sequence[tuple[FloatMode, int]]  # each with a width in bits


def offered_float_modes(properties: Any) -> FloatModes:
    """Of Vulkan 1.2's `properties`. Unless asked, a compiler may drop inf, NaN and float16's subnormals."""
    modes = [
        (FloatMode.SIGNED_ZERO_INF_NAN_PRESERVE, bits)
        for bits in (16, 32, 64)
        if getattr(properties, f"shaderSignedZeroInfNanPreserveFloat{bits}")
    ]
    tied = _TIED_TO_FLOAT16[properties.denormBehaviorIndependence]
    if all(getattr(properties, f"shaderDenormPreserveFloat{bits}") for bits in tied):
        modes += [(FloatMode.DENORM_PRESERVE, bits) for bits in tied]
    return tuple(modes)


def with_float_modes(spirv: bytes, modes: FloatModes) -> bytes:
    """A module may name only those that its device offers, so they cannot be compiled in."""
    words = array("I", spirv)
    start, end = next(
        (start, end) for opcode, start, end in _instructions(spirv) if opcode == _OP_ENTRY_POINT
    )
    for mode, bits in modes:
        words[end:end] = array("I", [4 << 16 | _OP_EXECUTION_MODE, words[start + 2], mode, bits])
    for capability in sorted({_CAPABILITY_BY_MODE[mode] for mode, _ in modes}):
        words[_HEADER_WORDS:_HEADER_WORDS] = array("I", [2 << 16 | _OP_CAPABILITY, capability])
    return words.tobytes()


def needed_features(spirv: bytes) -> set[str]:
    """Those that not every usable device has."""
    return {_FEATURE_BY_CAPABILITY[each] for each in _capabilities(spirv) if each in _FEATURE_BY_CAPABILITY}


def uses_subgroups(spirv: bytes) -> bool:
    return not _SUBGROUP_CAPABILITIES.isdisjoint(_capabilities(spirv))


def _capabilities(spirv: bytes) -> Iterator[int]:
    for opcode, start, _ in _instructions(spirv):
        if opcode != _OP_CAPABILITY:
            return
        yield memoryview(spirv).cast("I")[start + 1]


def _instructions(spirv: bytes) -> Iterator[tuple[int, int, int]]:
    """Each one's opcode, and the words at which it starts and ends."""
    words, start = memoryview(spirv).cast("I"), _HEADER_WORDS
    while start < len(words):
        end = start + (words[start] >> 16)
        yield words[start] & 0xFFFF, start, end
        start = end
