"""Merges elementwise steps into the one step that reads their result."""

from collections.abc import Callable

from arenascope.cancellation import check_cancelled
from arenascope.fusion.flow import Flow
from arenascope.fusion.views import as_read, as_written
from arenascope.ir.dtype import HALVES, DType
from arenascope.ir.symbolic import key_of, preferences
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.elementwise import Apply, Elementwise, Expression, substitute
from arenascope.kernels.operations import OPERATIONS, ROUNDINGS, Domain

_SLACK = 1.01  # a scale or a row of zero points beside a large operand
# Their results jump, so that the least difference in an operand can show in full.
_ABRUPT = {name for name, operation in OPERATIONS.items() if operation.predicate}.union(
    ("floor", "ceil", "round", "sign", "mod", "fmod")
)


class _NoViewError(Exception):
    pass


def fuse_chains(flow: Flow) -> None:
    for at in list(flow.steps):
        check_cancelled()
        while _absorb_one(flow, at):
            pass


def _absorb_one(flow: Flow, at: int) -> bool:
    reader = flow.steps[at]
    if type(reader) is not Elementwise:
        return False
    for storage in dict.fromkeys([tensor.storage for tensor in reader.reads]):
        link = flow.link(storage)
        writer = flow.steps[link[0]] if link else None
        if not link or type(writer) is not Elementwise or not flow.complete_before(writer.reads, link[0]):
            continue
        if not writer.out.is_whole or not _saves_memory(flow, writer, *link):
            continue
        domain = _joint_domain(writer, reader)
        merged = domain and _merged(writer, reader, storage, domain)
        if merged and merged.fits_shader:
            flow.merge(at, merged, link[:1])
            return True
    return False


def _saves_memory(flow: Flow, writer: Elementwise, written_at: int, read_at: int) -> bool:
    """Merging keeps the writer's operands alive in place of its result, across all steps between the two."""
    operands = {tensor.storage for tensor in writer.reads if tensor.storage.weight is None}
    prolonged = sum(s.nbytes for s in operands if s.data is None and not flow.needed_from(s, read_at))
    with preferences():
        return not prolonged or flow.adjacent(written_at, read_at) or prolonged <= writer.out.nbytes * _SLACK


def _joint_domain(writer: Elementwise, reader: Elementwise) -> Domain | None:
    """Where both can compute so that leaving out the store and the load changes no value."""
    stored, source = writer.out.dtype, writer.expression
    if isinstance(source, Tensor):
        widened = stored is DType.int64 and source.dtype is not DType.uint64 and not source.dtype.is_float
        exact = source.dtype is stored or widened or (source.dtype is DType.bool and stored.bits >= 8)
        if exact:
            return reader.domain
        if isinstance(reader.expression, Tensor) and reader.copied is None:
            return None  # a cast there and back is meant to round, and drivers drop it from one shader
    if reader.copied is not None:
        return writer.domain
    half = stored in HALVES and writer.domain is Domain.FLOAT
    held = stored.name == writer.domain.value or stored is DType.bool or half
    return reader.domain if held and writer.domain is reader.domain else None


def _result(writer: Elementwise, reader: Elementwise) -> Expression:
    """16-bit floats skip their rounding, which only makes them more precise, unless the reader could tell."""
    rounding, result = ROUNDINGS.get(writer.out.dtype), writer.expression
    if rounding is None or not isinstance(result, Apply) or result.operation == rounding:
        return result
    tells = reader.out.dtype is not writer.out.dtype or any(
        part.operation in _ABRUPT for part in reader.program[2]
    )
    return Apply(rounding, (result,)) if tells else result


def _merged(writer: Elementwise, reader: Elementwise, storage: Storage, domain: Domain) -> Elementwise | None:
    views = [tensor for tensor in reader.reads if tensor.storage is storage]
    if isinstance(writer.expression, Apply) and any(view.size > writer.out.size for view in views):
        return None  # it would be computed again for each repeat
    result = _result(writer, reader)
    shared: dict[object, Tensor] = {}

    def operand(tensor: Tensor | None) -> Tensor:
        if tensor is None:
            raise _NoViewError
        return shared.setdefault(_identity(tensor), tensor)

    def rebuilt(
        inlined: Callable[[Tensor], Expression], moved: Callable[[Tensor], Tensor | None]
    ) -> Elementwise:
        parts = {_identity(view): inlined(view) for view in views}
        expression = substitute(
            reader.expression, lambda t: parts[_identity(t)] if t.storage is storage else operand(moved(t))
        )
        return Elementwise(out=operand(moved(reader.out)), expression=expression, domain=domain)

    try:
        return rebuilt(lambda view: substitute(result, lambda t: operand(as_read(t, view))), lambda t: t)
    except _NoViewError:
        if len({_identity(view) for view in views}) > 1:
            return None
    try:
        return rebuilt(
            lambda _: substitute(result, operand),
            lambda t: as_written(t, views[0], writer.out.shape),
        )
    except _NoViewError:
        return None


def _identity(view: Tensor) -> object:
    strides = view.strides
    if 1 in view.shape:
        strides = tuple([stride if size > 1 else 0 for size, stride in zip(view.shape, strides, strict=True)])
    return view.storage, key_of(*view.shape, *strides, view.offset)
