"""Runs a primitive on its own, and by a kernel that the adapter at hand would not be given."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import onnx
import pytest

import arenascope
from arenascope.kernels import tiling as product_tiling
from arenascope.ops import registry
from arenascope.vk.device import open_device
from support.oracle import single_node

_DOMAIN = "test.primitive"
_MOST_EMULATED_SUMS = 96 * 128


def run_primitive(function, *arrays, optimize=True):
    """The result of `function(b, *tensors)`, and the run's plan."""
    data, feeds = single_node("Subject", arrays, domain=_DOMAIN)
    model = onnx.load_from_string(data)
    model.opset_import.add(domain=_DOMAIN, version=1)
    with mock.patch.dict(registry.OPERATORS):
        registry.op("Subject", domain=_DOMAIN)(lambda b, *tensors: function(b, *tensors))
        with arenascope.Session(arenascope.load(model.SerializeToString()), optimize=optimize) as session:
            return session.run(feeds)["out0"], session.last_plan


def capabilities():
    return open_device(None).physical.capabilities


def _quick_to_compile(tiling):
    """A software driver takes seconds over a fully unrolled loop."""
    if "UNROLL" not in tiling.constants or not capabilities().software:
        return tiling
    return tiling._replace(constants=tiling.constants | {"UNROLL": min(tiling.constants["UNROLL"], 4)})


@contextmanager
def choosing_for(module, **changes):
    """`module.choose_tiling` sees a device with these capabilities. Yields the shaders that it chose."""
    original, shaders = module.choose_tiling, set()

    def choose(problem, device):
        tiling = original(problem, replace(device, **changes))
        shaders.add(tiling.shader)
        return _quick_to_compile(tiling)

    with mock.patch.object(module, "choose_tiling", choose):
        yield shaders


def forcing(module, tiling):
    return mock.patch.object(module, "choose_tiling", lambda *_: _quick_to_compile(tiling))


def only_matrix_tile(tile, shared_bytes):
    """Skips the test where the adapter cannot take it."""

    def choose(problem, device):
        if device.software and tile.rows * tile.columns > _MOST_EMULATED_SUMS:
            pytest.skip("a software driver takes too long to compile this tile")
        if not (
            found := device.matrix_side and tile.tiling(problem, replace(device, shared_bytes=shared_bytes))
        ):
            pytest.skip("the adapter has no cooperative matrices that fill this tile")
        return found

    return mock.patch.object(product_tiling, "choose_tiling", choose)


def sizes_of(tile):
    return "x".join(str(field) for field in tile if isinstance(field, int))
