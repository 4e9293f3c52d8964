"""List the Vulkan adapters."""

import argparse
from contextlib import suppress
from dataclasses import asdict

import arenascope
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.monitor.failures import Exit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    adapters = arenascope.adapters()
    default = None
    with suppress(arenascope.AdapterError):  # none is usable, and the listing says why
        default = arenascope.choose_adapter(adapters)
    if options.json:
        console.say_json([{**asdict(adapter), "default": adapter == default} for adapter in adapters])
        return Exit.OK
    for adapter in adapters:
        console.say(
            f"{adapter.index}: {adapter.name} ({adapter.kind}{', the default' * (adapter == default)})"
        )
        console.say(f"   Vulkan {adapter.api_version}, driver {adapter.driver} {adapter.driver_version}")
        memory, largest = console.size(adapter.memory_bytes), console.size(adapter.max_allocation_bytes)
        console.say(f"   {memory} of memory, at most {largest} in one tensor")
        if adapter.missing_features:
            console.say(f"   Not usable: it lacks {', '.join(adapter.missing_features)}")
    return Exit.OK
