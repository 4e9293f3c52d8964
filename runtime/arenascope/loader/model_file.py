"""Reads a model from a file or from bytes, and says what is wrong where it is none."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from arenascope.cancellation import checked
from arenascope.errors import ModelError
from arenascope.ir.graph import Graph
from arenascope.loader import sniff, wire
from arenascope.loader.blob import Blob, FileBlob, MemoryBlob
from arenascope.loader.convert import convert
from arenascope.loader.external import DataFiles
from arenascope.loader.fields import domain_name, operator_name, text
from arenascope.loader.order import subgraphs
from arenascope.loader.runnable import runnable_part
from arenascope.loader.schemas import NEWEST_OPSET
from arenascope.loader.tensor_file import stored_tensor
from arenascope.loader.tensors import TensorReader
from arenascope.units import MIB

PathOrBytes = str | os.PathLike[str] | bytes | bytearray | memoryview

_IR_VERSION_TAG = b"\x08"
_AGAIN = "Download or export it again."
_TENSOR_BYTES = 256 * MIB  # a larger file that is no model is not read whole to see if it is a tensor

# What ONNX Runtime writes for one processor's layout, or for code that a provider has compiled.
_FOR_ONE_MACHINE = ("com.microsoft.nchwc.", "com.ms.internal.nhwc.", "com.microsoft.EPContext")
_OPEN_THE_ORIGINAL = (
    "ONNX Runtime saved this file after optimizing it for one machine. Open the original model instead."
)


@dataclass(frozen=True)
class ModelFile:
    """A graph, and what its file says of it. ONNX's own domain is `ai.onnx` in `opsets`."""

    graph: Graph
    name: str
    path: Path | None
    producer: str
    opsets: Mapping[str, int]
    operators: Mapping[str, int]
    warnings: tuple[str, ...]
    blob: Blob
    data_paths: tuple[Path, ...]


class RefusedError(ModelError):
    """Something is unsupported. `before` is the part of the file that comes before the node `first`."""

    def __init__(self, message: str, before: ModelFile, first: str) -> None:
        super().__init__(message)
        self.before = before
        self.first = first


def read(source: PathOrBytes) -> ModelFile:
    """Reads everything but the contents of large weights. Raises `ModelError`."""
    blob: Blob
    if isinstance(source, bytes | bytearray | memoryview):
        path, blob = None, MemoryBlob(bytes(source))
    elif isinstance(source, str | os.PathLike):
        path = Path(source).absolute()
        blob = FileBlob(path, path.name)
    else:
        raise ModelError(
            f"A model is loaded from a path or from bytes, not from a {type(source).__name__}. "
            "For an onnx.ModelProto, pass its SerializeToString()."
        )
    try:
        model, spans = _parse(blob)
    except ModelError:
        _refuse_tensor(blob)
        raise
    data_files = DataFiles(path)
    graph, refusals = convert(model, TensorReader(blob, spans, data_files))
    if not graph.outputs and not refusals:
        raise ModelError(f"{blob.name} has no outputs, so there is nothing to run. Export it again.")
    opsets = {domain_name(entry.domain) or "ai.onnx": entry.version for entry in model.opset_import}
    file = ModelFile(
        graph,
        name=path.name if path else text(model.graph.name) or "model",
        path=path,
        producer=f"{text(model.producer_name)} {text(model.producer_version)}".strip(),
        opsets=opsets,
        operators=dict(Counter(_operators(model.graph.node)).most_common()),
        warnings=tuple(_warnings(model, opsets, graph)),
        blob=blob,
        data_paths=tuple(data_files.paths()),
    )
    if not refusals:
        return file
    if any(operator.startswith(_FOR_ONE_MACHINE) for operator in file.operators):
        raise ModelError(refusals.message(blob.name, _OPEN_THE_ORIGINAL), unsupported=True)
    if part := runnable_part(graph, refusals.nodes()):
        raise RefusedError(refusals.message(blob.name), replace(file, graph=part[0]), part[1])
    raise ModelError(refusals.message(blob.name), unsupported=True)


def _parse(blob: Blob) -> tuple[onnx.ModelProto, list[wire.Span]]:
    size = blob.size()
    with blob.open() as stream:
        head = stream.read(sniff.HEAD_BYTES)
        if kind := sniff.other_kind(head):
            raise ModelError(f"{blob.name} is {kind}", unsupported=kind == sniff.ORT_FILE)
        try:
            skeleton, spans = wire.skim(stream, size)
            model = onnx.ModelProto.FromString(skeleton)
        except wire.LimitError as error:
            raise ModelError(f"{blob.name} has {error}, which is past the limit.") from None
        except (wire.WireError, DecodeError) as error:
            raise _unreadable(blob.name, head, size, error) from None
    if not model.HasField("graph"):
        if model.HasField("ir_version"):
            raise ModelError(f"{blob.name} has no graph: it is truncated, or is no ONNX model. {_AGAIN}")
        raise _not_onnx(blob.name)
    if not model.opset_import and model.ir_version >= 3:
        # The opsets follow the graph, so a file that was cut just there still parses.
        raise ModelError(f"{blob.name} names no opset: it is truncated, or was saved incomplete. {_AGAIN}")
    if not model.opset_import:
        model.opset_import.add(version=1)
    return model, spans


def _refuse_tensor(blob: Blob) -> None:
    if tensor := stored_tensor(blob, _TENSOR_BYTES):
        raise ModelError(
            f"{blob.name} is a tensor of shape {list(tensor.dims)}, not an ONNX model. "
            "Open the model, and give this file as the value of an input."
        ) from None


def _unreadable(name: str, head: bytes, size: int, error: Exception) -> ModelError:
    if not head.startswith(_IR_VERSION_TAG):
        return _not_onnx(name)
    if isinstance(error, wire.TruncatedError):
        return ModelError(
            f"{name} is truncated: it has {size:,} bytes and needs at least {error.needed:,}. {_AGAIN}"
        )
    detail = f": {error}" if isinstance(error, wire.WireError) else ""
    return ModelError(f"{name} is damaged, or is no ONNX model{detail}. {_AGAIN}")


def _not_onnx(name: str) -> ModelError:
    if name.lower().endswith(("_data", ".data", ".bin", ".weights")):
        return ModelError(f"{name} is not an ONNX model. If it holds weights, open the .onnx file beside it.")
    return ModelError(f"{name} is not an ONNX model, or its start is damaged.")


def _operators(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    for node in checked(nodes):
        yield operator_name(domain_name(node.domain), text(node.op_type))
        for graph in subgraphs(node):
            yield from _operators(graph.node)


def _warnings(model: onnx.ModelProto, opsets: Mapping[str, int], graph: Graph) -> Iterator[str]:
    if model.ir_version > onnx.IR_VERSION:
        yield (
            f"The file has IR version {model.ir_version}, newer than the newest known ({onnx.IR_VERSION}). "
            "Whatever that version adds is ignored."
        )
    if (opset := opsets.get("ai.onnx", 0)) > NEWEST_OPSET:
        yield (
            f"The model uses opset {opset}, newer than the newest known. "
            f"Its operators are given their meaning of opset {NEWEST_OPSET}."
        )
    problems = (weight.problem() for inner in graph.walk() for weight in checked(inner.constants.values()))
    if problem := next(filter(None, problems), None):
        yield problem
