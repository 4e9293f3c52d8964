"""List the Vulkan adapters, and ONNX Runtime's providers."""

import argparse
from contextlib import suppress
from dataclasses import asdict

import arenascope
from arenascope_app.cli import console
from arenascope_app.cli import options as flags
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from arenascope_app.ort.client import OrtClient
from arenascope_app.ort.errors import UnavailableError
from arenascope_app.ort.settings import CPU, short_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runtime", type=str.lower, choices=flags.RUNTIMES, help="list only this one's")
    flags.add_python(parser)
    flags.add_json(parser)


def execute(options: argparse.Namespace) -> Exit:
    if options.runtime == "onnxruntime" or (options.python and not options.runtime):
        _list_providers(options)
        return Exit.OK
    try:
        _list_adapters(options)
    finally:  # ONNX Runtime needs no Vulkan driver
        if not options.runtime and not options.json:
            try:
                _list_providers(options)
            except UnavailableError as error:
                console.say(str(error))
    return Exit.OK


def _list_providers(options: argparse.Namespace) -> None:
    with OrtClient(options.python) as client:
        providers = client.providers
    if options.json:
        common = {"runtime": ONNX_RUNTIME, "runtime_version": client.version, "python": client.python}
        console.say_json([{**common, "name": name, "default": name == CPU} for name in providers])
        return
    console.say(f"{ONNX_RUNTIME} {client.version} in {client.python}")
    for name in providers:
        console.say(f"   --provider {short_name(name).lower()}: {name}{' (the default)' * (name == CPU)}")


def _list_adapters(options: argparse.Namespace) -> None:
    adapters = arenascope.adapters()
    default = None
    with suppress(arenascope.AdapterError):  # none is usable, and the listing says why
        default = arenascope.choose_adapter(adapters)
    if options.json:
        console.say_json([{**asdict(adapter), "default": adapter == default} for adapter in adapters])
        return
    for adapter in adapters:
        console.say(
            f"{adapter.index}: {adapter.name} ({adapter.kind}{', the default' * (adapter == default)})"
        )
        console.say(f"   Vulkan {adapter.api_version}, driver {adapter.driver} {adapter.driver_version}")
        memory, largest = console.size(adapter.memory_bytes), console.size(adapter.max_allocation_bytes)
        whose = "the host's " * adapter.uses_host_memory
        console.say(f"   {memory} of {whose}memory, at most {largest} in one tensor")
        if adapter.missing_features:
            console.say(f"   Not usable: it lacks {', '.join(adapter.missing_features)}")
