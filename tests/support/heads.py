"""The sizes and operands that the tests of attention operators share."""

import numpy as np

from support.oracle import normal, single_node

MICROSOFT = "com.microsoft"
BATCH, LENGTH, PAST, HEADS, SIZE = 2, 5, 3, 4, 16
HIDDEN = HEADS * SIZE
ANGLES = np.outer(np.arange(12), 0.7 ** np.arange(SIZE // 2)).astype(np.float32)
COS, SIN = np.cos(ANGLES), np.sin(ANGLES)


def ints(values):
    return np.array(values, np.int32)


def padding(keys):
    return ints(np.arange(keys) < [[keys], [2]])


def cache(heads=HEADS, length=PAST, batch=BATCH):
    return [normal(batch, heads, length, SIZE, seed=seed) for seed in (3, 4)]


def group_query(count, held, lengths, *, packed=False, extra=(), dtype=np.float32, **attributes):
    batch = len(lengths)
    fresh = [normal(batch, count, heads * SIZE, seed=seed) for seed, heads in enumerate((HEADS, 2, 2))]
    if packed:
        fresh = [np.concatenate(fresh, axis=2), None, None]
    pasts = [None, None] if held is None else cache(2, held, batch)
    tables = [COS, SIN] if attributes.get("do_rotary") else [None, None]
    inputs = [*fresh, *pasts, ints(lengths) - 1, ints(max(lengths)), *tables, *extra]
    inputs = [x.astype(dtype) if x is not None and x.dtype.kind == "f" else x for x in inputs]
    attributes |= {"num_heads": HEADS, "kv_num_heads": 2, "domain": MICROSOFT}
    return single_node("GroupQueryAttention", inputs, outputs=3, **attributes)
