"""Time and device memory beside ONNX Runtime's CUDA and WebGPU providers and a PyTorch CUDA graph.

python tests/benchmarks/speed.py [MODEL...] [--profile] [--folder DIR] [--peers NAME...]

Needs an NVIDIA GPU that nothing else uses, and `pip install -e .[benchmark]`. Exits with 1 if an output is
wrong or a target is missed.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import speed_decoding
from speed_models import SUBJECTS
from speed_runtimes import OURS, RUNTIMES, exact_outputs

import arenascope
from arenascope.units import MIB

WARM_UP_SECONDS = 0.5  # an idle GPU runs at a fraction of its clock, and takes a while to leave it
REPEATS = 20
LARGEST_ERROR = {"float32": 1e-4, "float16": 1e-2}  # of an output's largest value; TF32 exceeds the first
DECODER = "llama"

# The most that we may take, as a share of what a peer takes: WebGPU in float32, and CUDA in float16.
WEBGPU_TIME = defaultdict(lambda: 0.5, {("bert", (32, 512)): 0.3})
WEBGPU_MEMORY = {("resnet50", (32,)): 0.5, ("bert", (32, 512)): 0.25}
CUDA_TIME, CUDA_MEAN_TIME = 1.2, 0.9


class Result(NamedTuple):
    ms: float
    mib: float
    outputs: list[np.ndarray]


def warm_up(run, feeds):
    run(feeds)
    until = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < until:
        run(feeds)


def highest_during(work, read):
    """The WebGPU provider frees its large buffers as a run ends, so a reading afterwards misses them."""
    with ThreadPoolExecutor(1) as thread:
        working, highest = thread.submit(work), read()
        while not working.done():
            time.sleep(0.001)
            highest = max(highest, read())
        working.result()
    return highest


def measure(runtime, name, path):
    """Every case in turn. Memory is the peak rise in the GPU's used bytes, with the driver's own share."""
    import pynvml

    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByIndex(0)

    def used_bytes():
        return pynvml.nvmlDeviceGetMemoryInfo(gpu).used

    idle = used_bytes()
    run, results = RUNTIMES[runtime](name, path), {}
    for case in SUBJECTS[name].cases:
        feeds, times = SUBJECTS[name].feeds(*case), []
        warm_up(run, feeds)
        for _ in range(REPEATS):
            started = time.perf_counter()
            outputs = run(feeds)
            times.append(1000 * (time.perf_counter() - started))
        used = highest_during(partial(warm_up, run, feeds), used_bytes) - idle
        results[case] = Result(statistics.median(times), used / MIB, outputs)
        print(f"{runtime}, {label(name, case)}: {results[case].ms:.2f} ms", file=sys.stderr)
    return results


def export(name, path):
    if not path.exists():
        (speed_decoding.export if name == DECODER else SUBJECTS[name].export)(path)


def profile(name, path):
    """GPU time by primitive, and the slowest steps."""
    with arenascope.Session(path) as session:
        for case in SUBJECTS[name].cases:
            feeds, runs = SUBJECTS[name].feeds(*case), []
            warm_up(session.run, feeds)
            for _ in range(REPEATS):
                session.run(feeds, profile=True)
                runs.append(session.last_step_ms)
            steps = list(zip(np.median(runs, axis=0), session.last_plan.steps, strict=True))
            totals = defaultdict(float)
            for ms, step in steps:
                totals[step.primitive] += ms
            print(f"\n{label(name, case)}: {sum(totals.values()):.2f} ms on the GPU in {len(steps)} steps")
            print("  " + ", ".join(f"{primitive} {ms:.2f}" for primitive, ms in totals.items() if ms))
            for ms, step in sorted(steps, key=lambda pair: -pair[0])[:5]:
                print(f"  {ms:7.3f} {step.primitive} {step.name}")


def label(name, case):
    return f"{SUBJECTS[name].title} {'x'.join(map(str, case))}, {SUBJECTS[name].dtype}"


def error_of(result, wanted):
    pairs = zip(result.outputs, wanted, strict=True)
    return np.max([np.abs(got - want).max() / np.abs(want).max() for got, want in pairs])


def report(name, case, results, wanted):
    """Print the case's rows, and yield what is wrong with it."""
    ours, dtype = results[OURS], SUBJECTS[name].dtype
    for runtime, result in results.items():
        shares = f"{ours.ms / result.ms:.2f} | {ours.mib / result.mib:.2f}"
        figures = f"{result.ms:.2f} | {result.mib:,.0f} | {error_of(result, wanted):.1e}"
        print(f"| {label(name, case)} | {runtime} | {figures} | {' | ' if result is ours else shares} |")
    if not error_of(ours, wanted) <= LARGEST_ERROR[dtype]:
        yield "an output is wrong"
    if peer := results.get("WebGPU"):
        if ours.ms > peer.ms * WEBGPU_TIME[name, case]:
            yield "the time misses its target"
        if ours.mib > peer.mib * WEBGPU_MEMORY.get((name, case), np.inf):
            yield "the memory misses its target"
    if dtype == "float16" and "CUDA" in results and ours.ms > results["CUDA"].ms * CUDA_TIME:
        yield "the time misses its target"


def fresh_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def compare(name, path, peers, exporter):
    """The exporter has not touched the GPU, and has done PyTorch's slow imports."""
    measured = defaultdict(dict)
    for runtime in (each for each in RUNTIMES if each in (OURS, *peers)):
        if runtime == "WebGPU" and SUBJECTS[name].dtype != "float32":
            continue
        with fresh_process() as fresh:
            process = exporter if runtime == "graph" else fresh
            for case, result in process.submit(measure, runtime, name, path).result().items():
                measured[case][runtime] = result
    return measured, exporter.submit(exact_outputs, name).result()


def run_all(paths, peers):
    """Prints the tables, and yields what is wrong."""
    exporters = {name: fresh_process() for name in paths}
    for exported in [exporters[name].submit(export, name, path) for name, path in paths.items()]:
        exported.result()
    print("| case | runtime | ms | MiB | error | our share of its time | of its memory |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    shares = []
    for name in (name for name in paths if name != DECODER):
        with exporters[name] as exporter:
            measured, wanted = compare(name, paths[name], peers, exporter)
        for case, results in measured.items():
            yield from (f"{label(name, case)}: {each}" for each in report(name, case, results, wanted[case]))
            if SUBJECTS[name].dtype == "float16" and "CUDA" in results:
                shares.append(results[OURS].ms / results["CUDA"].ms)
    if shares:
        mean = statistics.geometric_mean(shares)
        print(f"\nIn float16 we take {mean:.2f} of the CUDA provider's time, as a geometric mean.")
        if mean > CUDA_MEAN_TIME:
            yield "the mean time in float16 misses its target"
    if DECODER in paths:
        with exporters[DECODER] as exporter:
            yield from speed_decoding.compare(paths[DECODER], exporter)


def main():
    names, peers = [*SUBJECTS, DECODER], [name for name in RUNTIMES if name != OURS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(names))
    parser.add_argument("--profile", action="store_true", help="also show where our GPU time goes")
    parser.add_argument("--folder", type=Path, help="keep the exported models here, and reuse them")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    options = parser.parse_args()
    if unknown := set(options.models) - set(names):
        parser.error(f"there is no model {unknown.pop()}; choose from {', '.join(names)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        paths = {name: folder / f"{name}.onnx" for name in options.models or names}
        faults = list(run_all(paths, options.peers))
        for name in paths if options.profile else ():
            if name != DECODER:
                profile(name, paths[name])
    adapter = arenascope.choose_adapter(arenascope.adapters())
    print(f"\n{adapter.name}, driver {adapter.driver_version}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
