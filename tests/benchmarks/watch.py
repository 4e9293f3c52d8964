"""What watching costs a program, by the run: python tests/benchmarks/watch.py

One watched program makes each call with the hooks and without, in turns of 50. The cost is the median
difference in the calling thread's processor time. It fails above 150 us, or if memory grows.
"""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

LIMIT_US, TURNS, CALLS, LONG_RUNS = 150, 80, 50, 100_000


def calls():
    import numpy as np

    from support import programs

    dense, llama, feeds = programs.open_session("dense"), programs.open_session("llama"), programs.rows(1)
    binding = dense.io_binding()
    sizes = {each.name: [n if isinstance(n, int) else 1 for n in each.shape] for each in llama.get_inputs()}
    step = {name: np.ones(shape, "f" if "past" in name else "q") for name, shape in sizes.items()}
    step["attention_mask"] = np.ones((1, 2), np.int64)
    return {
        "run, 1 input and 2 outputs": lambda: dense.run(None, feeds),
        f"run, {len(step)} inputs and {len(llama.get_outputs())} outputs": lambda: llama.run(None, step),
        "binding, with the outputs fetched": lambda: (
            dense.run_with_iobinding(programs.bind(binding, 1)),
            binding.get_outputs()[0].numpy(),
        ),
    }


def measure():
    import onnxruntime
    import psutil

    owners = onnxruntime.InferenceSession, onnxruntime.IOBinding, onnxruntime.OrtValue
    hooks = [(cls, name, f) for cls in owners for name, f in vars(cls).items() if "hooks.py" in _file_of(f)]
    assert hooks

    def turn(call, *, is_hooked):
        for owner, name, hook in hooks:
            setattr(owner, name, hook if is_hooked else hook.__wrapped__)
        started = time.thread_time()
        for _ in range(CALLS):
            call()
        return (time.thread_time() - started) / CALLS * 1e6

    cases, costs, held = calls(), [], []
    for name, call in cases.items():
        turns = [(turn(call, is_hooked=False), turn(call, is_hooked=True)) for _ in range(TURNS)]
        costs.append(statistics.median(hooked - alone for alone, hooked in turns))
        print(
            f"{name}: {statistics.median(alone for alone, _ in turns):.0f} us alone, {costs[-1]:.0f} us more"
        )
    for _ in range(2):
        for _ in range(LONG_RUNS // CALLS):
            turn(next(iter(cases.values())), is_hooked=True)
        memory = psutil.Process().memory_info()
        held.append(memory.rss - getattr(memory, "shared", 0))
    print(f"the program's memory over a second {LONG_RUNS:,} runs: {(held[1] - held[0]) / 1024:+.0f} KiB")
    return int(max(costs) > LIMIT_US or held[1] - held[0] > LONG_RUNS)


def _file_of(function):
    return getattr(getattr(function, "__code__", None), "co_filename", "")


def main():
    from arenascope_app.watching.program import ProgramWatch

    watch = ProgramWatch([sys.executable, __file__, "inside"], predicts=False)
    while not watch.is_over:
        if not watch.take():
            time.sleep(0.02)
    assert not watch.notes(), watch.notes()
    return watch.status


if __name__ == "__main__":
    sys.exit(measure() if len(sys.argv) > 1 else main())
