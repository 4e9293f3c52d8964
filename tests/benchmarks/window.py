"""Whether the window stays quick with a long history and a busy worker. Exits with 1 if not.

python tests/benchmarks/window.py [--snapshots 1000000] [--megabytes 500] [--seconds 10]
"""

import argparse
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication

from arenascope_app.gui.application import keep_responsive
from arenascope_app.monitor.history import History
from arenascope_app.monitor.requests import Run, Sweep
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.state.named_history import NamedHistory
from arenascope_resources import ATTENTION, LINEAR

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.window import drop, open_window, pause, run_shapes, settle, write_model

MAX_REDRAW_RATIO = 3
MAX_GAP_MS = 125  # "about 100 ms"
REDRAWS = 40
MIB = 1 << 20
SCHEDULER = Path("/proc/thread-self/schedstat")


def snapshots(chance):
    """Traffic of mixed shapes, so that no two neighbouring pixels look alike."""
    arena = allocations = run = 0
    while True:
        run += 1
        batch = chance.randint(1, 200)
        if batch * MIB > arena:
            arena, allocations = batch * MIB, allocations + 1
        yield Snapshot(
            event="run" if chance.random() > 0.001 else "failed",
            run=run,
            shapes=f"batch={batch}",
            constant_bytes=90 * MIB,
            arena_bytes=arena,
            required_bytes=batch * MIB,
            arena_allocations=allocations,
            device_allocations=allocations + 1,
            live_allocations=4,
            host_bytes=300 * MIB + chance.randrange(MIB),
            gpu_ms=float(batch),
        )


def redraw_ms(window, count):
    """CPU time from a new snapshot to the repainted window: charts, table, tiles and verdict."""
    stream = snapshots(random.Random(0))
    source = NamedHistory(f"{count} snapshots", History(next(stream) for _ in range(count)))
    window.workspace.histories.show(source)
    pause(100)
    times = []
    for _ in range(REDRAWS):
        source.history.append(next(stream))
        started = time.thread_time()
        window.workspace.histories.appended.emit()
        QApplication.processEvents()
        window.repaint()
        times.append(time.thread_time() - started)
    return 1000 * statistics.median(times)


def clocks():
    """The time, and how much of it this thread has spent waiting for a free core (0 where unknown)."""
    waited = int(SCHEDULER.read_text().split()[1]) / 1e9 if SCHEDULER.exists() else 0
    return time.perf_counter(), waited


@contextmanager
def watch_gaps(name, results):
    """The longest time between two turns of the event loop."""
    ticks = [clocks()]
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append(clocks()))
    timer.start()
    yield
    timer.stop()
    gaps, waits = 1000 * np.diff(ticks, axis=0).T
    results[name] = gaps.max()
    own = (gaps - waits).max()
    print(f"{name}: longest gap {gaps.max():.0f} ms ({own:.0f} ms without waits for a core)", flush=True)


def write_large_model(path, megabytes):
    layers = max(1, megabytes * 10**6 // (4 * MIB))
    nodes = "\n".join(f"x{index + 1} = MatMul(x{index}, w{index})" for index in range(layers))
    weights = {f"w{index}": np.full((1024, 1024), index, np.float32) for index in range(layers)}
    write_model(path, f"g (float[batch, 1024] x0) => (float[batch, 1024] x{layers}) {{ {nodes} }}", **weights)


def flat_out(window, name, request, seconds, results):
    before = len(window.workspace.histories.live.history)
    with watch_gaps(name, results):
        window.workspace.queue.submit(request)
        pause(int(1000 * seconds))
    window.workspace.queue.cancel()
    settle(window)
    print(f"  {(len(window.workspace.histories.live.history) - before) / seconds:,.0f} runs a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=1_000_000)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

    gaps = {}
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.onnx")
        writer = multiprocessing.get_context("spawn").Process(
            target=write_large_model, args=(large, options.megabytes)
        )
        writer.start()
        writer.join()
        application = QApplication([])
        with open_window(Path(folder)) as window:
            keep_responsive(window)
            with watch_gaps("idle, for comparison", {}):
                pause(2000)
            with watch_gaps(f"loading {large.stat().st_size / 1e6:.0f} MB", gaps):
                drop(window, large)
            assert window.workspace.histories.snapshot.event == "load", (
                window.workspace.histories.snapshot.message
            )
            drop(window, LINEAR)
            run_shapes(window)
            flat_out(
                window, "one shape flat out", Run({"batch": 4}, repeats=5_000_000), options.seconds, gaps
            )
            drop(window, ATTENTION)
            # Each of these is refused after a search for the shape that fits: all Python, and no waiting.
            refused = Sweep("batch", tuple(range(1000, 100_000)), memory_limit=2 * MIB)
            flat_out(window, "planning and failing flat out", refused, options.seconds, gaps)
            few, many = redraw_ms(window, 1000), redraw_ms(window, options.snapshots)
        application.quit()
    print(
        f"redraw: {few:.1f} ms at 1,000 snapshots, {many:.1f} ms at {options.snapshots:,}: {many / few:.2f}x"
    )
    return int(many / few > MAX_REDRAW_RATIO or max(gaps.values()) > MAX_GAP_MS)


if __name__ == "__main__":
    sys.exit(main())
