"""The table of operators: one function for each operator and range of opsets."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from arenascope.errors import InputError, ModelError
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor, TensorList
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder
from arenascope.ops.counts import CountRule
from arenascope.ops.growth import GrowthRule
from arenascope.ops.lanes import Application, LaneRule
from arenascope.ops.operands import Fact, Flow, Role
from arenascope.ops.windows import WindowRule

MICROSOFT = "com.microsoft"
FUSED = "arenascope"
"""The domain of operators that only rewrites produce."""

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
    input_names: tuple[str, ...]
    input_facts: tuple[tuple[Fact, ...], ...]  # of the named inputs, and last of all further ones
    variadic: bool
    lists: bool  # whether an input may be a `TensorList`
    keywords: frozenset[str]
    defaults: Mapping[str, Any]
    required: frozenset[str]
    choices: Mapping[str, tuple[object, ...]]
    limits: Limits | None
    lanes: LaneRule | None
    windows: WindowRule | None
    growth: GrowthRule | None
    counts: CountRule | None
    float64: bool | Callable[[Node], bool]
    gives_codes: bool

    def facts(self, position: int) -> tuple[Fact, ...]:
        return self.input_facts[min(position, len(self.input_names))]

    def role(self, position: int) -> Role | None:
        """None for an input that is computed with."""
        return next((fact for fact in self.facts(position) if isinstance(fact, Role)), None)

    def attribute(self, node: Node, name: str) -> Any:
        return node.attributes.get(name, self.defaults.get(name))

    def arguments(self, node: Node) -> dict[str, Any]:
        context: dict[str, Any] = {"opset": node.opset, "output_count": len(node.outputs)}
        if "asked" in self.keywords:
            context["asked"] = {position for position, name in enumerate(node.outputs) if name}
        return {key: value for key, value in context.items() if key in self.keywords} | node.attributes

    def application(
        self,
        node: Node,
        given: Mapping[int, Tensor],
        results: Sequence[Tensor | None],
        contents: Callable[[Tensor], Array | None],
    ) -> Application:
        """The node as rules see it. `contents` gives the elements of an input, if they can be had."""

        def known(name: str) -> Array | None:
            tensor = given.get(self.input_names.index(name))
            return None if tensor is None else contents(tensor)

        def argument(name: str) -> Any:
            if name not in self.input_names:
                return self.attribute(node, name)
            setting = known(name)
            return None if setting is None else setting.reshape(-1).tolist()

        read = {
            at: x.shape for at, x in given.items() if {Role.SETTING, Flow.IGNORED}.isdisjoint(self.facts(at))
        }
        outputs = {
            at: x.shape for at, (name, x) in enumerate(zip(node.outputs, results, strict=False)) if name and x
        }
        return Application(self.input_names, read, outputs, argument, known)

    def apply(
        self, b: Builder, node: Node, inputs: list[Tensor | None], arguments: dict[str, Any]
    ) -> Sequence[Tensor]:
        """The node's results. An error names the node."""
        try:
            if not self.lists and TensorList in map(type, inputs):
                raise ModelError("it is given a sequence where a tensor is needed")
            returned = self.function(
                b, *(inputs if self.variadic else inputs[: len(self.input_names)]), **arguments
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
    name: str,
    *,
    since: int = 1,
    domain: str = "",
    lists: bool = False,
    limits: Limits | None = None,
    lanes: LaneRule | None = None,
    windows: WindowRule | None = None,
    growth: GrowthRule | None = None,
    counts: CountRule | None = None,
    float64: bool | Callable[[Node], bool] = True,
    gives_codes: bool = False,
    facts: Mapping[str, Sequence[Fact]] | None = None,
) -> Callable[[_Function], _Function]:
    """Register a function as the meaning of an operator from opset `since` until the next registered one.

    `lanes` and `windows` say how axes pass through it, and `growth` and `counts` how sizes do that depend on
    the data. Without `float64` it takes that type only where the result is computed while planning.
    `gives_codes` marks a quantized result, where no schema tells the type. `facts` adds to the annotations of
    a function that several operators share.
    """

    def register(function: _Function) -> _Function:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        inputs = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        further = [p for p in parameters if p.kind is p.VAR_POSITIONAL]
        declared = [(*_facts(p.annotation), *(facts or {}).get(p.name, ())) for p in inputs + further]
        versions = OPERATORS.setdefault((domain, name), [])
        assert all(version.since != since for version in versions), f"{name} is registered twice"
        versions.append(
            Operator(
                function,
                since,
                input_names=tuple(p.name for p in inputs),
                input_facts=tuple(declared if further else [*declared, ()]),
                variadic=bool(further),
                lists=lists,
                keywords=frozenset(p.name for p in keywords),
                defaults={p.name: p.default for p in keywords if p.default is not p.empty},
                required=frozenset(p.name for p in keywords if p.default is p.empty),
                choices={p.name: values for p in keywords if (values := _choices(p.annotation))},
                limits=limits,
                lanes=lanes,
                windows=windows,
                growth=growth,
                counts=counts,
                float64=float64,
                gives_codes=gives_codes,
            )
        )
        versions.sort(key=lambda version: -version.since)
        return function

    return register


def _facts(annotation: Any) -> tuple[Fact, ...]:
    annotated = (each for each in (annotation, *get_args(annotation)) if get_origin(each) is Annotated)
    return tuple(fact for each in annotated for fact in get_args(each)[1:])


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
