"""Turns the tensors of a file into weights, checking each against its shape without reading it."""

import math

import numpy as np
from onnx import SparseTensorProto, TensorProto

from arenascope.errors import ModelError
from arenascope.ir.dtype import Array, DType, host_array
from arenascope.ir.weight import ArrayWeight, DerivedWeight, Weight
from arenascope.limits import MAX_FOLDED_BYTES
from arenascope.loader.blob import Blob
from arenascope.loader.external import DataFiles
from arenascope.loader.fields import element_type, is_whole_number, require_rank, text
from arenascope.loader.weights import StoredWeight, VarintWeight, listed_bytes, listed_field
from arenascope.loader.wire import RAW_DATA, SPAN_KEY, Span
from arenascope.units import format_bytes

_MAX_ELEMENTS = 1 << 56


class TensorReader:
    """Makes the weights of one model. Tensors that name the same bytes become one weight."""

    def __init__(self, blob: Blob, spans: list[Span], data_files: DataFiles) -> None:
        self._blob = blob
        self._spans = spans
        self._data_files = data_files
        self._stored: dict[tuple[Blob, int, DType, tuple[int, ...]], Weight] = {}

    def weight(self, name: str, tensor: TensorProto | SparseTensorProto) -> Weight:
        return self._dense(name, tensor) if isinstance(tensor, TensorProto) else self._sparse(name, tensor)

    def _dense(self, name: str, tensor: TensorProto) -> Weight:
        dtype = element_type(tensor.data_type)
        shape = _shape(name, tuple(tensor.dims))
        notes = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        if tensor.data_location == TensorProto.EXTERNAL:
            return self._external(name, dtype, shape, notes)
        if SPAN_KEY in notes:
            return self._skipped(name, dtype, shape, _whole_number(name, notes[SPAN_KEY]))
        data = tensor.raw_data
        raw = np.frombuffer(data, np.uint8) if data else listed_bytes(tensor, dtype)
        _require_length(name, dtype, shape, raw.size)
        return ArrayWeight(name, host_array(raw, dtype, shape), dtype)

    def _sparse(self, name: str, tensor: SparseTensorProto) -> Weight:
        shape = _shape(name, tuple(tensor.dims))
        values, indices = self._dense(name, tensor.values), self._dense(name, tensor.indices)
        count = values.size
        if not indices.dtype.is_integer or indices.shape not in ((count,), (count, len(shape))):
            raise _damaged(name, f"has {count} values but indices of shape {list(indices.shape)}")
        if (nbytes := values.dtype.nbytes(math.prod(shape))) > MAX_FOLDED_BYTES:
            raise ModelError(
                f"The sparse weight {name} takes {format_bytes(nbytes)} when it is filled in, "
                f"and the limit is {format_bytes(MAX_FOLDED_BYTES)}."
            )

        def fill_in() -> Array:
            dense = np.zeros(shape, values.dtype.numpy)
            where = indices.read().astype(np.int64)
            target = dense.reshape(-1) if where.ndim == 1 else dense
            where = where.reshape(count, target.ndim)
            if ((where < 0) | (where >= np.array(target.shape, np.int64))).any():
                raise _damaged(name, f"has an index outside its shape {list(shape)}")
            target[tuple(where.T)] = values.read().reshape(-1)
            return dense

        return DerivedWeight(name, values.dtype, shape, (values, indices), fill_in)

    def _external(self, name: str, dtype: DType, shape: tuple[int, ...], notes: dict[str, str]) -> Weight:
        blob = self._data_files.blob(notes.get("location", ""))
        if length := _whole_number(name, notes.get("length", "0")):
            _require_length(name, dtype, shape, length)
        offset = _whole_number(name, notes.get("offset", "0"))
        return self._stored.setdefault(
            (blob, offset, dtype, shape), StoredWeight(name, dtype, shape, blob, offset)
        )

    def _skipped(self, name: str, dtype: DType, shape: tuple[int, ...], index: int) -> Weight:
        if index >= len(self._spans):
            raise _damaged(name, "has no data")
        span = self._spans[index]
        field = listed_field(dtype)
        if span.field not in (RAW_DATA, TensorProto.DESCRIPTOR.fields_by_name[field].number):
            raise _damaged(name, f"is {dtype} but holds data of another type")
        weight: Weight
        if span.field == RAW_DATA or field in ("float_data", "double_data"):
            _require_length(name, dtype, shape, span.length)
            weight = StoredWeight(name, dtype, shape, self._blob, span.offset)
        else:
            weight = VarintWeight(name, dtype, shape, self._blob, span)
            if weight.nbytes > span.length * max(dtype.bits // 8, 1):
                raise _damaged(name, f"has too little data for its shape {list(shape)}")
        return self._stored.setdefault((self._blob, span.offset, dtype, shape), weight)


def _shape(name: str, dims: tuple[int, ...]) -> tuple[int, ...]:
    require_rank(f"The weight {name}", len(dims))
    if any(size < 0 for size in dims) or math.prod(filter(None, dims)) > _MAX_ELEMENTS:
        raise _damaged(name, f"has the impossible shape {list(dims)}")
    return dims


def _whole_number(name: str, written: str) -> int:
    if not is_whole_number(written):
        raise _damaged(name, f"gives {written!r} as the place of its data")
    return int(written)


def _require_length(name: str, dtype: DType, shape: tuple[int, ...], length: int) -> None:
    needed = dtype.nbytes(math.prod(shape))
    if length != needed:
        raise _damaged(name, f"has {length:,} bytes, where {dtype} {list(shape)} takes {needed:,}")


def _damaged(name: str, what: str) -> ModelError:
    return ModelError(f"The model is damaged: the weight {name} {what}. Download or export it again.")
