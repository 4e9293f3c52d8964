"""Byte counts as people read them."""

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def format_bytes(count: float) -> str:
    """`count` in binary units with three significant digits, such as `2.33 GiB`."""
    power = 0
    while abs(count) >= 1023.5 * 1024**power and power < len(_UNITS) - 1:
        power += 1
    scaled = count / 1024**power
    digits = f"{scaled:.0f}" if abs(scaled) >= 100 else f"{scaled:.3g}"
    return f"{digits} {_UNITS[power]}"


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)
