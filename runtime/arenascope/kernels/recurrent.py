"""The recurrent primitive: a whole sequence through an RNN, GRU or LSTM, in one direction."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, NamedTuple

import arenascope_shaders
from arenascope.errors import ModelError
from arenascope.ir.step import Capabilities, Dispatch, Step, spread
from arenascope.ir.tensor import Tensor
from arenascope.kernels.launch import GROUP_SIZE, MAX_LOOP
from arenascope.units import ceil_div

_MAX_TIME_STEPS = 1_000_000  # each is a dispatch that must be recorded

Cell = Literal["rnn", "lstm", "gru", "gru_reset_first"]

_STAGES: dict[Cell, tuple[str, ...]] = {
    "rnn": ("STAGE_RNN",),
    "lstm": ("STAGE_LSTM",),
    "gru": ("STAGE_GRU",),
    "gru_reset_first": ("STAGE_GRU_RESET", "STAGE_GRU_CANDIDATE"),
}

STATE_PLANES: dict[Cell, int] = {"rnn": 2, "lstm": 3, "gru": 2, "gru_reset_first": 4}
"""Two for the hidden state, which are read and written in turn, then the LSTM's cell or the GRU's gates."""


class Activation(NamedTuple):
    name: str  # ONNX's, in any case
    alpha: float = 0.0
    beta: float = 0.0


@dataclass(eq=False, kw_only=True)
class Recurrent(Step):
    """One step of the plan however long the sequence is, and a dispatch or two for each time step.

    With an 8-bit `recurrence`, the hidden state is quantized afresh before each product.
    """

    primitive = "recurrent"

    cell: Cell
    activations: tuple[Activation, ...]
    projected: Tensor  # [time, batch, gate * hidden]: the inputs times their weights, plus the biases
    recurrence: Tensor  # [gate * hidden, hidden]
    outputs: Tensor  # [time, batch, hidden]
    state: Tensor  # float32 [plane, batch, hidden]
    initial_hidden: Tensor | None = None
    initial_cell: Tensor | None = None
    lengths: Tensor | None = None
    extra: Tensor | None = None  # the LSTM's peepholes, or the bias of the GRU's candidate
    weight_scale: Tensor | None = None  # these two are [gate * hidden]
    weight_zero: Tensor | None = None
    quantization: Tensor | None = None  # scratch for two floats
    reverse: bool = False
    couple_gates: bool = False
    clip: float = inf

    @property
    def final_hidden(self) -> Tensor:
        return self.state.select(0, self.outputs.shape[0] % 2)

    @property
    def final_cell(self) -> Tensor:
        return self.state.select(0, 2)

    @property
    def _operands(self) -> dict[str, Tensor]:
        views = {
            "projected": self.projected,
            "recurrence": self.recurrence,
            "initial_hidden": self.initial_hidden,
            "initial_cell": self.initial_cell,
            "lengths": self.lengths,
            "extra": self.extra,
            "weight_scale": self.weight_scale,
            "weight_zero": self.weight_zero,
        }
        return {name: view for name, view in views.items() if view is not None}

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return tuple(self._operands.values())

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return tuple(filter(None, (self.outputs, self.state, self.quantization)))

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        steps, batch, hidden = self.outputs.shape
        longest_loop = batch * hidden // GROUP_SIZE if self.quantization else 0
        if steps > _MAX_TIME_STEPS or (device.software and longest_loop > MAX_LOOP):
            raise ModelError(
                f"{self.nodes[0]} is too large to run: {steps} steps of {batch} x {hidden} units."
            )
        enums = arenascope_shaders.load("recurrent").enums
        codes = bytes([enums[f"ACTIVATION_{activation.name.upper()}"] for activation in self.activations])
        lanes = 1 if device.software and hidden < MAX_LOOP else 32
        variant = {"TYPE": self.outputs.dtype.code, "WEIGHT_TYPE": self.recurrence.dtype.code}
        variant |= {"LANES": lanes, "ACTIVATIONS": int.from_bytes(codes, "little")}
        shared = self._params()
        planes = [self.state.select(0, plane) for plane in range(2)]

        begin = {"STAGE": enums["STAGE_BEGIN"], "TYPE": variant["TYPE"]}
        groups = spread(ceil_div(batch * hidden, GROUP_SIZE))
        yield Dispatch("recurrent", groups, shared | {"next": planes[0]}, begin, batch * hidden)
        groups = spread(ceil_div(batch * hidden * lanes, GROUP_SIZE))
        for step in range(steps):
            params = shared | {"step": step, "previous": planes[step % 2], "next": planes[1 - step % 2]}
            if self.quantization:
                yield Dispatch("recurrent", (1, 1, 1), params, {"STAGE": enums["STAGE_RANGE"]})
            for stage in _STAGES[self.cell]:
                constants = variant | {"STAGE": enums[stage]}
                yield Dispatch("recurrent", groups, params, constants, batch * self.recurrence.size)

    def _params(self) -> dict[str, Any]:
        views = self._operands | {"outputs": self.outputs}
        params: dict[str, Any] = {
            name: {"address": view, "strides": view.strides} for name, view in views.items()
        }
        params |= zip(("steps", "batch_size", "hidden_size"), self.outputs.shape, strict=True)
        if self.cell == "lstm":
            params["cell"] = self.final_cell
        elif self.cell == "gru_reset_first":
            params |= {"update_gate": self.state.select(0, 2), "reset_state": self.state.select(0, 3)}
        return params | {
            "quantization": self.quantization,
            "reverse": self.reverse,
            "couple_gates": self.couple_gates,
            "clip": self.clip,
            "alphas": [activation.alpha for activation in self.activations],
            "betas": [activation.beta for activation in self.activations],
        }

    def describe_fault(self, value: int) -> str:
        return f"the sequence length {value} is not between 0 and {self.outputs.shape[0]}"
