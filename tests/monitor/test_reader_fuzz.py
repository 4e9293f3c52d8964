"""Seeded mutations of our own files: a reader gives a result or a typed error, and nothing else."""

import io
import os
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

import arenascope
from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.shapes_file import read_shapes
from arenascope_app.monitor.snapshot_csv import write_csv
from arenascope_app.monitor.spec import parse_size, parse_spec, parse_sweep
from arenascope_app.monitor.values import parse_value
from arenascope_app.monitor.verdict import Judge
from arenascope_resources import LINEAR

DATA = Path(__file__).parents[1] / "data"
ROUNDS = int(os.environ.get("ARENASCOPE_FUZZ_ROUNDS", "300"))
TOKENS = [
    *(bytes([byte]) for byte in b"\x00\xff\r\n\"',;:=[]{}x.-+e09 \t"),
    *b"null true [] {} -1 0 1e999 1E+15 NaN Infinity 1.000".split(),
    *b"9999999999999999999999 0001-01-01T00:00+23:59".split(),
    *(text.encode() for text in ("²", "٣", "\ufeff", "\\ud800", "9" * 5000, "load", "ONNX Runtime")),
]


def mutations(original, seed):
    chance = random.Random(seed)
    words = [match.span() for match in re.finditer(rb'[^\s,:;"{}\[\]]+', original)]
    for _ in range(ROUNDS):
        data = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(data) + 1)
            match chance.randrange(6):
                case 0:
                    del data[start : start + chance.choice([1, 10, 10**6])]
                case 1:
                    data[start:start] = data[chance.randrange(len(data) + 1) :][: chance.randint(1, 400)]
                case 2:
                    data[start : start + 1] = chance.choice(TOKENS)
                case _:
                    data[slice(*chance.choice(words))] = chance.choice(TOKENS)
        yield bytes(data)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_spec, b"batch=4, \"a\\\\b\"=2,x:4x2,'in:0':[4,2]"),
        (parse_size, b"1.5 GiB"),
        (parse_sweep, b"batch=1..64x2"),
        (parse_value, b"[[0.5, 1], [true, 0]]"),
    ],
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_text(parse, text):
    outcomes = set()
    for data in mutations(text, seed=1):
        try:
            parse(data.decode(errors="surrogateescape"))
            outcomes.add("read")
        except arenascope.Error:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("name", ["history-0.1.csv", "ort/ort-settles.json"])
def test_histories(tmp_path, name):
    path, opened = tmp_path / Path(name).name, 0
    for data in mutations((DATA / name).read_bytes()[:9000], seed=2):
        path.write_bytes(data)
        with suppress(arenascope.Error):
            history = open_history(path).history
            verdict = Judge(history).overall()
            assert verdict.verdict in ("leak", "no-leak", "undecided")
            write_csv(history, io.BytesIO())
            opened += 1
    assert 0 < opened < ROUNDS


def test_shapes_files(tmp_path):
    model, path, opened = arenascope.load(LINEAR), tmp_path / "shapes.csv", 0
    for data in mutations(b'Monday;\r\n;\r\nBatch;x;shapes\r\n4;4x2;"a"\r\n262.144;;\r\n', seed=3):
        path.write_bytes(data)
        with suppress(arenascope.Error):
            assert read_shapes(path, model).rows
            opened += 1
    assert 0 < opened < ROUNDS
