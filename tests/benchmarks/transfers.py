"""What a run costs beyond its kernels, with host arrays in and out, as a ratio to numpy copying them.

python tests/benchmarks/transfers.py [--adapter NAME]
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import arenascope

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.session_models import fan, noise

ROWS = (1, 128, 512, 1536, 6144, 32_768)  # of 4 KiB


def median_ms(action, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--adapter")
    with arenascope.Session(fan(1), parser.parse_args().adapter) as session:
        print(f"{session.adapter.name}, {session.info().driver}\n")
        print("| each way | run, ms | its kernel, ms | two numpy copies, ms | ratio |")
        print("| ---: | ---: | ---: | ---: | ---: |")
        for rows in ROWS:
            x = noise(rows, 1024)
            repeats = 200 if rows <= 512 else 20
            run = median_ms(lambda x=x: session.run({"x": x}), repeats)
            copies = median_ms(lambda x=x: x.copy().copy(), repeats)
            size, kernel = arenascope.format_bytes(x.nbytes), session.info().gpu_ms or 0
            print(f"| {size} | {run:.3f} | {kernel:.3f} | {copies:.3f} | {(run - kernel) / copies:.2f} |")


if __name__ == "__main__":
    main()
