import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arenascope import InputError
from arenascope_app.monitor.spec import format_size, format_spec, parse_size, parse_spec, parse_sweep

seeded = settings(derandomize=True, max_examples=200, deadline=None)
sizes = st.integers(0, 2**63)
names = st.text(max_size=6) | st.text("ab1x:=,;'\" []\\", max_size=8)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("", {}),
        ("batch=4,length=128", {"batch": 4, "length": 128}),
        (" batch = 4 , length=0, ", {"batch": 4, "length": 0}),
        ("x:4x2", {"x": (4, 2)}),
        ("x:4", {"x": (4,)}),
        ("x=4x2", {"x": (4, 2)}),
        ("ids:1x128,mask:1x128", {"ids": (1, 128), "mask": (1, 128)}),
        ("x:[4,2] y:[1, 3],flag:[]", {"x": (4, 2), "y": (1, 3), "flag": ()}),
        ("input:0:1x3x224x224", {"input:0": (1, 3, 224, 224)}),
        ("'input:0':1x3", {"input:0": (1, 3)}),
        ("past + 1=7,batch size=2", {"past + 1": 7, "batch size": 2}),
        ('"a,b=c"=3', {"a,b=c": 3}),
        ("batch=1099511627776", {"batch": 2**40}),
    ],
)
def test_spec_is_read_in_every_spelling(text, shapes):
    assert parse_spec(text) == shapes


@pytest.mark.parametrize(
    "text",
    [
        "batch",
        "4",
        "=4",
        "batch=",
        "batch=-1",
        "batch=1.5",
        "batch=1,024",
        "batch=4k",
        "x:4x",
        "x:[4,2",
        "a=1,a=2",
    ],
)
def test_a_doubtful_spec_is_refused(text):
    with pytest.raises(InputError):
        parse_spec(text)


@seeded
@given(st.dictionaries(names, sizes | st.lists(sizes, max_size=4).map(tuple), max_size=4))
def test_any_name_survives_a_spec(shapes):
    assert parse_spec(format_spec(shapes)) == shapes


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("4096", 4096),
        ("16 B", 16),
        ("512MiB", 512 * 2**20),
        ("2GiB", 2**31),
        ("2GB", 2 * 10**9),
        ("1.5 gib", 3 * 2**29),
        ("8G", 2**33),
        ("1.1GB", 1_100_000_000),
    ],
)
def test_size(text, count):
    assert parse_size(text) == count


@pytest.mark.parametrize("text", ["", "GiB", "-1", "1.5", "1,5GiB", "2 GiBs", "inf", "1e9"])
def test_a_doubtful_size_is_refused(text):
    with pytest.raises(InputError):
        parse_size(text)


@seeded
@given(st.integers(0, 4096), st.sampled_from([1, 1000, 1024, 10**6, 2**20, 10**9, 2**30]))
def test_a_formatted_size_is_exact(count, unit):
    assert parse_size(format_size(count * unit)) == count * unit


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("n=1..4", (1, 2, 3, 4)),
        ("n=32..100+32", (32, 64, 96)),
        ("n=1..20x2", (1, 2, 4, 8, 16)),
        ("n=0..4x2", (0, 1, 2, 4)),
        ("n=8..2x2", (8, 4, 2)),
        ("n=3..1", (3, 2, 1)),
        ("n=1,3,8", (1, 3, 8)),
    ],
)
def test_sweep(text, sizes):
    assert parse_sweep(text) == ("n", sizes)


@pytest.mark.parametrize("text", ["n", "1..4", "n=1..4x1", "n=1..4+0", "n=1..1099511627776"])
def test_an_endless_or_unreadable_sweep_is_refused(text):
    with pytest.raises(InputError):
        parse_sweep(text)
