"""Checks every result of an arena of several blocks, and compares the ledger with the driver.

python tests/benchmarks/large_arena.py [--gib 10] [--adapter NAME]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import arenascope
from arenascope.units import GIB, MIB

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.session_models import parsed

OUTPUTS = 10
COLUMNS = 16_384


def chain():
    """`y0` numbers its elements. Each further output is the one before plus 1, often in another block."""
    outputs = ", ".join(f"int32[rows, {COLUMNS}] y{index}" for index in range(OUTPUTS))
    nodes = "\n".join(f"y{index} = Add(y{index - 1}, one)" for index in range(1, OUTPUTS))
    text = f"g (int32[rows, 1] starts) => ({outputs}) {{ y0 = Add(starts, columns) {nodes} }}"
    return parsed(text, columns=np.arange(COLUMNS, dtype=np.int32), one=np.array(1, np.int32))


def report(moment, info):
    ledger = info.constant_bytes + info.arena_bytes
    usage = info.driver_usage_bytes
    driver = "not reported | " if usage is None else f"{usage / MIB:,.2f} | {(usage - ledger) / MIB:,.2f}"
    print(f"| {moment} | {info.live_allocations} | {ledger / MIB:,.2f} | {driver} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gib", type=float, default=10)
    parser.add_argument("--adapter")
    options = parser.parse_args()
    rows = round(options.gib * GIB / (OUTPUTS * COLUMNS * 4))
    with arenascope.Session(chain(), options.adapter) as session:
        session.check({"rows": rows})
        print(f"{session.adapter.name}, {session.info().driver}\n")
        print("| moment | allocations | ledger, MiB | driver, MiB | driver and other, MiB |")
        print("| --- | ---: | ---: | ---: | ---: |")
        report("loaded", session.info())
        outputs = session.run({"starts": np.arange(rows, dtype=np.int32).reshape(-1, 1) * COLUMNS})
        after = session.info()
        report("after the run", after)
        session.trim()
        report("trimmed", session.info())
    expected = np.arange(rows * COLUMNS, dtype=np.int32).reshape(rows, COLUMNS)
    wrong = sum(np.count_nonzero(outputs[f"y{index}"] != expected + index) for index in range(OUTPUTS))
    print(
        f"\n{arenascope.format_bytes(after.arena_bytes)} in {after.arena_allocations} blocks: "
        f"{wrong:,} of {OUTPUTS * expected.size:,} elements are wrong"
    )
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
