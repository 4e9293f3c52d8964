"""The window always has an adapter, also when the question is about a card that is not in this computer."""

from collections.abc import Sequence
from dataclasses import replace

from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.fitting import FitAnswer, find_fit
from arenascope_app.analysis.space import ShapeSpace


def fit_any_card(space: ShapeSpace, budget: Budget, varied: Sequence[str]) -> FitAnswer:
    """Where the adapter binds before the budget does, the answer tells of both."""
    here, adapter = find_fit(space, budget, varied), space.target.found_adapter
    if adapter is None or here.limited_by != "device":
        return here
    free = find_fit(space.on(space.target.on_any_adapter), budget, varied)
    # A budget beyond this adapter, or any budget on a software one, is a question about another card.
    if adapter.kind == "software" or budget.nbytes > adapter.memory_bytes:
        most = "Nothing fits" if here.leading is None else f"Only {here.sizes(here.leading.dimensions)} fits"
        return replace(free, on_adapter=here, aside=f"{most} on the adapter in use: {here.reason}")
    if free.leading is None:
        return here
    return replace(here, aside=f"The budget alone would allow {free.sizes(free.leading.dimensions)}.")
