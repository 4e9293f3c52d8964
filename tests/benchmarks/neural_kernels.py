"""GPU time of softmax, layer norm and the quantized products, as ratios to a Relu or a float32 MatMul.

python tests/benchmarks/neural_kernels.py [--adapter NAME] [--small]
"""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np
from speed import warm_up

import arenascope

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.oracle import normal, single_node

ROW_LENGTHS = (32, 384, 4096, 50_257, 262_144)
REPEATS = 5


def step_ms(adapter, operator, inputs, **attributes):
    model, feeds = single_node(operator, inputs, constant=range(1, len(inputs)), **attributes)
    with arenascope.Session(arenascope.load(model), adapter) as session:
        warm_up(session.run, feeds)
        times = []
        for _ in range(REPEATS):
            session.run(feeds, profile=True)
            times.append(sum(session.last_step_ms[1:-1]))
    return statistics.median(times)


def report(title, peer, peer_ms, times):
    ratios = ", ".join(f"{name} {ms / peer_ms:.2f}" for name, ms in times.items())
    print(f"{title}: {peer} {peer_ms:.3f} ms; {ratios}", flush=True)


def rows(adapter, elements, length):
    x, weights = normal(elements // length, length), normal(length)
    times = {
        "Softmax": step_ms(adapter, "Softmax", [x]),
        "LayerNormalization": step_ms(adapter, "LayerNormalization", [x, weights, weights]),
    }
    report(f"{x.shape[0]} rows of {length}", "Relu", step_ms(adapter, "Relu", [x]), times)


def products(adapter, count, size):
    x, codes = normal(count, size), np.ones((size, size), np.uint8)
    packed = [x, codes[:, ::2].reshape(size, -1, 16), normal(size, size // 32)]
    times = {
        "MatMulInteger": step_ms(adapter, "MatMulInteger", [codes[:count], codes]),
        "MatMulNBits": step_ms(
            adapter, "MatMulNBits", packed, domain="com.microsoft", K=size, N=size, block_size=32
        ),
    }
    report(f"{count}x{size}x{size}", "MatMul", step_ms(adapter, "MatMul", [x, normal(size, size)]), times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--adapter")
    parser.add_argument("--small", action="store_true", help="sizes for a software adapter")
    options = parser.parse_args()
    elements, size = (1 << 19, 512) if options.small else (1 << 25, 4096)
    for length in ROW_LENGTHS:
        rows(options.adapter, elements, length)
    for count in (1, size // 32, size):
        products(options.adapter, count, size)


if __name__ == "__main__":
    main()
