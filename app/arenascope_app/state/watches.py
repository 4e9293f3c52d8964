"""The programs that the window is watching, each with its history."""

from dataclasses import dataclass

from psygnal import Signal

from arenascope_app.monitor.journal import Journal
from arenascope_app.state.histories import Histories
from arenascope_app.state.named_history import NamedHistory
from arenascope_app.watching.record import Record
from arenascope_app.watching.watch import Watch


@dataclass(eq=False)
class Watched:
    record: Record
    source: NamedHistory
    journal: Journal | None  # None where the command line owns the record, which then outlasts the window
    seen: object = None
    problems_told: int = 0


class Watches:
    troubled = Signal(str)

    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._all: list[Watched] = []

    def of(self, source: NamedHistory | None) -> Record | None:
        return next((one.record for one in self._all if one.source is source), None)

    def start(self, watch: Watch, journal: Journal) -> None:
        self.show(Record(watch, journal.write), journal)

    def show(self, record: Record, journal: Journal | None = None) -> None:
        self._all.append(Watched(record, NamedHistory(record.watch.name, record.history), journal))
        self._histories.show(self._all[-1].source)

    def poll(self) -> None:
        """Has the histories announce whatever is new."""
        for one in self._all:
            record = one.record
            if one.source.history is not record.history:
                thinner = NamedHistory(one.source.name, record.history)
                one.source, earlier = thinner, one.source
                self._histories.replace(earlier, thinner)
            state = record.is_over, record.watch.status, len(record.history)
            if state != one.seen:
                one.seen = state
                self._histories.has_news = True
            for problem in record.problems[one.problems_told :]:
                one.problems_told += 1
                self.troubled.emit(problem)

    def close(self) -> None:
        """The programs run on."""
        for one in self._all:
            if one.journal is not None:
                one.record.close()
                one.journal.close(keep=True)
