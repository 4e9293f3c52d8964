"""A lineup as one HTML page that needs no other file."""

from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined

from arenascope_app.analysis import lineup_text
from arenascope_app.analysis.comparison import letter
from arenascope_app.analysis.lineup import Lineup
from arenascope_app.analysis.wording import TITLES, figure_text, match_title
from arenascope_app.monitor.atomic import atomic_write
from arenascope_app.report import charts
from arenascope_resources import REPORT_TEMPLATE

_MOST_SHAPES = 24


def write_report(lineup: Lineup, path: Path) -> None:
    """Raises FileError."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    shapes, shape_count = _by_shape(lineup)
    page = environment.from_string(REPORT_TEMPLATE.read_text(encoding="utf-8")).render(
        lineup=lineup,
        letters=[letter(side) for side in range(len(lineup.sides))],
        answer=lineup_text.answer(lineup),
        measures=lineup_text.measures(lineup),
        matching=lineup_text.matching(lineup),
        caveats=lineup_text.caveats(lineup),
        conditions=lineup_text.conditions(lineup),
        meanings=lineup_text.MEANINGS,
        memory=TITLES[lineup.memory],
        time=TITLES[lineup.time],
        bars=charts.bars(lineup),
        growth=charts.growth(lineup),
        timelines=[charts.timeline(side.history) for side in lineup.sides],
        frame=charts,
        shapes=shapes,
        shape_count=shape_count,
        version=version("arenascope"),
        written=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %z}",
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _by_shape(lineup: Lineup) -> tuple[list[tuple[str, list[list[str]]]], int]:
    """The first shapes with each side's largest memory and median time there, and the count of all."""
    comparison = lineup.comparison
    matches = np.flatnonzero(comparison.matched)
    if comparison.matched_by != "shapes" or not len(matches):
        return [], 0
    lead = comparison.sides_with_runs[0]
    codes = comparison.histories[lead].codes("shapes")[comparison.rows[lead, matches]]
    firsts = np.sort(np.unique(codes, return_index=True)[1])
    rows = []
    for first in firsts[:_MOST_SHAPES]:
        own = matches[codes == codes[first]]
        cells = [
            [figure_text(figure, value) for value in comparison.summary(figure, own)]
            for figure in (lineup.memory, lineup.time)
        ]
        rows.append((match_title(comparison, matches[first]), cells))
    return rows, len(firsts)
