"""Slices models of many families in both ways, and compares their outputs with the whole model's.

    python tests/benchmarks/sliced_families.py --folder DIR [--files-only] [MODEL...]

The models are those of prediction.py that are exported from PyTorch, or any that DIR has already. Each is
made to fit a third of its arena on our runtime. It is also written with slices and run on ONNX Runtime's CPU
provider, at those shapes and at others. Exits with 1 if an output differs.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import onnxruntime
from prediction_models import SUBJECTS

import arenascope
from arenascope_app.analysis.agreement import difference

SHARE = 1 / 3
LARGEST_DIFFERENCE = 1e-3


def on_ours(model, shapes):
    whole, feeds = model.plan(shapes), model.make_inputs(shapes)
    budget = whole.constant_bytes + int(whole.arena_bytes * SHARE)
    limit = max(budget, model.plan(shapes, make_fit=True, budget_bytes=budget).total_bytes)
    with arenascope.Session(model) as session:
        wanted = session.run(feeds)
    with arenascope.Session(model, memory_limit=limit, make_fit=True) as session:
        gap, plan = difference(wanted, session.run(feeds)), session.last_plan
    share, streamed = plan.arena_bytes / whole.arena_bytes, arenascope.format_bytes(plan.streamed_bytes)
    return (
        gap,
        f"ours {share:.2f} of the arena, {streamed} streamed, {'fits' if limit == budget else 'floor'}",
    )


def on_theirs(path, model, shapes, others):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 2, 3
    with tempfile.TemporaryDirectory() as folder:
        rewrite = model.rewrite(shapes).sliced(SHARE)
        (sliced,) = rewrite.save(Path(folder, path.name))
        peaks = [arenascope.load(each).plan(shapes, optimize=False).required_bytes for each in (path, sliced)]
        sessions = [onnxruntime.InferenceSession(each, options) for each in (path, sliced)]
    gaps = [
        difference(*(dict(enumerate(session.run(None, feeds))) for session in sessions))
        for feeds in map(model.make_inputs, (shapes, others))
    ]
    return max(gaps), f"file {peaks[1] / peaks[0]:.2f} of the peak, {len(rewrite.changes)} Scans"


def try_model(name, folder, files_only):
    subject, path = SUBJECTS[name], folder / f"{name}.onnx"
    if not path.exists():
        subject.export(path)
    model = arenascope.load(path)
    cases = [dict(zip([each.name for each in model.dimensions], sizes, strict=True)) for sizes in subject.cpu]
    found = [on_theirs(path, model, cases[1], cases[0])]
    found += [] if files_only else [on_ours(model, cases[1])]
    print(
        f"{subject.title} {cases[1]}: {'; '.join(f'{text}, off by {gap:.0e}' for gap, text in found)}",
        flush=True,
    )
    return all(gap <= LARGEST_DIFFERENCE for gap, _ in found)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--files-only", action="store_true", help="leave out our runtime")
    arguments = parser.parse_args()
    names = arguments.models or [name for name, each in SUBJECTS.items() if each.build and each.cpu]
    with ProcessPoolExecutor() as pool:
        task = partial(try_model, folder=arguments.folder, files_only=arguments.files_only)
        futures = {name: pool.submit(task, name) for name in names}
        failed = [name for name, future in futures.items() if future.exception() or not future.result()]
    for name in failed:
        print(f"FAILED {name}: {futures[name].exception() or 'its outputs differ'!r}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
