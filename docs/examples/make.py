"""Writes the files that the guides use: `python docs/examples/make.py FOLDER`."""

import shutil
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from arenascope_resources import ATTENTION
from support.llama_graph import HALF_A_BILLION, write_llama_graph
from support.text_models import build

UPSCALER = """upscaler (float[1, 3, height, width] image) => (float[1, 3, rows, columns] enlarged) {
    first = Conv <pads = [1, 1, 1, 1]> (image, w1)
    features = Relu (first)
    second = Conv <pads = [1, 1, 1, 1]> (features, w2)
    refined = Relu (second)
    pixels = Conv <pads = [1, 1, 1, 1]> (refined, w3)
    enlarged = DepthToSpace <blocksize = 2> (pixels)
}"""


def write_examples(folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(ATTENTION, folder / "encoder.onnx")
    for name in ("serve.py", "traffic.csv"):
        shutil.copy(Path(__file__).with_name(name), folder)
    write_llama_graph(folder / "llama.onnx", HALF_A_BILLION)
    random, channels = np.random.default_rng(0), {"w1": (64, 3), "w2": (64, 64), "w3": (12, 64)}
    weights = {
        name: random.standard_normal((*pair, 3, 3), np.float32) / 24 for name, pair in channels.items()
    }
    (folder / "upscaler.onnx").write_bytes(build(UPSCALER, **weights))


if __name__ == "__main__":
    write_examples(Path(sys.argv[1]))
