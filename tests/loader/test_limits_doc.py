"""The manual states the limits that the code has."""

from pathlib import Path

from arenascope import format_bytes, limits


def test_every_limit_is_in_the_manual():
    _, table = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8").split("## Limits")
    for name in (name for name in dir(limits) if name.startswith("MAX_")):
        value = getattr(limits, name)
        assert f"| {format_bytes(value) if name.endswith('BYTES') else f'{value:,}'} |" in table, name
