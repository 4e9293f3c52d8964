"""Loads and plans mutated models. Run as a program, so that a crash or a runaway fails only its test.

Arguments: the first seed, the number of seeds, and the models. It prints one JSON object: how many mutants
planned, how many were refused, and each failure that was not one of Arenascope's errors.
"""

import faulthandler
import json
import random
import sys
import traceback
import warnings
from pathlib import Path

import onnx

import arenascope

MEMORY_BYTES = 3 << 30
SECONDS_EACH = 60

_INTEGERS = (0, 1, -1, 2, 3, -2, 7, 16, 33, 2**31, -(2**31), 2**40, 2**63 - 1, -(2**63))
_FLOATS = (0.0, -1.0, 1e30, float("nan"), float("inf"))
_WORDS = ("", "?", "n - 9", "2*n", "a/0", "../x", "Relu", "Concat", "Reshape", "If", "Constant", "Gather")


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(data) or 1)
        match rng.randrange(8):
            case 0:
                del data[at : at + rng.randrange(1, 16)]
            case 1:
                data[at:at] = rng.choice((rng.randbytes(3), b"\xff" * 9 + b"\x01", data[at : at + 20]))
            case _:
                data[at : at + 1] = rng.choice((rng.randbytes(1), bytes([rng.randrange(4)])))
    return bytes(data)


def mutate_fields(data, rng):
    """Changes one or two fields and keeps the file well formed, which reaches further than changing bytes."""
    model = onnx.ModelProto.FromString(data)
    for _ in range(rng.choice((1, 1, 2))):
        places = list(_places(model))
        words = [*_WORDS, *(name for node in model.graph.node for name in (*node.input, *node.output))]
        message, field, value = rng.choice(places)
        try:
            if not field.is_repeated:
                _set(message, field, value, rng, words)
            elif field.message_type or rng.random() < 0.3:
                index = rng.randrange(len(value))
                value.extend([value[index]]) if rng.random() < 0.4 else value.pop(index)
            else:
                index = rng.randrange(len(value))
                value[index] = _other(value[index], rng, words)
        except ValueError:  # the field's type does not hold that value
            continue
    return model.SerializeToString()


def _set(message, field, value, rng, words):
    if field.message_type or rng.random() < 0.2:
        message.ClearField(field.name)
    else:
        setattr(message, field.name, _other(value, rng, words))


def _other(value, rng, words):
    if isinstance(value, bytes):
        number = rng.choice(_INTEGERS).to_bytes(8, "little", signed=True)
        at = rng.randrange(len(value) // 8 or 1) * 8
        return (value[:at] + number + value[at + 8 :])[: len(value)]
    return rng.choice(words if isinstance(value, str) else _FLOATS if isinstance(value, float) else _INTEGERS)


def _places(message):
    for field, value in message.ListFields():
        yield message, field, value
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _places(inner)


def exercise(data, optimize):
    model = arenascope.load(data)
    plan = model.plan(optimize=optimize)
    assert plan.required_bytes >= max(plan.live_bytes)
    if plan.total_bytes < 16 << 20:
        assert {name: feed.shape for name, feed in model.make_inputs().items()} == plan.input_shapes


def main(first, count, *paths):
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    warnings.simplefilter("error")
    faulthandler.enable()
    corpus = [Path(path).read_bytes() for path in paths]
    report = {"planned": 0, "refused": 0, "failures": []}
    for seed in range(int(first), int(first) + int(count)):
        rng = random.Random(seed)
        index = rng.randrange(len(corpus))
        mutant = (mutate_bytes if seed % 3 == 0 else mutate_fields)(corpus[index], rng)
        print(f"seed {seed} of {paths[index]}", file=sys.stderr, flush=True)
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
        try:
            exercise(mutant, optimize=rng.random() < 0.8)
            report["planned"] += 1
        except arenascope.Error:
            report["refused"] += 1
        except Exception:
            report["failures"].append(f"seed {seed} of {paths[index]}: {traceback.format_exc(limit=-3)}")
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
