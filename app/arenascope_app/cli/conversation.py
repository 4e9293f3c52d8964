"""The flags for runs that follow one another: a generation, or a state that stays on the device."""

import argparse

from arenascope import InputError, Model
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.spec import excerpt


def parse_pairs(text: str) -> dict[str, str]:
    """Read `state=stateN,h=hn`."""
    pairs = [each.partition("=") for each in text.split(",")]
    if not all(state.strip() and output.strip() for state, _, output in pairs):
        raise InputError(f"Write INPUT=OUTPUT, such as state=stateN, not {excerpt(text)}.")
    return {state.strip(): output.strip() for state, _, output in pairs}


def as_asked(options: argparse.Namespace, model: AnyModel) -> AnyModel:
    """The model that --generate or --keep-state makes of it. A generation's sizes become the --shape."""
    generations, states, capacity = map(vars(options).get, ("generate", "keep_state", "capacity"))
    if generations and states:
        raise InputError("A generation keeps its state already. Leave out --keep-state.")
    if capacity and not states:
        raise InputError("--capacity is for --keep-state. A generation's cache has room for prompt plus new.")
    if not (generations or states):
        return model
    if not isinstance(model, Model):
        raise InputError(f"Arenascope cannot read the graph of {model.name}, so it cannot pair its states.")
    if states:
        return model.keeping_state(
            {name: output for each in states for name, output in each.items()}, capacity
        )
    options.shape = [{**shapes, **sizes} for shapes in options.shape or [{}] for sizes in generations or ()]
    return model.generating()
