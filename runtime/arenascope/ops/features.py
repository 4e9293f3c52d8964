"""The operators of ai.onnx.ml that prepare numeric features."""

from collections.abc import Sequence

from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather
from arenascope.kernels.terms import Term, compute
from arenascope.ops.lanes import elementwise, rows
from arenascope.ops.registry import op

_ML = "ai.onnx.ml"


@op("ArrayFeatureExtractor", domain=_ML)
def array_feature_extractor(b: Builder, x: Tensor, indices: Tensor) -> Tensor:
    """A vector gives a matrix of one row."""
    return gather(b, x.unsqueeze(0) if x.rank == 1 else x, b.reshape(indices, (indices.size,)), -1)


@op("Binarizer", domain=_ML, lanes=elementwise, float64=False)
def binarizer(b: Builder, x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return compute(b, Term(x).apply("gt", threshold), x.dtype)


@op("Scaler", domain=_ML, lanes=rows)
def scaler(b: Builder, x: Tensor, *, offset: Sequence[float], scale: Sequence[float]) -> Tensor:
    shift, factor = (b.constant(values, DType.float32).expand(x.shape) for values in (offset, scale))
    return compute(b, (Term(x) - shift) * factor, DType.float32)
