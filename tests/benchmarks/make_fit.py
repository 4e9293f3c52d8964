"""What make_fit costs in time, as a ratio to the unsliced run beside it, and what the driver then counts.

    python tests/benchmarks/make_fit.py [--folder DIR] [--plan] [MODEL...]

Needs a GPU that nothing else uses, and `pip install -e .[benchmark]`. With --plan nothing runs. Exits with 1
if an output differs or a budget is missed.
"""

import argparse
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from make_fit_models import SUBJECTS

import arenascope

MIB = 1 << 20
SECONDS = 0.7  # of warming up, and of timing
LARGEST_ERROR = 1e-4


class Case(NamedTuple):
    """The budget is `arena` MiB, or the unsliced arena, beside that `share` of the weights."""

    model: str
    shapes: dict
    arena: int | None
    share: float = 1
    peer_batch: int | None = None  # where the unsliced run is too large, its time is taken by the row


CASES = [
    Case("minilm", {"batch_size": 32, "sequence_length": 512}, 48),
    Case("minilm", {"batch_size": 32, "sequence_length": 512}, 24),
    Case("minilm", {"batch_size": 4096, "sequence_length": 512}, 256, 0, peer_batch=32),
    Case("minilm", {"batch_size": 1, "sequence_length": 128}, 32, 0),
    Case("resnet50", {"batch": 32}, 48),
    Case("dense-upscaler", {"batch": 1, "height": 256, "width": 256}, 96),
    Case("vae", {"height": 64, "width": 64}, 256),
    Case("vit-b", {"batch": 32}, None, 1 / 4),
]


def export(path):
    if not path.exists():
        SUBJECTS[path.stem].export(path)


def timed(model, feeds, **options):
    with arenascope.Session(model, **options) as session:
        for _ in range(2):
            times, until = [], time.perf_counter() + SECONDS
            while time.perf_counter() < until:
                started = time.perf_counter()
                outputs = session.run(feeds)
                times.append(time.perf_counter() - started)
        return statistics.median(times) * 1000, session.info(), outputs


def try_case(case, folder, only_plan):
    model = arenascope.load(folder / f"{case.model}.onnx")
    whole = model.plan(case.shapes)
    budget = int(whole.constant_bytes * case.share) + (case.arena * MIB if case.arena else whole.arena_bytes)
    started = time.perf_counter()
    plan = model.plan(case.shapes, make_fit=True, budget_bytes=budget)
    print(f"{SUBJECTS[case.model].title} {case.shapes}, planned in {time.perf_counter() - started:.1f} s")
    for name, each in (("whole", whole), ("made to fit", plan)):
        print(f"  {name}: {each.constant_bytes / MIB:.0f} MiB weights, {each.arena_bytes // MIB} MiB arena")
    print(
        f"  slices: {[each.count for each in plan.slices]}, {plan.waiting_bytes // MIB} MiB wait on the host"
    )
    if only_plan or plan.total_bytes > budget:
        return plan.total_bytes <= budget
    feeds = model.make_inputs(case.shapes)
    rows = case.peer_batch
    ms, info, wanted = timed(model, {name: array[-rows:] for name, array in feeds.items()} if rows else feeds)
    ms *= len(next(iter(feeds.values()))) / rows if rows else 1
    fitted_ms, fitted, outputs = timed(model, feeds, memory_limit=budget, make_fit=True)
    error = max(np.abs(outputs[name][-len(x) :] - x).max() / np.abs(x).max() for name, x in wanted.items())
    print(
        f"  {fitted_ms:.2f} ms against {ms:.2f}: ratio {fitted_ms / ms:.2f}; largest difference {error:.1e}"
    )
    if not rows:
        print(f"  predicted ratio {plan.time_against(whole):.2f}")
    for name, each in (("whole", info), ("made to fit", fitted)):
        ledger, driver = each.constant_bytes + each.arena_bytes, each.driver_usage_bytes or 0
        figures = f"ledger {ledger / MIB:.0f} MiB, driver {driver / MIB:.0f} MiB"
        print(f"  {name}: {figures}, {each.gpu_ms or 0:.2f} ms on the GPU", flush=True)
    return error <= LARGEST_ERROR and fitted.constant_bytes + fitted.arena_bytes == plan.total_bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(SUBJECTS))
    parser.add_argument("--folder", type=Path, help="keep the exported models there")
    parser.add_argument("--plan", action="store_true")
    arguments = parser.parse_args()
    names = arguments.models or list(SUBJECTS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        with ProcessPoolExecutor() as pool:
            list(pool.map(export, [folder / f"{name}.onnx" for name in names]))
        passed = [try_case(case, folder, arguments.plan) for case in CASES if case.model in names]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
