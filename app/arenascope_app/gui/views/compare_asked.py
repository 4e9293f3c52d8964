"""What the window asks of a comparison, frozen so that another thread can answer it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from threading import Event

from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.lineup import Lineup, Memo, Question, line_up
from arenascope_app.analysis.sides import Side
from arenascope_app.gui.views.controls import SharedBudget
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.target import Target
from arenascope_app.state.named_history import NamedHistory


@dataclass(frozen=True)
class Asked:
    key: tuple[object, ...]  # equal for the same question, however its histories have grown
    question: Question = field(compare=False)
    memo: Memo = field(compare=False)

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        sources: Sequence[NamedHistory],
        dimension: str | None = None,
        *,
        outputs: bool = False,
        memo: Memo | None = None,
    ) -> "Asked":
        budget, values = Budget(SharedBudget.of(workspace).nbytes), workspace.next_run.values
        sides = tuple(_side(workspace, source) for source in sources)
        outputs &= not workspace.queue.has_work  # a second session would show in the figures of its runs
        question = Question(sides, budget, (dimension,) if dimension else (), values, outputs)
        return cls((*sources, budget, dimension, id(values)), question, {} if memo is None else memo)

    def answers(self, cancel: Event) -> Iterator[Lineup]:
        return line_up(self.question, cancel, self.memo)

    def answer(self, cancel: Event) -> Lineup:
        *_, whole = self.answers(cancel)
        return whole


def _side(workspace: Workspace, source: NamedHistory) -> Side:
    target = source.target or Target()
    target = replace(target, adapter=workspace.setup.target_on(target.runtime).adapter)
    file = source.model_file and replace(source.model_file, loaded=source.model)
    return Side(source.name, source.history, source.judge.overall(), file, target, source.notes)
