"""Shapes (SPEC), byte counts (SIZE) and sweeps as users type them."""

import json
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction

from arenascope import InputError

Shapes = Mapping[str, int | Sequence[int]]

MAX_SPEC_LENGTH = 50_000
MAX_SWEEP_SIZES = 100_000

_NUMBER = r"[0-9]{1,19}"
_ITEM = re.compile(
    rf"""(?: (?P<quoted>"(?:[^"\\]|\\.)*+") | '(?P<single>[^']*+)' | (?P<bare>[^,="'\s][^,=]*?(?<!\s)) )
    \s*+ (?P<sign>[=:]) \s*+
    (?: \[ \s*+ (?P<listed>(?:{_NUMBER} \s*+ (?:,\s*+|(?=\])))*+) \]
      | (?P<crossed>{_NUMBER}(?:[xX×]{_NUMBER})*+) )
    (?: \s*+[,;]\s*+ | \s++ | \Z )""",
    re.VERBOSE,
)
_BARE_NAME = re.compile(r"[\w./:#()\[\]+*-]+")
_SIZE = re.compile(
    r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})\s*(?:([kmgtp])(i?b|i)?|b|bytes?)?", re.I | re.A
)
_SWEEP = re.compile(rf"({_NUMBER})\s*\.\.\s*({_NUMBER})(?:\s*([+x*])\s*({_NUMBER}))?")


def parse_spec(text: str) -> dict[str, int | tuple[int, ...]]:
    """Read `batch=4,length=128`, `x:4x2` or `x:[4,2]`. A name with odd characters goes in quotes."""
    text = text.strip()
    if len(text) > MAX_SPEC_LENGTH:
        raise InputError(f"Shapes can be at most {MAX_SPEC_LENGTH:,} characters long.")
    shapes: dict[str, int | tuple[int, ...]] = {}
    position = 0
    while position < len(text):
        item = _ITEM.match(text, position)
        if item is None:
            raise InputError(
                f"Cannot read the shapes at {excerpt(text[position:])}. Sizes are whole numbers from 0 up, "
                "written as batch=4,length=128, or by input as x:4x2 or x:[4,2]."
            )
        name = _name_of(item)
        if name in shapes:
            raise InputError(f"The shapes give {excerpt(name)} twice. Give each name once per run.")
        sizes = tuple(int(size) for size in re.findall(_NUMBER, item["crossed"] or item["listed"]))
        is_dimension = item["sign"] == "=" and item["crossed"] and len(sizes) == 1
        shapes[name] = sizes[0] if is_dimension else sizes
        position = item.end()
    return shapes


def _name_of(item: re.Match[str]) -> str:
    if item["quoted"] is None:
        return item["bare"] or item["single"]
    try:
        return str(json.loads(item["quoted"], strict=False))
    except ValueError:
        raise InputError(
            f"Cannot read the name {excerpt(item['quoted'])}. Write a backslash as two."
        ) from None


def format_spec(shapes: Shapes) -> str:
    """The SPEC that `parse_spec` reads back as `shapes`."""
    items = []
    for name, size in shapes.items():
        written = name if _BARE_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False)
        if isinstance(size, Sequence):
            items.append(f"{written}:{'x'.join(map(str, size)) or '[]'}")
        else:
            items.append(f"{written}={size}")
    return ",".join(items)


def parse_size(text: str) -> int:
    """Read `512MiB`, `2GB`, `1.5 gib` or plain bytes. GB is 10^9 bytes; GiB and G are 2^30."""
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise InputError(
            f"Cannot read the size {excerpt(text)}. Write bytes, or 512MiB, 2GiB, 2GB or 1.5GiB."
        )
    number, prefix, suffix = match.groups("")
    if not prefix and "." in number:
        raise InputError(f"The size {excerpt(text)} needs a unit, such as {number}GiB.")
    base = 1000 if suffix.lower() == "b" else 1024
    return int(Fraction(number) * base ** (" kmgtp".index(prefix.lower() or " ")))


def format_size(count: int) -> str:
    """The SIZE that `parse_size` reads back as exactly `count`."""
    for unit in ("TiB", "GiB", "MiB", "TB", "GB", "MB", "KiB"):
        whole, rest = divmod(count, parse_size(f"1{unit}"))
        if whole and not rest:
            return f"{whole} {unit}"
    return f"{count} B"


def sweep_sizes(start: int, stop: int, *, step: int = 1, factor: int | None = None) -> tuple[int, ...]:
    """Sizes from `start` towards `stop`, up or down: `step` apart, or each `factor` times its neighbour."""
    if min(start, stop) < 0 or step < 1 or (factor is not None and factor < 2):
        raise InputError("A sweep needs sizes from 0 up, and a step of at least 1 or a factor of at least 2.")
    if factor is None:
        count = abs(stop - start) // step + 1
        if count > MAX_SWEEP_SIZES:
            raise InputError(
                f"The sweep has {count:,} sizes and the limit is {MAX_SWEEP_SIZES:,}. Take larger steps."
            )
        return tuple(range(start, stop + 1, step) if start <= stop else range(start, stop - 1, -step))
    sizes = [start]
    if start <= stop:
        while (following := sizes[-1] * factor or 1) <= stop:
            sizes.append(following)
    else:
        while sizes[-1] and (following := sizes[-1] // factor) >= stop:
            sizes.append(following)
    return tuple(sizes)


def parse_sweep(text: str) -> tuple[str, tuple[int, ...]]:
    """Read `batch=1..8`, `length=32..512+32`, `batch=1..1024x2` or `batch=1,3,8`."""
    name, _, sizes = (part.strip() for part in text.rpartition("="))
    if name and re.fullmatch(rf"{_NUMBER}(?:\s*,\s*{_NUMBER})*", sizes):
        return name, tuple(int(size) for size in sizes.split(","))
    match = _SWEEP.fullmatch(sizes)
    if not name or match is None:
        raise InputError(
            f"Cannot read the range {excerpt(text)}. Write batch=1..8, length=32..512+32 for steps, "
            "batch=1..1024x2 for doubling, or batch=1,3,8."
        )
    start, stop, sign, stride = match.groups()
    if sign in ("x", "*"):
        return name, sweep_sizes(int(start), int(stop), factor=int(stride))
    return name, sweep_sizes(int(start), int(stop), step=int(stride or 1))


def excerpt(text: str) -> str:
    """The start of the user's text, in quotes and with control characters escaped, for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
