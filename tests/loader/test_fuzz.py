"""Whatever is done to a file, loading and planning it end in a plan or in one of Arenascope's errors."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from support import growing_models, model_fuzzer
from support.oracle import normal
from support.text_models import SAMPLES, build

_SAMPLES = (
    "nested-if",
    "missing-data",
    "two-row-table",
    "weights-as-inputs",
    "empty-past",
    "softmax-opset11",
)


def corpus():
    yield from ((SAMPLES / f"{name}.onnx").read_bytes() for name in _SAMPLES)
    yield growing_models.encoder()
    yield build(
        """g (float[n, 2, h, 8] x) => (y) {
            c = Conv <pads = [1, 1, 1, 1], strides = [2, 1], group = 2> (x, w)
            p = MaxPool <kernel_shape = [2, 2]> (c)
            y = Resize <mode = "linear"> (p, , scales)
        }""",
        w=normal(128, 1, 3, 3),  # large enough to be left in the file
        scales=np.float32([1, 1, 2, 2]),
    )
    yield build(
        """g (int64[n, s] position_ids, float[n, 1, past, 4] past_key, int64[2] shape) => (y, z) {
            e = Gather(table, position_ids)
            y = local.Leak <slope = 0.5> (e)
            t = Constant <value_int = 3> ()
            r = Reshape(past_key, shape)
            z = Loop (t, , r) <body = b (int64 i, bool go, float[] v) => (go, u) { u = Add(v, v) }>
        }
        <domain: "local", opset_import: ["": 17]>
        Leak <slope> (x) => (y) {
            t = LeakyRelu <alpha: float = @slope> (x)
            y = MeanVarianceNormalization <axes = [0]> (t)
        }""",
        table=normal(40, 4),
    )


@pytest.mark.parametrize("count", [1000, pytest.param(30_000, marks=pytest.mark.slow)])
def test_only_typed_errors_come_out(tmp_path, count):
    paths = []
    for index, model in enumerate(corpus()):
        paths.append(tmp_path / f"{index}.onnx")
        paths[-1].write_bytes(model)
    process = subprocess.run(
        [sys.executable, model_fuzzer.__file__, "0", str(count), *paths],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # each thread's buffers count against the memory cap
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    report = json.loads(process.stdout)
    assert not report["failures"], "\n".join(report["failures"][:5])
    assert min(report["planned"], report["refused"]) > count // 10
