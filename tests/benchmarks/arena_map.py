"""Times the Peak view at 50,000 tensors, beside Qt's own way: one graphics item for each rectangle.

Run `python tests/benchmarks/arena_map.py`. It fails if a redraw is the slower of the two.
"""

import os
import statistics
import sys
import time
from itertools import cycle
from random import Random

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QGraphicsScene, QGraphicsView

from arenascope import Plan, PlanStep, PlanTensor
from arenascope_app.analysis.occupancy import KINDS
from arenascope_app.gui.kit import style, theme
from arenascope_app.gui.views.peak_details import PeakDetails
from arenascope_app.gui.views.peak_subject import Subject

TENSORS, STEPS, LANES, LANE_BYTES = 50_000, 25_000, 100, 1 << 20
LEAST_RATIO = 1


def crowded_plan():
    """Tensors of random sizes and lifetimes in lanes that fill the map, so that few hide one another."""
    random, tensors = Random(0), []
    for lane in range(LANES):
        starts = [0, *sorted(random.sample(range(1, STEPS), TENSORS // LANES - 1))]
        for start, stop in zip(starts, [*starts[1:], STEPS], strict=True):
            size, kind = random.randrange(LANE_BYTES // 16, LANE_BYTES // 4), random.choice(KINDS)
            place = (lane * LANE_BYTES, start, stop - 1, f"node_{start}", f"node_{stop - 1}")
            tensors.append(
                PlanTensor(f"lane.{lane}/result_{start}", kind, "float32", (size,), 4 * size, *place)
            )
    tensors.sort(key=lambda tensor: tensor.first_step)
    layout = tuple(PlanStep("matmul", (f"node_{step}",)) for step in range(STEPS)), tuple(tensors)
    return Plan({}, {}, {}, 0, LANES * LANE_BYTES, True, False, None, (), (), lambda: layout)


def cpu_ms(action, repeats=15):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        action()
        times.append(1000 * (time.process_time() - started))
    return statistics.median(times)


def time_items(plan, size):
    scene = QGraphicsScene()
    for t in plan.tensors:
        corners = (t.first_step, t.offset / LANE_BYTES, t.last_step + 1 - t.first_step, t.nbytes / LANE_BYTES)
        scene.addRect(*corners, Qt.PenStyle.NoPen, theme.color(t.kind))
    view = QGraphicsView(scene)
    view.resize(size)
    view.show()
    view.fitInView(scene.sceneRect())
    zooms = cycle((1.02, 1 / 1.02))
    return cpu_ms(lambda: (view.scale(next(zooms), 1), view.grab()))


def main():
    application = QApplication([])
    style.apply_theme(theme.LIGHT)
    plan = crowded_plan()
    explained = Subject(plan).explain()
    details = PeakDetails(print, print)
    details.resize(1100, 700)
    details.show()
    details.show_plan(explained)
    application.processEvents()
    chart = details.charts.map_chart
    zooms, steps, words = cycle((0.98, 1 / 0.98)), iter(range(100, STEPS, 997)), cycle(("lane.7", "result_1"))

    def redrawn(action):
        return lambda: (action(), application.processEvents())

    times = {
        "zoom, all in view": cpu_ms(redrawn(lambda: chart.plot.getViewBox().scaleBy(x=next(zooms)))),
        "hover": cpu_ms(lambda: chart.hover(STEPS / 2, LANE_BYTES * 50.1)),
        "go to a step": cpu_ms(redrawn(lambda: details.step.setValue(next(steps)))),
        "search": cpu_ms(redrawn(lambda: details.search(next(words)))),
        "zoom, as separate items": time_items(plan, chart.size()),
    }
    print(f"{len(plan.tensors):,} tensors in {STEPS:,} steps; median CPU time, with the redraw")
    for name, ms in times.items():
        print(f"  {name:<26}{ms:8.1f} ms")
    ratio = times["zoom, as separate items"] / times["zoom, all in view"]
    print(f"Separate items take {ratio:.1f} times as long.")
    return int(ratio < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
