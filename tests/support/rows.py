"""The oracle for a freed batch: onnxruntime on the original file, with as many rows at a time as it takes."""

import numpy as np

import arenascope
from support.oracle import assert_same, expected


def row_by_row(file, feeds, fixed):
    rows = len(next(iter(feeds.values())))
    parts = [
        expected(file, {n: x[at : at + fixed] for n, x in feeds.items()}) for at in range(0, rows, fixed)
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def check_freed(file, model, feeds, counts, **tolerances):
    """Our session, and onnxruntime on the freed bytes, with the first so many rows."""
    whole = row_by_row(file, feeds, model.fixed_batch)
    with arenascope.Session(model) as session:
        for count in counts:
            some, wanted = ({name: x[:count] for name, x in arrays.items()} for arrays in (feeds, whole))
            assert_same(session.run(some), wanted, **tolerances)
            assert_same(expected(model.to_bytes(), some), wanted, **tolerances)
