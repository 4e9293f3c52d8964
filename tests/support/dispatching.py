"""Dispatches a primitive as it would be on another adapter."""

from dataclasses import replace
from unittest import mock


def dispatching_for(step_class, **capabilities):
    """Steps of this class see a device with these capabilities."""
    original = step_class.dispatches

    def dispatches(step, device):
        return original(step, replace(device, **capabilities))

    return mock.patch.object(step_class, "dispatches", dispatches)
