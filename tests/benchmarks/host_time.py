"""What the host spends on sizes that it has not seen: a stream of new lengths, and each token of a decoder.

python tests/benchmarks/host_time.py [DECODER...]

The times are the calling thread's, so they leave the device out, and any device will do. The peer is
planning anew, in the same run.
"""

import random
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from huggingface_hub import hf_hub_download

import arenascope
from arenascope.planning.derivation import Derivations

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.llama_graph import SEVENTY_BILLION, write_llama_graph

LENGTHS = random.Random(0).sample(range(2, 129), 120)
PROMPT, NEW = 128, 24


def new_lengths(path, lengths):
    times, model = [], arenascope.load(path)
    longest = model.make_inputs({"batch_size": 1, "sequence_length": max(lengths)})
    with arenascope.Session(model) as session:
        for length in lengths:
            feeds = {name: array[:, :length] for name, array in longest.items()}
            start = time.thread_time()
            session.run(feeds)
            times.append(1000 * (time.thread_time() - start))
    return times


def stream():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    derived = new_lengths(path, LENGTHS)
    with patch.object(Derivations, "schedule", return_value=None):
        anew = statistics.median(new_lengths(path, LENGTHS[:30]))
    median = statistics.median(derived)
    print(
        f"MiniLM, a new length: median {median:.1f} ms, mean {statistics.mean(derived):.1f} ms; "
        f"planned anew {anew:.1f} ms, ratio {median / anew:.2f}"
    )


def tokens(path):
    model, marks = arenascope.load(path).generating(), []
    prompt = model.make_inputs({"prompt": PROMPT})["input_ids"]
    with arenascope.Session(model) as session:
        session.generate(prompt, NEW, on_token=lambda _: marks.append(1000 * time.thread_time()))
    token = statistics.median(after - before for before, after in pairwise(marks))
    model.base.plan({"batch_size": 1, "sequence_length": 1, "past_sequence_length": PROMPT})
    start = time.thread_time()
    with patch.object(Derivations, "schedule", return_value=None):
        model.base.plan({"batch_size": 1, "sequence_length": 1, "past_sequence_length": PROMPT + 1})
    anew = 1000 * (time.thread_time() - start)
    print(f"{path.parent.name}: {token:.1f} ms a token; planned anew {anew:.0f} ms, ratio {token / anew:.3f}")


def largest_model():
    with tempfile.TemporaryDirectory() as folder:
        start = time.thread_time()
        model = arenascope.load(write_llama_graph(Path(folder, "model.onnx"), SEVENTY_BILLION)).generating()
        fit = model.fit(8 * 80 << 30, "batch", {"context": 8192})
    print(
        f"70B in 640 GiB: {fit.largest} conversations of 8,192, found in {time.thread_time() - start:.0f} s"
    )


if __name__ == "__main__":
    stream()
    for decoder in sys.argv[1:]:
        tokens(Path(decoder))
    largest_model()
