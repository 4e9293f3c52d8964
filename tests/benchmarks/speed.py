"""Time and device memory beside ONNX Runtime's WebGPU provider and PyTorch CUDA, in float32.

python tests/benchmarks/speed.py [--profile] [--folder DIR] [--peers NAME...]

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
from speed_models import SUBJECTS

import arenascope
from arenascope.units import MIB

WARM_UP_SECONDS = 1.0  # an idle GPU runs at a fraction of its clock, and takes a while to leave it
REPEATS = 20
LARGEST_ERROR = 1e-4  # of an output's largest value; TF32 or float16 arithmetic would exceed it

# The most that we may take, as a share of what the WebGPU provider takes.
TIME_TARGET = 0.5
TIME_TARGETS = {("bert", (32, 512)): 0.3}
MEMORY_TARGETS = {("resnet50", (32,)): 0.5, ("bert", (32, 512)): 0.25}


class Result(NamedTuple):
    ms: float
    mib: float
    outputs: list[np.ndarray]


def open_arenascope(name, path):
    session = arenascope.Session(path)
    return lambda feeds: list(session.run(feeds).values())


def open_webgpu(name, path, **settings):
    import onnxruntime
    import onnxruntime_ep_webgpu as provider

    onnxruntime.register_execution_provider_library("webgpu", provider.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider.get_ep_name()]
    if not devices:
        raise RuntimeError("the WebGPU provider finds no GPU")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_provider_for_devices(devices[:1], settings)
    session = onnxruntime.InferenceSession(path, options)
    return lambda feeds: session.run(None, feeds)


def open_pytorch(name, path):
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    module = SUBJECTS[name].module().cuda()

    @torch.inference_mode()
    def run(feeds):
        outputs = module(*[torch.from_numpy(array).cuda() for array in feeds.values()])
        return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


RUNTIMES = {
    "Arenascope": open_arenascope,
    "WebGPU": open_webgpu,
    "WebGPU-keeping": partial(open_webgpu, storageBufferCacheMode="simple"),  # never frees a buffer
    "PyTorch": open_pytorch,
}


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


def prepare(name, path):
    """Export the model unless it is there, and give its outputs from ONNX Runtime on the CPU."""
    import onnxruntime

    subject = SUBJECTS[name]
    if not path.exists():
        subject.export(path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return {case: session.run(None, subject.feeds(*case)) for case in subject.cases}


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
    return f"{SUBJECTS[name].title} {'x'.join(map(str, case))}"


def error_of(result, wanted):
    pairs = zip(result.outputs, wanted, strict=True)
    return np.max([np.abs(got - want).max() / np.abs(want).max() for got, want in pairs])


def report(name, case, results, wanted):
    """Print the case's rows, and yield what is wrong with it."""
    ours = results["Arenascope"]
    for runtime, result in results.items():
        shares = f"{ours.ms / result.ms:.2f} | {ours.mib / result.mib:.2f}"
        figures = f"{result.ms:.2f} | {result.mib:,.0f} | {error_of(result, wanted):.0e}"
        print(f"| {label(name, case)} | {runtime} | {figures} | {' | ' if result is ours else shares} |")
    if not error_of(ours, wanted) <= LARGEST_ERROR:
        yield "an output is wrong"
    if peer := results.get("WebGPU"):
        if ours.ms > peer.ms * TIME_TARGETS.get((name, case), TIME_TARGET):
            yield "the time misses its target"
        if ours.mib > peer.mib * MEMORY_TARGETS.get((name, case), np.inf):
            yield "the memory misses its target"


def fresh_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def compare(folder, peers, with_profile):
    paths = {name: folder / f"{name}.onnx" for name in SUBJECTS}
    exporters = {name: fresh_process() for name in SUBJECTS}
    prepared = [exporters[name].submit(prepare, name, path) for name, path in paths.items()]
    wanted = {name: future.result() for name, future in zip(paths, prepared, strict=True)}
    measured = defaultdict(dict)
    for name, path in paths.items():
        for runtime in ("Arenascope", *peers):
            # The exporter has not touched the GPU, and has done PyTorch's slow imports.
            with exporters[name] if runtime == "PyTorch" else fresh_process() as process:
                for case, result in process.submit(measure, runtime, name, path).result().items():
                    measured[name, case][runtime] = result
        exporters[name].shutdown()

    adapter = arenascope.choose_adapter(arenascope.adapters())
    print(f"{adapter.name}, driver {adapter.driver_version}\n")
    print("| case | runtime | ms | MiB | error | our share of its time | of its memory |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    faults = []
    for (name, case), results in measured.items():
        faults += [
            f"{label(name, case)}: {fault}" for fault in report(name, case, results, wanted[name][case])
        ]
    if with_profile:
        for name, path in paths.items():
            profile(name, path)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--profile", action="store_true", help="also show where our GPU time goes")
    parser.add_argument("--folder", type=Path, help="keep the exported models here, and reuse them")
    parser.add_argument("--peers", nargs="*", choices=list(RUNTIMES)[1:], default=list(RUNTIMES)[1:])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        faults = compare(folder, options.peers, options.profile)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
