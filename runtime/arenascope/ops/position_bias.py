"""T5's table of biases by distance, as ONNX Runtime's optimizer writes it."""

import numpy as np

from arenascope.errors import ModelError
from arenascope.ir.dtype import Array, DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather
from arenascope.ops.operands import Setting
from arenascope.ops.registry import MICROSOFT, op

_MAX_DISTANCE = 1 << 16  # planning lists a bucket for each distance


@op("RelativePositionBias", domain=MICROSOFT)
def relative_position_bias(
    b: Builder,
    table: Tensor,
    query_length: Setting,
    key_length: Setting,
    *,
    max_distance: int,
    is_bidirectional: int = 0,
) -> Tensor:
    count, heads = table.shape
    if count < 4 or not count // 2 < max_distance <= _MAX_DISTANCE:
        raise ModelError(f"{count} buckets up to a distance of {max_distance} are not supported")
    buckets = b.constant(_buckets(count, max_distance, bool(is_bidirectional)), DType.int64)
    # The table is declared as [buckets, heads], but stored a head at a time.
    by_distance = gather(b, b.reshape(table, (heads, count)), buckets, 1)
    ahead = b.map("sub", b.arange(b.item(key_length)), b.arange(b.item(query_length)).unsqueeze(1))
    places = b.map("add", b.map("clip", ahead, -max_distance, max_distance), max_distance)
    return gather(b, by_distance, places, 1).unsqueeze(0)


def _buckets(count: int, max_distance: int, bidirectional: bool) -> Array:
    """For keys from `max_distance` behind to as far ahead. Near ones have their own, far ones share."""
    ahead = np.arange(-max_distance, max_distance + 1)
    each_way = count // 2 if bidirectional else count
    distance = abs(ahead) if bidirectional else np.maximum(-ahead, 0)
    near = each_way // 2
    farthest = np.float32(np.log(max_distance / near))
    growth = np.log(np.maximum(distance, near).astype(np.float32) / near) / farthest
    far = np.minimum(near + (growth * (each_way - near)).astype(np.int64), each_way - 1)
    return np.where(distance < near, distance, far) + (each_way * (ahead > 0) if bidirectional else 0)
