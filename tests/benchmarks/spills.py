"""Builds real models' pipelines with AMD's and Intel's compilers, and reports the registers that they spill.

python tests/benchmarks/spills.py MESA [--gpu NAME]... [--model NAME]...

It needs no such GPU, and nothing is executed. MESA is a folder with Mesa's drivers and their `noop_drm_shim`
libraries: see docs/gpus.md. It exits with 1 if a kernel spills or keeps an array in
scratch memory, and with 2 if a driver fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import onnx

import arenascope

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))
from support.compiler_statistics import Compiler  # noqa: E402
from support.real_models import real_model  # noqa: E402

_SPILLED = 3  # a traceback ends with 1

DRIVERS = {
    "intel": ("libintel_noop_drm_shim.so", "INTEL_STUB_GPU_DEVICE_ID"),
    "radeon": ("libamdgpu_noop_drm_shim.so", "AMDGPU_GPU_ID"),
}
GPUS = {
    "uhd-630": ("intel", "3e9b"),
    "iris-xe": ("intel", "9a49"),
    "arc-a770": ("intel", "56a0"),
    **{name: ("radeon", name) for name in ("polaris10", "renoir", "navi21", "navi31")},
}


def resnet(*, half):
    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx")
    if half:
        from onnxruntime.transformers.float16 import convert_float_to_float16

        model = convert_float_to_float16(model)
    return [(arenascope.load(model.SerializeToString(), batch=batch), {}) for batch in (1, 32)]


def published(name, *cases):
    model = arenascope.load(real_model(None, name))
    return [(model, case) for case in cases]


def attention(kind):
    """The heads of BERT-base and of a Llama, at a prompt and at one new token."""
    text = """<ir_version: 11, opset_import: ["": 23]>
        g ({0}[1, 32, n, {1}] q, {0}[1, 8, 1024, {1}] k, {0}[1, 8, 1024, {1}] v, {0}[n, 1024] mask)
        => ({0}[1, 32, n, {1}] masked, {0}[1, 32, n, {1}] causal) {{
            masked = Attention(q, k, v, mask)
            causal = Attention<is_causal = 1>(q, k, v)
        }}"""
    models = [onnx.parser.parse_model(text.format(kind, size)).SerializeToString() for size in (64, 128)]
    return [(model, {"n": n}) for model in map(arenascope.load, models) for n in (1, 1024)]


def convolutions(kind):
    """Those of upscalers, decoders and ConvNeXt, which ResNet-50 lacks."""
    text = """<ir_version: 11, opset_import: ["": 23]>
        g ({0}[n, {1}, size, size] x, {0}[{2}, {3}, {4}, {4}] w) => ({0}[n, {2}, size, size] y) {{
            y = Conv<group = {5}, auto_pad = "SAME_UPPER">(x, w)
        }}"""
    kernels = [
        (64, 3, 64, 3, 1),
        (96, 32, 96, 3, 1),
        (128, 128, 128, 3, 1),
        (32, 32, 32, 5, 1),
        (96, 96, 1, 7, 96),
    ]
    models = [onnx.parser.parse_model(text.format(kind, *sizes)).SerializeToString() for sizes in kernels]
    cases = [{"n": 1, "size": 32}, {"n": 1, "size": 128}, {"n": 8, "size": 512}]
    return [(model, case) for model in map(arenascope.load, models) for case in cases]


SENTENCES = [{"batch_size": 1, "sequence_length": 128}, {"batch_size": 32, "sequence_length": 512}]
MODELS = {
    "resnet50": partial(resnet, half=False),
    "resnet50-fp16": partial(resnet, half=True),
    **{
        name: partial(published, name, *SENTENCES)
        for name in ("minilm", "minilm-fp16", "minilm-int8", "minilm-4bit")
    },
    "pp-ocr": partial(published, "PP-OCRv6_det_small", {"x": (1, 3, 736, 736)}),
    "convolutions": partial(convolutions, "float"),
    "convolutions-fp16": partial(convolutions, "float16"),
    "attention": partial(attention, "float"),
    "attention-fp16": partial(attention, "float16"),
}


def report(name):
    """In the process that has the driver."""
    compiler = Compiler()
    for model, shapes in MODELS[name]():
        compiler.build_model(model, shapes)
    built = compiler.built.values()
    spilling = sorted((each for each in built if each.spills or each.scratch_bytes), key=lambda b: -b.spills)
    seconds, spills = sum(each.seconds for each in built), sum(each.spills for each in built)
    shaders = ", ".join(dict.fromkeys(each.shader for each in spilling))
    print(f"{name} | {len(built)} | {seconds:.1f} | {len(spilling)} | {spills} | {shaders} |")
    for each in spilling:
        print(each, file=sys.stderr)
    return _SPILLED if spilling else 0


def environment_for(gpu, mesa, cache):
    driver, identity = GPUS[gpu]
    shim, variable = DRIVERS[driver]

    def find(pattern):
        if not (found := next(mesa.resolve().rglob(pattern), None)):
            print(f"{mesa} holds no {pattern}: see docs/gpus.md.", file=sys.stderr)
            sys.exit(2)
        return found

    manifest = str(find(f"{driver}_icd*.json"))
    return {
        "ARENASCOPE_MODELS": str(TESTS.parent / ".pytest_cache/d/models"),
        **os.environ,
        "LD_LIBRARY_PATH": str(find(f"libvulkan_{driver}.so").parent),
        "LD_PRELOAD": str(find(shim)),
        variable: identity,
        "VK_DRIVER_FILES": manifest,
        "VK_ICD_FILENAMES": manifest,
        "MESA_SHADER_CACHE_DISABLE": "true",
        "ARENASCOPE_CACHE_DIR": cache,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mesa", type=Path)
    parser.add_argument("--gpu", action="append", choices=GPUS)
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return report(*options.model)
    print("| GPU | model | pipelines | processor seconds | that use scratch memory | spills | in |")
    print("| --- | --- | ---: | ---: | ---: | ---: | --- |", flush=True)
    outcomes = [0]
    for gpu in options.gpu or GPUS:
        for model in options.model or MODELS:
            with tempfile.TemporaryDirectory() as cache:
                command = [sys.executable, __file__, options.mesa, "--inside", "--model", model]
                environment = environment_for(gpu, options.mesa, cache)
                child = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
            outcomes.append({0: 0, _SPILLED: 1}.get(child.returncode, 2))
            print(f"| {gpu} | {child.stdout.strip() or f'{model} | failed |'}", flush=True)
            if child.returncode:
                print(child.stderr, file=sys.stderr)
    return max(outcomes)


if __name__ == "__main__":
    sys.exit(main())
