"""Planned memory and planning time, beside onnx-tool's: `python tests/benchmarks/planning.py [MODEL...]`.

Needs `pip install onnx-tool`. Further models are planned at their default shapes, to show how time grows.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnx_tool
from huggingface_hub import hf_hub_download

import arenascope

MIB = 1 << 20
REPEATS = 9


def median_ms(work):
    """CPU time of `work(n)` for a new `n` each time."""
    times = []
    for repeat in range(REPEATS):
        start = time.process_time()
        work(repeat)
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def compare_on_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ours, theirs = arenascope.load(path), onnx_tool.Model(path).graph
    theirs.graph_reorder_nodes()

    def our_plan(batch, length, optimize=True):
        return ours.plan({"batch_size": batch, "sequence_length": length}, optimize=optimize).required_bytes

    def their_plan(batch, length):
        theirs.shape_infer({value.name: np.ones((batch, length), np.int64) for value in ours.inputs})
        return theirs.compress_memory()[1]

    for shape in ((1, 128), (8, 256), (32, 512)):
        sizes = (our_plan(*shape), our_plan(*shape, optimize=False), their_plan(*shape))
        print(
            "MiniLM {}x{}: {:.2f} MiB, as written {:.2f}, onnx-tool {:.2f}".format(
                *shape, *np.divide(sizes, MIB)
            )
        )
    our_ms, their_ms = median_ms(lambda n: our_plan(8, 200 + n)), median_ms(lambda n: their_plan(8, 200 + n))
    print(f"a new MiniLM shape: {our_ms:.1f} ms, onnx-tool {their_ms:.0f} ms, ratio {our_ms / their_ms:.3f}")
    return Path(path)


def report(path):
    model = arenascope.load(path)
    plan, written = model.plan(), model.plan(optimize=False)
    nodes, ms = sum(model.operators.values()), median_ms(lambda _: model.plan())
    extent = f", as far as {plan.partial_from}" if plan.partial else ""
    print(
        f"{path.name}: {plan.required_bytes / MIB:.2f} MiB, as written {written.required_bytes / MIB:.2f}; "
        f"{nodes} nodes in {ms:.1f} ms, {ms / nodes * 1000:.0f} us a node{extent}"
    )


if __name__ == "__main__":
    light = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
    for model_path in (compare_on_minilm(), *light, *map(Path, sys.argv[1:])):
        report(model_path)
