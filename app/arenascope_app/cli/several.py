"""Commands that are given several models: each one's share of the flags, and their total."""

import argparse
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from arenascope import InputError, format_bytes, load
from arenascope_app.analysis.space import CONTEXT, ShapeSpace
from arenascope_app.analysis.together import MAX_MODELS, Member, Together, distinct_names, model_files
from arenascope_app.cli import console, peak
from arenascope_app.cli import options as flags
from arenascope_app.cli.names import RANGE_FLAGS, complete_names, full_name
from arenascope_app.cli.origin import origin_json
from arenascope_app.monitor.requests import OpenModel
from arenascope_app.monitor.runtime import AnyModel, stages_of
from arenascope_app.monitor.spec import excerpt, format_spec, parse_spec

_MOST_INSTANCES = 10_000


class Loaded(NamedTuple):
    """`options` are the flags as they would be for this model alone."""

    name: str
    model: AnyModel
    options: argparse.Namespace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("more", type=Path, nargs="*", metavar="MODEL", help="further models on the same card")
    parser.add_argument(
        "--shape-of",
        nargs=2,
        action="append",
        default=[],
        metavar=("MODEL", "SPEC"),
        help="the shapes of one of several models, named by part of its name",
    )
    parser.add_argument("--share-arena", action="store_true", help="the models take turns in one arena")
    parser.add_argument("--instances", type=flags.at_least(1), default=1, metavar="N", help="of each model")


def load_all(options: argparse.Namespace, load_one: Callable[[argparse.Namespace], AnyModel]) -> list[Loaded]:
    """A flag applies to the models that it suits. An encoder goes into the generation that runs it."""
    if options.instances > _MOST_INSTANCES:
        raise InputError(f"--instances is at most {_MOST_INSTANCES:,}.")
    paths = model_files([options.model, *options.more])
    generating = [path for path in paths if len(paths) > 1 and options.generate and load(path).can_generate]
    for path in generating:
        if path in paths:
            parts = [stage.path for stage in load(path).generating().stages if stage.path]
            paths = [each for each in paths if each == path or not any(map(each.samefile, parts))]
    names = distinct_names(paths)
    given = [(_named(name, names), parse_spec(spec)) for name, spec in options.shape_of]
    if len(paths) == 1:
        options.model, options.shape = paths[0], _with(options.shape, [shapes for _, shapes in given])
        return [Loaded(names[0], load_one(options), options)]
    if options.shapes or options.values:
        raise InputError("--shapes and --values are for one model. Use --shape-of and --value for several.")
    if options.generate and not generating:
        raise InputError("None of these models can generate: that needs input_ids, logits and a cache.")
    loaded = []
    for name, path in zip(names, paths, strict=True):
        bare: dict[str, Any] = {key: [] for key in ("shape", "value", *RANGE_FLAGS) if key in options}
        own = argparse.Namespace(**{**vars(options), **bare, "model": path})
        own.generate = options.generate if path in generating else []
        if options.keep_state and not _has_state(path, options.keep_state):
            own.keep_state, own.capacity = [], None
        loaded.append(Loaded(name, load_one(own), own))
    _share_out(options, loaded)
    for each in loaded:
        each.options.shape = _with(
            each.options.shape, [shapes for name, shapes in given if name == each.name]
        )
        complete_names(each.options, each.model)
    return loaded


def _has_state(path: Path, given: list[dict[str, str]]) -> bool:
    model = load(path)
    inputs = {each.name for each in model.inputs}
    return all(inputs >= pairs.keys() for pairs in given) if any(given) else bool(model.state)


def _with(shapes: list[Any], own: list[Any]) -> list[Any]:
    return [{**each, **more} for each in shapes or [{}] for more in own] or shapes


def _named(wanted: str, names: list[str]) -> str:
    matches = [wanted] if wanted in names else [name for name in names if wanted.lower() in name.lower()]
    if len(matches) != 1:
        problem = "could be several" if matches else "is none"
        raise InputError(
            f"--shape-of {excerpt(wanted)} {problem} of the models: {', '.join(matches or names)}."
        )
    return matches[0]


def _share_out(options: argparse.Namespace, loaded: list[Loaded]) -> None:
    unused = {name for shapes in options.shape for name in shapes} | {name for name, _ in options.value}
    ranges = {flag: vars(options)[flag] for flag in RANGE_FLAGS if flag in options}
    unused |= {name for given in ranges.values() for name, _ in given}

    def has(model: AnyModel, name: str) -> bool:
        known = {each.name for each in model.inputs} | {each.name for each in model.dimensions}
        known |= {CONTEXT} if stages_of(model) else set()
        if found := full_name(name, model) in known:
            unused.discard(name)
        return found

    def part_for(model: AnyModel, given: dict[str, Any]) -> dict[str, Any]:
        """Beside `batch_size`, `batch` is no short form of it, but another model's dimension."""
        meant = [name for name in given if (whole := full_name(name, model)) == name or whole not in given]
        return {name: given[name] for name in meant if has(model, name)}

    for _, model, own in loaded:
        own.shape = _with([part_for(model, each) for each in options.shape], own.shape)
        own.value = [(name, value) for name, value in options.value if has(model, name)]
        vars(own).update({flag: [x for x in given if has(model, x[0])] for flag, given in ranges.items()})
    if unused:
        raise InputError(f"None of the models has a dimension or input {excerpt(min(unused))}.")


def openings(loaded: list[Loaded]) -> list[tuple[OpenModel, argparse.Namespace]]:
    """One for each instance, since each gets a session."""
    instances = [each for each in loaded for _ in range(each.options.instances)]
    if len(instances) > MAX_MODELS:
        raise InputError(f"At most {MAX_MODELS} sessions are run together. arenascope plan takes more.")
    names = distinct_names([each.options.model for each in instances])
    return [
        (OpenModel(own.model, flags.session_of(own), copy(model) if at else model, at > 0, name=name), own)
        for at, (name, (_, model, own)) in enumerate(zip(names, instances, strict=True))
    ]


def member_of(each: Loaded, room: int | None = None) -> Member:
    """At the one of its shapes that needs most."""
    own = each.options
    values = flags.values_of(own, each.model)
    space = ShapeSpace(each.model, None, flags.found_target(own), values, room=room)
    spaces = [replace(space, shapes=shapes) for shapes in own.shape] or [space]
    worst = spaces[0] if len(spaces) == 1 else max(spaces, key=lambda one: one.need().total_bytes)
    return Member(each.name, worst, own.instances)


def together_json(found: Together) -> dict[str, Any]:
    pairs = zip(found.members, found.needs, strict=True)
    return {
        **origin_json(found.origin),
        "models": [{"model": x.name, "instances": x.instances, **peak.need_json(need)} for x, need in pairs],
        **{
            name: getattr(found, name)
            for name in ("total_bytes", "shared_total_bytes", "partial", "upper_bound")
        },
    }


def say_together(found: Together) -> None:
    count = sum(each.instances for each in found.members)
    subject = (
        f"{count:,} instances of {found.members[0].name}" if len(found.members) == 1 else f"{count:,} models"
    )
    console.say(f"{subject} need {found.text} ({found.origin.text}).")
    rows = [
        (
            *map(format_bytes, (need.total_bytes, need.constant_bytes, need.arena_bytes)),
            each.name + f" ({each.instances:,} times)" * (each.instances > 1),
            format_spec(need.dimensions),
        )
        for each, need in zip(found.members, found.needs, strict=True)
    ]
    console.say_table("", ("total", "weights", "arena", "model", "shapes"), rows, ">>><<")
    remarks = [need.trust for need in found.needs if need.trust]
    if found.origin.version:
        remarks.append("With an arena each, each has a process of its own too.")
    for remark in filter(None, dict.fromkeys([found.why_unshared, *remarks])):
        console.say(remark)
