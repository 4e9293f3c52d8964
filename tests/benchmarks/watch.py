"""What watching costs a program, by the run: python tests/benchmarks/watch.py

Each case runs plainly and watched, in turns. The cost is the difference in the processor time of the calling
thread, which a busy machine disturbs less than the clock. It fails above 150 us, or if memory grows.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

LIMIT_US, RUNS, ROUNDS, LONG_RUNS = 150, 4000, 3, 200_000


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


def measure(runs):
    import psutil

    figures = {}
    for name, call in list(calls().items())[: 1 if runs > RUNS else None]:
        for _ in range(500):
            call()
        memory, started = psutil.Process().memory_info(), time.thread_time()
        for _ in range(runs):
            call()
        seconds, after = time.thread_time() - started, psutil.Process().memory_info()
        own = [each.rss - getattr(each, "shared", 0) for each in (memory, after)]
        figures[name] = (seconds / runs * 1e6, own[1] - own[0])
    print(json.dumps(figures))


def watched(runs):
    from arenascope_app.watching.program import ProgramWatch

    watch = ProgramWatch([sys.executable, __file__, str(runs)], predicts=False, stdout=subprocess.PIPE)
    while not watch.is_over:
        if not watch.take():
            time.sleep(0.02)
    assert not watch.notes(), watch.notes()
    return json.loads(watch.program.communicate()[0])


def main():
    plain = [sys.executable, __file__, str(RUNS)]
    rounds = [(json.loads(subprocess.check_output(plain)), watched(RUNS)) for _ in range(ROUNDS)]
    worst = 0
    for name in rounds[0][0]:
        alone, seen = (min(pair[side][name][0] for pair in rounds) for side in (0, 1))
        worst = max(worst, seen - alone)
        print(f"{name}: {alone:.0f} us alone, {seen:.0f} us watched, {seen - alone:.0f} us more")
    ((_, growth),) = watched(LONG_RUNS).values()
    print(f"the program's own memory after {LONG_RUNS:,} watched runs: {growth / 1024:+.0f} KiB")
    return int(worst > LIMIT_US or growth > 1 << 20)


if __name__ == "__main__":
    sys.exit(measure(int(sys.argv[1])) if len(sys.argv) > 1 else main())
