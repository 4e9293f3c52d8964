"""Runs a primitive on its own, and by a kernel that the adapter at hand would not be given."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import onnx

import arenascope
from arenascope.ops import registry
from support.oracle import single_node

_DOMAIN = "test.primitive"


def run_primitive(function, *arrays, optimize=True):
    """The result of `function(b, *tensors)`, and the run's plan."""
    data, feeds = single_node("Subject", arrays, domain=_DOMAIN)
    model = onnx.load_from_string(data)
    model.opset_import.add(domain=_DOMAIN, version=1)
    with mock.patch.dict(registry.OPERATORS):
        registry.op("Subject", domain=_DOMAIN)(lambda b, *tensors: function(b, *tensors))
        with arenascope.Session(arenascope.load(model.SerializeToString()), optimize=optimize) as session:
            return session.run(feeds)["out0"], session.last_plan


@contextmanager
def choosing_for(module, **capabilities):
    """`module.choose_tiling` sees a device with these capabilities. Yields the shaders that it chose."""
    original, shaders = module.choose_tiling, set()

    def choose(*arguments):
        tiling = original(*arguments[:-1], replace(arguments[-1], **capabilities))
        shaders.add(tiling.shader)
        return tiling

    with mock.patch.object(module, "choose_tiling", choose):
        yield shaders


def forcing(module, tiling):
    return mock.patch.object(module, "choose_tiling", lambda *_: tiling)


def dispatching_for(step_class, **capabilities):
    """Steps of this class see a device with these capabilities."""
    original = step_class.dispatches
    return mock.patch.object(
        step_class, "dispatches", lambda step, device: original(step, replace(device, **capabilities))
    )
