"""Turns steps into dispatches whose parameter blocks are packed, afresh or from a trace of doing so."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import arenascope_shaders
from arenascope.cancellation import checked
from arenascope.errors import InputError
from arenascope.ir.dtype import Array, DType, device_bytes
from arenascope.ir.segment import Derivation, Literal, StepsAt
from arenascope.ir.step import MAX_GROUPS, Capabilities, Dispatch, Step
from arenascope.ir.symbolic import replayed
from arenascope.ir.tensor import Storage, Tensor
from arenascope.planning.derivation import Traces
from arenascope.planning.unplaced import is_validating
from arenascope.planning.verifier import PlanDefect
from arenascope.vk.commands import Groups
from arenascope.vk.memory import Buffer

_WORK_PER_BYTE = 16  # a device multiplies about this much faster than it moves memory
_MOST_DERIVATIONS = 32

Constants = tuple[tuple[int, int], ...]  # as pairs of id and value, sorted
Offsets = Mapping[Storage, int]
Locate = Callable[[Offsets, Storage], tuple[Buffer, int]]


class Packed(NamedTuple):
    """A dispatch. With no `shader`, the transfer of a `Literal` step, whose `block` is the data."""

    shader: str | None
    constants: Constants
    groups: Groups
    work: int
    block: bytes


Packing = tuple[tuple[Packed, ...], ...]  # for each step


class Places(NamedTuple):
    """Addresses outside the arena. `spare` stands in for empty tensors; see `Dispatch` for the others."""

    spare: int
    fault: int
    relay: int


class Packer:
    def __init__(self, device: Capabilities, locate: Locate, places: Places) -> None:
        self._device, self._locate, self._places = device, locate, places
        self._traces: dict[StepsAt, Traces[Packing]] = {}

    def forget(self) -> None:
        """Traces hold addresses."""
        self._traces.clear()

    def derived(self, derivation: Derivation) -> Packing:
        steps_at = derivation.steps_at

        def pack(*numbers: int) -> Packing:
            if (placed := steps_at(*numbers)) is None:
                raise PlanDefect("a derivation does not hold for its own numbers")
            return tuple([self.step(step, at, placed[1]) for at, step in enumerate(checked(placed[0]))])

        if steps_at not in self._traces:
            self._traces = dict([*self._traces.items()][1 - _MOST_DERIVATIONS :]) | {steps_at: Traces(0)}
        if (found := self._traces[steps_at].repeat(pack, derivation.numbers)) is None:
            return pack(*derivation.numbers)
        if is_validating() and found[0] != pack(*derivation.numbers):
            raise PlanDefect("derived dispatches differ from those made anew")
        return found[0]

    def step(self, step: Step, index: int, offsets: Offsets) -> tuple[Packed, ...]:
        if isinstance(step, Literal):
            storage = step.out.storage
            return (Packed(None, (), (0, 0, 0), 0, replayed(_bytes, storage.data, storage.dtype)),)
        dispatches = [dispatch for dispatch in step.dispatches(self._device) if all(dispatch.groups)]
        moved = _WORK_PER_BYTE * sum(tensor.nbytes for tensor in step.writes) // max(len(dispatches), 1)
        return tuple([self._dispatch(step, index, offsets, dispatch, moved) for dispatch in dispatches])

    def _dispatch(self, step: Step, index: int, offsets: Offsets, dispatch: Dispatch, moved: int) -> Packed:
        def address(operand: Tensor | Storage) -> int:
            if isinstance(operand, Storage):
                operand = Tensor(operand, ())
            if not operand.storage.nbytes:
                return self._places.spare  # never accessed; but null would mean that it was omitted
            buffer, offset = self._locate(offsets, operand.storage)
            return buffer.address + offset + operand.offset * operand.dtype.bits // 8

        shader, params = arenascope_shaders.load(dispatch.shader), dispatch.params
        if "fault" in shader.members:
            params = {**params, "fault": {"address": self._places.fault, "step": index}}
        if "relay" in shader.members:
            params = {**params, "relay": self._places.relay}
        if any(count > MAX_GROUPS for count in dispatch.groups):
            raise _too_large(step, f"it takes {list(dispatch.groups)} workgroups")
        try:
            block = replayed(shader.pack, *shader.numbers(params, address))
        except OverflowError as error:
            raise _too_large(step, str(error)) from error
        named = dispatch.constants
        if self._device.packing_rounds and "PACKING_ROUNDS" in shader.constant_ids:
            named = {**named, "PACKING_ROUNDS": True}
        constants = sorted([(shader.constant_ids[name], value + 0) for name, value in named.items()])
        return Packed(
            shader.name, tuple(constants), dispatch.groups, replayed(max, dispatch.work, moved), block
        )


def _bytes(data: Array, dtype: DType) -> bytes:
    return device_bytes(data, dtype).tobytes()


def step_name(step: Step) -> str:
    """For messages: the file's nodes behind a step."""
    if not step.nodes:
        return f"A {step.primitive} step"
    return f"Node{'s' * (len(step.nodes) > 1)} {', '.join(step.nodes)}"


def _too_large(step: Step, detail: str) -> InputError:
    return InputError(
        f"{step_name(step)}: too large for the {step.primitive} kernel ({detail}). Use smaller shapes."
    )
