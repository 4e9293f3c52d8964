"""Histories made up by the rule of a grow-only arena, with no device."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from arenascope_app.monitor.snapshot import Snapshot

MIB = 1 << 20
REFERENCE = (4, 4, 2, 262144, 262144, 2)
TRIM = "trim"


def simulate(batches, *, session=1, **gauges):
    """A load, then a run of 16 bytes a batch or a TRIM for each entry.

    `gauges` maps a column to a function of the run's number, whose result is added to that column.
    """
    row = Snapshot(
        event="load",
        time=datetime(2026, 3, 14, 9, 26, 53, 589000, UTC),
        session=session,
        constant_bytes=16,
        constant_buffers=1,
        arena_bytes=0,
        required_bytes=0,
        arena_allocations=0,
        device_allocations=1,
        staging_bytes=8 * MIB,
        live_allocations=2,
        host_bytes=300 * MIB,
        driver_usage_bytes=40 * MIB,
        driver_budget_bytes=150_109_880_320,
        optimize=True,
        adapter="A card",
        adapter_kind="discrete",
        api="Vulkan",
        model="linear.onnx",
    )
    rows = [row]
    for batch in batches:
        row = replace(row, time=row.time + timedelta(seconds=61))
        if batch == TRIM:
            row = replace(row, event="trim", arena_bytes=0, live_allocations=2, shapes="", wall_ms=None)
        else:
            grows = 16 * batch > row.arena_bytes
            row = replace(
                row,
                event="run",
                run=row.run + 1,
                shapes=f"batch={batch}",
                required_bytes=16 * batch,
                arena_bytes=max(row.arena_bytes, -(-16 * batch // MIB) * MIB),
                arena_allocations=row.arena_allocations + grows,
                device_allocations=row.device_allocations + grows,
                live_allocations=3,
                wall_ms=round(0.125 + batch / 200, 3),
                data_dependent=False,
            )
        row = replace(row, driver_usage_bytes=40 * MIB + row.arena_bytes)
        rows.append(replace(row, **{name: getattr(row, name) + add(row.run) for name, add in gauges.items()}))
    return rows
