"""Predicts ONNX Runtime's memory, then runs the same shapes, and prints how far each prediction missed.

    python tests/benchmarks/prediction.py [--provider cuda] [--jobs N] [--json FILE] [MODEL ...]

Models and measurements are kept in the folder that ARENASCOPE_MODELS names. Making the exported models takes
PyTorch, torchvision, timm and transformers. On the CPU the arena's held bytes are compared, and on CUDA all
that the process has on the card.
"""

import argparse
import hashlib
import json
import os
import random
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import onnx
import onnxruntime

sys.path.insert(0, str(Path(__file__).parents[1]))

from prediction_models import SUBJECTS

import arenascope
from arenascope_app.ort.client import OrtClient
from arenascope_app.prediction import Setup, predictor_for
from support.real_models import real_model

MIB = 1 << 20
REQUESTS = 16
QUIET = (("session.intra_op.allow_spinning", "0"),)  # so that jobs can share the cores
TUNED = (("arena_extend_strategy", "kSameAsRequested"), ("enable_mem_pattern", "false"))


def model_path(name):
    if name.startswith("light_"):
        return Path(onnx.__file__).parent / "backend/test/data/light" / f"{name}.onnx"
    if name == "tiny-llama":
        return Path(__file__).parents[1] / "data/models/tiny-llama.onnx"
    if SUBJECTS[name].build is None:
        return real_model(None, name)
    path = Path(os.environ["ARENASCOPE_MODELS"], f"{name}.onnx")
    if not path.exists():
        SUBJECTS[name].export(path)
    return path


def traffic(model, limit):
    """Seeded requests of up to the limit, some of which come again."""
    dice, defaults = random.Random(1), model.resolve()
    steps = {name: model.stride(name) or 1 for name in limit}

    def size(name):
        drawn = round(limit[name] * dice.uniform(0.25, 1))
        return max(drawn - (drawn - defaults[name]) % steps[name], min(limit[name], 1))

    return dice.choices([{name: size(name) for name in limit} for _ in range(REQUESTS * 2 // 3)], k=REQUESTS)


def measured(model, setup, sequence):
    case = model.path.name, model.path.stat().st_size, onnxruntime.__version__, setup, sequence
    kept = Path(os.environ["ARENASCOPE_MODELS"], "held", hashlib.sha256(repr(case).encode()).hexdigest())
    if not kept.exists():
        with OrtClient(setup.python) as client:
            client.open(model.path, setup.provider, setup.options)
            for shapes in sequence:
                client.run(model.make_inputs(shapes))
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(str(client.total_bytes()))
    return int(kept.read_text())


def trials(model, provider, name):
    """Each shape three times, and traffic up to the middle one."""
    names = [dimension.name for dimension in model.dimensions]
    cases = [dict(zip(names, sizes, strict=True)) for sizes in getattr(SUBJECTS[name], provider)]
    mixed = [traffic(model, cases[len(cases) // 2])] if names else []
    default, tuned = (Setup(provider=provider, options=QUIET + options) for options in ((), TUNED))
    found = [(default, sequence) for sequence in [*([case] * 3 for case in cases), *mixed]]
    return found + [(tuned, sequence) for sequence in mixed if provider == "cpu"]


def try_model(provider, name):
    rows = []
    model = arenascope.load(model_path(name))
    for setup, sequence in trials(model, provider, name):
        try:
            rows.append({"model": name, **try_case(model, setup, sequence)})
        except arenascope.Error as error:
            rows.append({"model": name, "refused": str(error)})
    ratios = [row.get("refused") or round(row["predicted"] / row["measured"], 3) for row in rows]
    print(name, ratios, flush=True)
    return rows


def try_case(model, setup, sequence):
    started = time.perf_counter()
    predictor = predictor_for(model, setup)
    calibrated = time.perf_counter()
    answer = predictor.traffic(sequence)[-1]
    is_single = len(sequence) == 3
    row = {
        "case": "×".join(map(str, sequence[0].values())) if is_single else "traffic",
        "tuned": setup.options != QUIET,
        "calibration_s": calibrated - started,
        "shape_s": time.perf_counter() - calibrated if is_single else None,
        "predicted": answer.total_bytes if setup.provider == "cuda" else answer.arena_bytes,
        "range": [answer.low_bytes, answer.high_bytes],
        "doubtful": answer.doubtful,
        "measured": measured(model, setup, sequence),
    }
    if setup.provider == "cuda":
        estimate = predictor_for(model, Setup(provider="cuda", estimate=True)).traffic(sequence)[-1]
        row["estimate"] = [estimate.low_bytes, estimate.high_bytes]
    return row


def print_table(rows, provider):
    bound = 0.1 if provider == "cuda" else 0.05
    last = "the estimate held" if provider == "cuda" else "a new shape, s"
    print(f"| model | measured, MiB | within {bound:.0%} | worst miss | calibration, s | {last} |")
    print("| --- " * 6 + "|")
    good = 0
    for name in dict.fromkeys(row["model"] for row in rows):
        title = SUBJECTS[name].title + " *" * SUBJECTS[name].held_out
        own = [row for row in rows if row["model"] == name]
        if "refused" in own[-1]:
            print(f"| {title} | {own[-1]['refused']} | | | | |")
            continue
        misses = [row["predicted"] / row["measured"] - 1 for row in own]
        good += (within := sum(abs(miss) <= bound for miss in misses))
        sizes = sorted({round(row["measured"] / MIB) for row in own})
        if provider == "cuda":
            extra = f"{sum(r['estimate'][0] <= r['measured'] <= r['estimate'][1] for r in own)} of {len(own)}"
        else:
            extra = f"{statistics.median(row['shape_s'] for row in own if row['shape_s']):.2f}"
        span = " to ".join(f"{size:,}" for size in dict.fromkeys([sizes[0], sizes[-1]]))
        cells = [title, span, f"{within} of {len(own)}", f"{max(misses, key=abs):+.1%}"]
        print("|", " | ".join([*cells, f"{own[0]['calibration_s']:.0f}", extra]), "|")
    print(f"\n{good} of {len(rows)} cases are within {bound:.0%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(SUBJECTS))
    parser.add_argument("--provider", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="models at a time")
    parser.add_argument("--json", type=Path, help="write each case there")
    arguments = parser.parse_args()
    if "ARENASCOPE_MODELS" not in os.environ:
        parser.error("ARENASCOPE_MODELS must name a folder for the models")
    names = [name for name in arguments.models or SUBJECTS if getattr(SUBJECTS[name], arguments.provider)]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        rows = [row for own in pool.map(partial(try_model, arguments.provider), names) for row in own]
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))
    print_table(rows, arguments.provider)


if __name__ == "__main__":
    main()
