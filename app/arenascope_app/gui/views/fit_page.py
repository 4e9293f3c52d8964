"""The pages inside Fit and Scaling. Each works only while it is on show."""

from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.workspace import Workspace


class Page(View):
    """A subclass writes `work`, and starts its task there if `is_new` says so."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, margins=(0, 4, 0, 0))
        self._question: Question | None = None
        self._asked: object = None

    def ask(self, question: Question | None) -> None:
        self._question = question
        self.invalidate()

    def refresh(self) -> None:
        if self._question is None:
            self.task.cancel()
            self.forget()
        else:
            self.work(self._question)

    def work(self, question: Question) -> None:
        raise NotImplementedError

    def is_new(self, *asked: object) -> bool:
        changed, self._asked = asked != self._asked, asked
        return changed

    def forget(self) -> None:
        self._asked = None
