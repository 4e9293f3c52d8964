"""RNN, GRU and LSTM."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Annotated, Literal, NamedTuple

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Shape, Tensor
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_float, require_type
from arenascope.kernels.matmul import matmul
from arenascope.kernels.recurrent import STATE_PLANES, Activation, Cell, Recurrent
from arenascope.ops.arguments import one_of, unsupported_choice
from arenascope.ops.lanes import Application, Lane
from arenascope.ops.operands import Holds, Rank
from arenascope.ops.quantized_products import dynamic_quantize_matmul
from arenascope.ops.registry import MICROSOFT, op

# Each activation with the defaults of the alpha and beta that it takes.
_PARAMETERS: dict[str, tuple[float, ...]] = {
    "relu": (),
    "tanh": (),
    "sigmoid": (),
    "softsign": (),
    "softplus": (),
    "affine": (1.0, 0.0),
    "scaledtanh": (1.0, 1.0),
    "hardsigmoid": (0.2, 0.5),
    "leakyrelu": (0.01,),
    "thresholdedrelu": (1.0,),
    "elu": (1.0,),
}
_Direction = Literal["forward", "reverse", "bidirectional"]
_GATES: dict[Cell, int] = {"rnn": 1, "gru": 3, "gru_reset_first": 3, "lstm": 4}
_DEFAULT_ACTIVATIONS = {1: ("tanh",), 3: ("sigmoid", "tanh"), 4: ("sigmoid", "tanh", "tanh")}


class _Options(NamedTuple):
    direction: str
    hidden_size: int | None
    layout: int
    clip: float
    activations: Sequence[str]
    alphas: Sequence[float]
    betas: Sequence[float]


@dataclass
class _Layer:
    """A node's inputs and attributes. `quantization` has scales and zero points: of `w`, then of `r`."""

    cell: Cell
    options: _Options
    x: Tensor
    w: Tensor
    r: Tensor
    bias: Tensor | None
    lengths: Tensor | None
    initial_hidden: Tensor | None
    initial_cell: Tensor | None = None
    peepholes: Tensor | None = None
    couple_gates: bool = False
    quantization: tuple[Tensor, ...] = ()

    def lower(self, b: Builder) -> Sequence[Tensor]:
        if not self.options.layout:
            return self._lower_time_first(b)
        x, hidden, cell = (t and t.move_axis(0, 1) for t in (self.x, self.initial_hidden, self.initial_cell))
        assert x is not None
        outputs, *finals = replace(self, x=x, initial_hidden=hidden, initial_cell=cell)._lower_time_first(b)
        return outputs.move_axis(2, 0), *[final.move_axis(0, 1) for final in finals]

    def _lower_time_first(self, b: Builder) -> Sequence[Tensor]:
        self._check()
        (steps, batch, _), (directions, _, hidden) = self.x.shape, self.r.shape
        # Directions are innermost but for the units, which is how exporters go on to arrange them.
        outputs = b.empty((steps, batch, directions, hidden), self.x.dtype).move_axis(2, 1)
        passes = [self._one_direction(b, index, outputs.select(1, index)) for index in range(directions)]
        finals = [[one.final_hidden for one in passes]]
        if self.cell == "lstm":
            finals.append([one.final_cell for one in passes])
        joined = [b.concat([state.unsqueeze(0) for state in states], 0) for states in finals]
        shape = (directions, batch, hidden)
        return outputs, *[b.cast(states, self.x.dtype).expand(shape) for states in joined]

    def _one_direction(self, b: Builder, index: int, outputs: Tensor) -> Recurrent:
        _, batch, hidden = outputs.shape
        weights, recurrence = self.w.select(0, index).move_axis(0, 1), self.r.select(0, index)
        bias, extra = self._biases(b, index)
        weight_scale = weight_zero = None
        if self.quantization:
            scale, zero, *of_recurrence = (values.select(0, index) for values in self.quantization)
            weight_scale, weight_zero = (values.expand(recurrence.shape[:1]) for values in of_recurrence)
            projected = dynamic_quantize_matmul(b, self.x, weights, scale, zero, bias)
        else:
            projected = matmul(b, self.x, weights, bias=bias)
        count = len(_DEFAULT_ACTIVATIONS[_GATES[self.cell]])
        step = Recurrent(
            cell=self.cell,
            activations=tuple(self._activations())[index * count :][:count],
            projected=projected,
            recurrence=recurrence,
            outputs=outputs,
            state=b.empty((STATE_PLANES[self.cell], batch, hidden), DType.float32),
            initial_hidden=self.initial_hidden and self.initial_hidden.select(0, index),
            initial_cell=self.initial_cell and self.initial_cell.select(0, index),
            lengths=self.lengths and b.cast(self.lengths, DType.int32),
            extra=self.peepholes.select(0, index) if self.peepholes else extra,
            weight_scale=weight_scale,
            weight_zero=weight_zero,
            quantization=b.scratch((2,), DType.float32) if self.quantization else None,
            reverse=index == 1 or self.options.direction == "reverse",
            couple_gates=self.couple_gates,
            clip=self.options.clip,
        )
        b.emit(step)
        return step

    def _biases(self, b: Builder, index: int) -> tuple[Tensor | None, Tensor | None]:
        """What can be added to the inputs ahead of time, and what cannot since a GRU resets it."""
        if self.bias is None:
            return None, None
        _, rows, hidden = self.r.shape
        of_input, of_state = (self.bias.select(0, index).narrow(0, start, rows) for start in (0, rows))
        if self.cell != "gru":
            return b.map("add", of_input, of_state), None
        gates = b.map("add", of_input.narrow(0, 0, 2 * hidden), of_state.narrow(0, 0, 2 * hidden))
        candidate = [part.narrow(0, 2 * hidden, hidden) for part in (of_input, of_state)]
        return b.concat([gates, candidate[0]], 0), candidate[1]

    def _activations(self) -> Iterator[Activation]:
        """Only the activations that take an alpha or a beta use one up."""
        names = _DEFAULT_ACTIVATIONS[_GATES[self.cell]] * self.r.shape[0]
        if 0 < len(self.options.activations) < len(names):
            raise ModelError(f"it names {len(self.options.activations)} activations and needs {len(names)}")
        given = iter(self.options.alphas), iter(self.options.betas)
        for name in map(str.lower, self.options.activations or names):
            yield Activation(name, *map(next, given, _PARAMETERS[name]))

    def _check(self) -> None:
        require_float(self.x)
        if self.x.rank != 3:
            raise ShapeError(
                f"its input {list(self.x.shape)} needs three axes", found=self.x.rank, expected=3
            )
        _, batch, features = self.x.shape
        directions = 2 if self.options.direction == "bidirectional" else 1
        hidden = self.options.hidden_size or self.r.shape[-1]
        rows = _GATES[self.cell] * hidden
        _require_shape("weights", self.w, (directions, rows, features), found_from_input=True)
        _require_shape("recurrence", self.r, (directions, rows, hidden))
        _require_shape("bias", self.bias, (directions, 2 * rows))
        _require_shape("sequence lengths", self.lengths, (batch,))
        _require_shape("initial state", self.initial_hidden, (directions, batch, hidden))
        _require_shape("initial cell", self.initial_cell, (directions, batch, hidden))
        _require_shape("peepholes", self.peepholes, (directions, 3 * hidden))
        if self.quantization:
            one_of("the type of R", self.r.dtype.name, "int8", "uint8")
        require_type(self.x.dtype, self.bias, self.initial_hidden, self.initial_cell, self.peepholes)
        if self.quantization:
            require_type(DType.float32, self.quantization[2])
            require_type(self.r.dtype, self.quantization[3])
        else:
            require_type(self.x.dtype, self.r)


def _require_shape(name: str, tensor: Tensor | None, shape: Shape, *, found_from_input: bool = False) -> None:
    if tensor is not None and tensor.shape != shape:
        pairs = zip(tensor.shape, shape, strict=False)
        clash = next((pair for pair in pairs if pair[0] != pair[1]), (tensor.rank, len(shape)))
        found, expected = clash[::-1] if found_from_input else clash
        message = f"the shape of its {name} is {list(tensor.shape)}, and its input needs {list(shape)}"
        raise ShapeError(message, found=found, expected=expected)


def _limits(node: Node, constants: Mapping[str, Weight]) -> str | None:
    unknown = [name for name in node.attributes.get("activations", ()) if name.lower() not in _PARAMETERS]
    return unsupported_choice("activation", unknown[0], _PARAMETERS) if unknown else None


def _sequences(call: Application) -> Iterator[Lane]:
    axis = 0 if call.argument("layout") else 1
    inputs = call.by_position({"x": axis, "lengths": 0, "initial_hidden": axis, "initial_cell": axis})
    yield Lane(inputs, {at: axis if at else 2 * axis for at in call.outputs})


@op("RNN", since=7, limits=_limits, float64=False, lanes=_sequences)
def rnn(
    b: Builder,
    x: Annotated[Tensor, Rank(3)],
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Annotated[Tensor, Holds.STEP_COUNTS] | None = None,
    initial_hidden: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = inf,
    direction: _Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
) -> Sequence[Tensor]:
    inputs = (x, w, r, bias, lengths, initial_hidden)
    options = _Options(direction, hidden_size, layout, clip, activations, activation_alpha, activation_beta)
    return _Layer("rnn", options, *inputs).lower(b)


@op("GRU", since=7, limits=_limits, float64=False, lanes=_sequences)
def gru(
    b: Builder,
    x: Annotated[Tensor, Rank(3)],
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Annotated[Tensor, Holds.STEP_COUNTS] | None = None,
    initial_hidden: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = inf,
    direction: _Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
) -> Sequence[Tensor]:
    inputs = (x, w, r, bias, lengths, initial_hidden)
    options = _Options(direction, hidden_size, layout, clip, activations, activation_alpha, activation_beta)
    return _Layer("gru" if linear_before_reset else "gru_reset_first", options, *inputs).lower(b)


@op("LSTM", since=7, limits=_limits, float64=False, lanes=_sequences)
@op("DynamicQuantizeLSTM", domain=MICROSOFT, limits=_limits)
def lstm(
    b: Builder,
    x: Annotated[Tensor, Rank(3)],
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Annotated[Tensor, Holds.STEP_COUNTS] | None = None,
    initial_hidden: Tensor | None = None,
    initial_cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *quantization: Tensor,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = inf,
    direction: _Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
    input_forget: int = 0,
) -> Sequence[Tensor]:
    """Only DynamicQuantizeLSTM has `quantization`, and it stores its weights transposed."""
    if quantization:
        w, r = w.move_axis(1, 2), r.move_axis(1, 2)
    inputs = (x, w, r, bias, lengths, initial_hidden, initial_cell, peepholes)
    options = _Options(direction, hidden_size, layout, clip, activations, activation_alpha, activation_beta)
    return _Layer("lstm", options, *inputs, bool(input_forget), quantization).lower(b)
