"""The table of operators: one function for each operator and range of opsets."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from arenascope.errors import InputError, ModelError
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor, TensorList
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder

MICROSOFT = "com.microsoft"
FUSED = "arenascope"
"""The domain of operators that only rewrites produce."""

Setting = Annotated[Tensor, "setting"]
"""An input that the operator reads with `b.value`. A constant there is not uploaded."""

Outline = Annotated[Tensor, "outline"]
"""An input of which only the shape and type matter."""

Unsupported = Annotated[None, "unsupported"]
"""An input that is refused at load, under the parameter's name."""

Limits = Callable[[Node, Mapping[str, Weight]], str | None]
"""Why a node with these constants cannot run, for what its operator's signature cannot say."""

MALFORMED_NODE_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    """`function(b, *inputs, **attributes)` gives a tensor or a sequence of them; omitted inputs are None.

    Besides attributes it may ask for the keywords `opset`, `output_count` and `asked`, the positions of the
    outputs that have a name. An attribute annotated as a `Literal`, or as `Annotated[str, values]`, is
    refused at load with any other value.
    """

    function: Callable[..., Any]
    since: int
    roles: tuple[str, ...]  # of the named inputs: "data", "setting", "outline" or "unsupported"
    input_names: tuple[str, ...]
    variadic: bool
    lists: bool  # whether an input may be a `TensorList`
    keywords: frozenset[str]
    required: frozenset[str]
    choices: Mapping[str, tuple[object, ...]]
    limits: Limits | None

    def role(self, position: int) -> str:
        return self.roles[position] if position < len(self.roles) else "data"

    def arguments(self, node: Node) -> dict[str, Any]:
        context: dict[str, Any] = {"opset": node.opset, "output_count": len(node.outputs)}
        if "asked" in self.keywords:
            context["asked"] = {position for position, name in enumerate(node.outputs) if name}
        return {key: value for key, value in context.items() if key in self.keywords} | node.attributes

    def apply(
        self, b: Builder, node: Node, inputs: list[Tensor | None], arguments: dict[str, Any]
    ) -> Sequence[Tensor]:
        """The node's results. An error names the node."""
        try:
            if not self.lists and TensorList in map(type, inputs):
                raise ModelError("it is given a sequence where a tensor is needed")
            returned = self.function(
                b, *(inputs if self.variadic else inputs[: len(self.roles)]), **arguments
            )
        except (InputError, ModelError) as error:
            if not hasattr(error, "node"):  # one from a subgraph has its own
                error.args = (f"{node.op_type} node '{node.names[0]}': {error}",)
                vars(error)["node"] = node.names[0]
            raise
        except MALFORMED_NODE_ERRORS as error:
            # Operators check what valid models can get wrong. What is left is a malformed node.
            given = ", ".join(f"{x.dtype}{list(x.shape)}" if x else "none" for x in inputs)
            raise ModelError(
                f"{node.op_type} node '{node.names[0]}': its inputs ({given}) and attributes do not go "
                f"together ({error}). Check the model with onnx.checker, or export it again."
            ) from error
        results = (returned,) if isinstance(returned, Tensor) else tuple(returned)
        if any(node.outputs[len(results) :]):
            raise ModelError(
                f"{node.op_type} node '{node.names[0]}': only {len(results)} outputs are supported"
            )
        return results


OPERATORS: dict[tuple[str, str], list[Operator]] = {}
"""By domain and name, newest first."""


def op(
    name: str, *, since: int = 1, domain: str = "", lists: bool = False, limits: Limits | None = None
) -> Callable[[_Function], _Function]:
    """Register a function as the meaning of an operator from opset `since` until the next registered one."""

    def register(function: _Function) -> _Function:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        inputs = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        versions = OPERATORS.setdefault((domain, name), [])
        assert all(version.since != since for version in versions), f"{name} is registered twice"
        versions.append(
            Operator(
                function,
                since,
                roles=tuple(_role(p.annotation) for p in inputs),
                input_names=tuple(p.name for p in inputs),
                variadic=any(p.kind is p.VAR_POSITIONAL for p in parameters),
                lists=lists,
                keywords=frozenset(p.name for p in keywords),
                required=frozenset(p.name for p in keywords if p.default is p.empty),
                choices={p.name: values for p in keywords if (values := _choices(p.annotation))},
                limits=limits,
            )
        )
        versions.sort(key=lambda version: -version.since)
        return function

    return register


def _role(annotation: Any) -> str:
    options = (annotation, *get_args(annotation))
    marked = ((Setting, "setting"), (Outline, "outline"), (Unsupported, "unsupported"))
    return next((role for mark, role in marked if mark in options), "data")


def _choices(annotation: Any) -> tuple[object, ...]:
    for option in (annotation, *get_args(annotation)):
        if get_origin(option) is Literal:
            return get_args(option)
        if get_origin(option) is Annotated:
            return tuple(get_args(option)[1])
    return ()


def find(domain: str, op_type: str, opset: int) -> Operator | None:
    return next((v for v in OPERATORS.get((domain, op_type), ()) if v.since <= opset), None)


def operator_of(node: Node) -> Operator:
    """For a node that has no `refusal`."""
    operator = find(node.domain, node.op_type, node.opset)
    assert operator is not None, node.op_type
    return operator


def is_supported(domain: str, op_type: str, opset: int) -> bool:
    return domain != FUSED and find(domain, op_type, opset) is not None
