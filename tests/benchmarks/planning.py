"""Planned memory and planning time, beside onnx-tool's and onnxsim's, and how the time grows.

    python tests/benchmarks/planning.py [--size N] [--part PART] [MODEL...]

The peers need `pip install onnx-tool onnxsim`. Further models are planned at their default shapes.
"""

import argparse
import gc
import statistics
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

import arenascope

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.large_graphs import FAMILIES, scan_frames

MIB = 1 << 20
REPEATS = 9
HEAVY = ("vgg", "alexnet", "zfnet")  # onnxsim would fill in their weights, which takes gigabytes


def median_ms(work, repeats=REPEATS):
    """CPU time of `work(n)` for a new `n` each time."""
    times = []
    for repeat in range(repeats):
        start = time.process_time()
        work(repeat)
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def onnxsim_plan(proto, shapes=None):
    """Its planner knows only the sizes that simplifying has worked out."""
    from onnxsim import plan_activation_memory, simplify

    return plan_activation_memory(simplify(proto, overwrite_input_shapes=shapes)[0])


def compare_on_minilm():
    import onnx_tool

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ours, theirs = arenascope.load(path), onnx_tool.Model(path).graph
    theirs.graph_reorder_nodes()

    def our_plan(batch, length, optimize=True):
        return ours.plan({"batch_size": batch, "sequence_length": length}, optimize=optimize).required_bytes

    def their_plan(batch, length):
        theirs.shape_infer({value.name: np.ones((batch, length), np.int64) for value in ours.inputs})
        return theirs.compress_memory()[1]

    proto = onnx.load(path)

    def simplifier_plan(*shape):
        return onnxsim_plan(proto, {value.name: list(shape) for value in ours.inputs})

    for shape in ((1, 128), (8, 256), (32, 512)):
        simplified = simplifier_plan(*shape)
        sizes = (
            our_plan(*shape),
            our_plan(*shape, optimize=False),
            their_plan(*shape),
            simplified.arena_bytes,
        )
        figures = "{:.2f} MiB, as written {:.2f}, onnx-tool {:.2f}, onnxsim {:.2f}".format(
            *np.divide(sizes, MIB)
        )
        print(f"MiniLM {shape[0]}x{shape[1]}: {figures} ({len(simplified.unplanned)} tensors unplanned)")
    our_ms = median_ms(lambda n: our_plan(8, 200 + n))
    for name, peer, repeats in (("onnx-tool", their_plan, REPEATS), ("onnxsim", simplifier_plan, 3)):
        their_ms = median_ms(lambda n, peer=peer: peer(8, 200 + n), repeats)
        print(f"a new MiniLM shape: {our_ms:.1f} ms, {name} {their_ms:.0f} ms, ratio {our_ms / their_ms:.3f}")


def report(path, *, with_peer=False):
    model = arenascope.load(path)
    plan, written = model.plan(), model.plan(optimize=False)
    extent = f", as far as {plan.partial_from}" if plan.partial else ""
    peer = f", onnxsim {onnxsim_plan(onnx.load(path)).arena_bytes / MIB:.2f}" if with_peer else ""
    ours = f"{plan.required_bytes / MIB:.2f} MiB, as written {written.required_bytes / MIB:.2f}"
    print(f"{path.name}: {ours}{peer}{extent}")


def compare(paths):
    compare_on_minilm()
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx")):
        report(path, with_peer=not any(name in path.name for name in HEAVY))
    for path in paths:
        report(path)


class Watched(threading.Event):
    """Never set. It notes the most processor time between two looks, which a cancel could wait."""

    def __init__(self):
        super().__init__()
        self._last, self.longest = time.thread_time(), 0

    def is_set(self):
        now = time.thread_time()
        self._last, self.longest = now, max(self.longest, now - self._last)
        return False


def seconds_to_plan(source):
    """From the bytes, through the defaults, to the list of tensors."""
    gc.collect()
    start = time.process_time()
    assert arenascope.load(source).plan().tensors
    return time.process_time() - start


def longest_wait(source):
    gc.collect()
    model = arenascope.load(source, cancel=(loading := Watched()))
    loading.is_set()
    gc.collect()
    model.plan(cancel=(planning := Watched()))
    planning.is_set()
    return max(loading.longest, planning.longest)


def growth(size):
    for family in FAMILIES:
        small, large = family(size // 10), family(size)
        before, after = (min(seconds_to_plan(source) for _ in range(2)) for source in (small, large))
        print(f"{family.__name__}: {before:.2f} s, then {after:.2f} s at {size}, ratio {after / before:.1f}")


def cancelling(size):
    for family in FAMILIES:
        print(
            f"{family.__name__} at {size}: a cancel waits at most {longest_wait(family(size)) * 1000:.0f} ms"
        )


def fitting():
    for mebibytes in (4, 16, 256, 4096):
        start = time.process_time()
        fit = arenascope.load(scan_frames()).fit(mebibytes * MIB, "hops")
        print(f"a Scan in {mebibytes} MiB: {fit.largest} trips, found in {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--size", type=int, default=10_000, help="nodes or trips of the large graphs")
    parser.add_argument("--part", choices=("peers", "growth", "cancel", "fit"), help="run only this")
    arguments = parser.parse_args()
    parts = {
        "peers": lambda: compare(arguments.models),
        "growth": lambda: growth(arguments.size),
        "cancel": lambda: cancelling(arguments.size),
        "fit": fitting,
    }
    for part in [arguments.part] if arguments.part else parts:
        parts[part]()
