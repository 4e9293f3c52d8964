"""The primitive of linear attention: a matrix of state for each head, updated token by token."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.launch import MAX_LOOP, for_each


def loops_per_token(key_size: int, readers: int) -> int:
    """An invocation's loop iterations, which must stay below `MAX_LOOP`."""
    return (key_size + 2) * (readers + 3)


@dataclass(eq=False, kw_only=True)
class LinearAttention(Step):
    """The operands are views [batch, token, head, feature]; the states and results are contiguous.

    An operand with fewer heads than `value` shares each among neighbours, and a query with more reads each
    state several times.
    """

    primitive = "linear attention"

    query: Tensor
    key: Tensor
    value: Tensor
    decay: Tensor | None  # its logarithm, for each key feature
    rate: Tensor | None  # of the delta rule
    initial: Tensor | None
    state: Tensor  # float32 [batch, head, key feature, value feature]
    history: Tensor | None  # the state after each token
    out: Tensor
    scale: float

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return tuple(filter(None, (self.query, self.key, self.value, self.decay, self.rate, self.initial)))

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return tuple(filter(None, (self.out, self.state, self.history)))

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        (batch, heads, key_size, value_size), tokens = self.state.shape, self.query.shape[1]
        readers = max(self.query.shape[2] // heads, 1)
        params: dict[str, Any] = {
            "initial": self.initial,
            "state": self.state,
            "history": self.history,
            "result": self.out,
            "tokens": tokens,
            "heads": heads,
            "readers": readers,
            "key_size": key_size,
            "value_size": value_size,
            "scale": self.scale,
        }
        for name in ("query", "key", "value", "decay", "rate"):
            if view := getattr(self, name):
                params[name] = {
                    "address": view,
                    "strides": view.strides,
                    "sharing": max(heads // view.shape[2], 1),
                }
        constants = {"TYPE": self.out.dtype.code, "STATE_TYPE": (self.initial or self.out).dtype.code}
        loops = loops_per_token(key_size, readers)
        span = MAX_LOOP // loops
        for first in range(0, tokens or 1, span):
            end = min(first + span, tokens)
            part = params | {"first_token": first, "end_token": end}
            yield for_each(
                "linear_attention", batch * heads * value_size, part, constants, loops * (end - first)
            )
