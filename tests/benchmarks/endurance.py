"""Whether host memory and Vulkan objects level off over many runs and many loads. Exits with 1 if not.

python tests/benchmarks/endurance.py [--runs 100000] [--loads 200] [--adapter NAME]
"""

import argparse
import gc
import random
import sys
from pathlib import Path

import psutil
from tqdm import tqdm

import arenascope
from arenascope_resources import ATTENTION, LINEAR

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.vulkan_spy import watch_vulkan

SAMPLES = 10
TOLERATED_BYTES = 4 << 20  # over the second half: 84 bytes a run, or 41 KiB a load
TOLERATED_OBJECTS = 8  # the recordings held at one moment vary with the shapes since the last trim


def runs(count, adapter):
    """A few dozen shapes, and one run in ten from thousands, so that the plan cache keeps turning over."""
    chance = random.Random(0)
    with (
        arenascope.Session(LINEAR, adapter) as linear,
        arenascope.Session(ATTENTION, adapter) as attention,
    ):
        for index in range(count):
            rare = chance.random() < 0.1
            if index % 50:
                session, shapes = linear, {"batch": chance.randint(1, 5000 if rare else 40)}
            else:
                session, shapes = attention, {"batch": chance.randint(1, 4), "length": chance.randint(1, 24)}
            session.run(session.model.make_inputs(shapes, seed=index))
            if index % 1000 == 300:
                session.trim()
            yield


def loads(count, adapter):
    for index in range(count):
        with arenascope.Session(ATTENTION, adapter, optimize=bool(index % 2)) as session:
            session.run(session.model.make_inputs({"batch": 1, "length": 1 + index % 16}))
        yield


def measure(name, work, count, spy):
    """Prints samples, and returns whether the last half rose no higher than the first."""
    samples = []
    for done, _ in enumerate(tqdm(work, name, count, disable=None, leave=False), 1):
        if done % max(1, count // SAMPLES) == 0:
            gc.collect()
            samples.append((done, psutil.Process().memory_info().rss, spy.objects().total(), len(spy.memory)))
    print(f"\n| {name} | resident MiB | Vulkan objects | allocations |\n| ---: | ---: | ---: | ---: |")
    for done, resident, objects, allocations in samples:
        print(f"| {done:,} | {resident / 2**20:.1f} | {objects} | {allocations} |")
    early, late = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    resident, objects, allocations = (
        max(sample[column] for sample in late) - max(sample[column] for sample in early)
        for column in (1, 2, 3)
    )
    level = resident <= TOLERATED_BYTES and objects <= TOLERATED_OBJECTS and allocations <= 0
    print(
        f"\nSecond half: {resident / 2**20:+.1f} MiB, {objects:+} objects: {'level' if level else 'GROWING'}"
    )
    return level


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--loads", type=int, default=200)
    parser.add_argument("--adapter")
    options = parser.parse_args()
    with watch_vulkan() as spy:
        adapter = arenascope.choose_adapter(arenascope.adapters(), options.adapter)
        print(f"{adapter.name}, {adapter.driver} {adapter.driver_version}")
        level = [
            measure("runs", runs(options.runs, adapter.index), options.runs, spy),
            measure("loads", loads(options.loads, adapter.index), options.loads, spy),
        ]
    return 0 if all(level) else 1


if __name__ == "__main__":
    sys.exit(main())
