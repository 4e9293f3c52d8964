"""Whether a session's growth is capacity that it retains or a leak."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from arenascope import format_bytes
from arenascope_app.monitor.findings import LEAST_READINGS, Examination, Finding, Rows
from arenascope_app.monitor.history import History
from arenascope_app.monitor.labels import Label, SessionLabels
from arenascope_app.monitor.snapshot import EVENTS, OUR_RUNTIME, REPLAYED

Answer = Literal["leak", "no-leak", "undecided"]

LABELS = ("", "first use", "grew for a larger need", "reused", "settled", "unexplained growth")
"""The words for each `Label`."""

_HEADLINES = {"leak": "Leak", "no-leak": "No leak", "undecided": "Undecided"}
_LEAST_REPEATS = 3
_LEAST_REPEATS_AFTER_GROWTH = 2
_LEAST_COMPARED = 8  # stand in for repeats in traffic that has none
_MAX_LISTED_RUNS = 4
_MAX_JUDGED_PROCESSES = 256  # those with the most runs
_FROM_OUTSIDE = (
    "This is the view from outside, without runs or shapes. It cannot tell a leak from work that keeps "
    "growing or a healthy program from an idle one, nor see a leak fill memory that is already taken."
)
_WHERE_TO_LOOK = {
    "held_runs": "Look for a list, cache or queue that keeps them. A view keeps its whole array, so copy it.",
    "live_sessions": "Create each session once, and share it between requests.",
    "retained_bytes": (
        "Look for outputs, OrtValues or I/O bindings that the calling program keeps from earlier runs."
    ),
}


@dataclass(frozen=True)
class Verdict:
    verdict: Answer
    summary: str
    evidence: tuple[str, ...] = ()
    advice: str = ""  # what to run or where to look
    rows: tuple[int, ...] = ()  # the rows of the history that the summary points at
    runtime: str = OUR_RUNTIME
    session: int = 1
    idle_bytes: int = 0

    @property
    def headline(self) -> str:
        return _HEADLINES[self.verdict]


class Judge:
    """Labels and verdicts for a history that may still be growing."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._sessions: list[SessionLabels] = []
        self._verdicts: dict[int, tuple[int, Verdict]] = {}

    def label(self, row: int) -> str:
        """One of LABELS: the empty one for a row that is not a finished run with figures."""
        row = range(len(self._history))[row]
        session = self._session(row)
        return LABELS[session.labels[row - session.start]]

    def verdict(self, row: int | None = None) -> Verdict:
        """The verdict on the whole of the session that holds `row`, by default the last one."""
        if not len(self._history):
            return Verdict(
                "undecided", "Nothing has run yet.", advice="Run a shape a few times, or start a soak."
            )
        session = self._session(range(len(self._history))[-1 if row is None else row])
        known = self._verdicts.get(session.start)
        if known is None or known[0] != session.stop:
            known = self._verdicts[session.start] = session.stop, _decide(self._history, session)
        return known[1]

    def overall(self) -> Verdict:
        """One verdict for a history of several sessions: a leak in any, or else that of the last that ran."""
        runs = self._history.rows("run")
        verdicts = [self.verdict(rows.start) for rows in reversed(self._history.sessions())]
        for answer in ("leak",) if len(runs) else ("leak", "undecided"):
            if found := next((verdict for verdict in verdicts if verdict.verdict == answer), None):
                return found
        return self.verdict(int(runs[-1]) if len(runs) else None)

    def _session(self, row: int) -> SessionLabels:
        if not self._sessions or self._sessions[-1].stop < len(self._history):
            ranges = self._history.sessions()
            for index in range(max(len(self._sessions) - 1, 0), len(ranges)):
                if index == len(self._sessions):
                    self._sessions.append(SessionLabels(self._history, ranges[index].start))
                self._sessions[index].advance(ranges[index].stop)
        return self._sessions[bisect_right(self._sessions, row, key=lambda session: session.start) - 1]


def _decide(history: History, session: SessionLabels) -> Verdict:
    """A watched program may have several processes, and each holds memory of its own."""
    events = history.codes("event")[session.start : session.stop]
    runs, samples = (
        np.flatnonzero(events == EVENTS.index(name)) + session.start for name in ("run", "sample")
    )
    latest = history[session.stop - 1]
    rows = samples if latest.event == "sample" else runs  # those before a first session show only its start
    if not len(rows):
        advice = "Run 4 times, or start a soak." if latest.runtime == OUR_RUNTIME else ""
        summary = "No run has finished in this session."
        return Verdict("undecided", summary, (), advice, (), latest.runtime, latest.session)
    if latest.process is None:
        return _Case(history, session, rows).verdict()
    owners = history.owners(rows)
    order = np.argsort(owners, kind="stable")
    parts = sorted(np.split(rows[order], np.flatnonzero(np.diff(owners[order])) + 1), key=len, reverse=True)
    cases = [_Case(history, session, part) for part in parts[:_MAX_JUDGED_PROCESSES]]
    worst = min(cases, key=lambda case: (case.first("leak") is None, case.first("doubt") is None))
    verdict = worst.verdict()
    if len(parts) == 1:
        return verdict
    which = f"{len(parts):,} processes made runs. These figures are of process {worst.last.process}."
    return replace(verdict, evidence=(*verdict.evidence, which))


class _Case:
    """The findings on one process, and what follows from them."""

    def __init__(self, history: History, session: SessionLabels, rows: Rows) -> None:
        self._history, self._rows = history, rows
        self._labels = session.labels_at(rows)
        self._counts = np.bincount(self._labels, minlength=len(Label))
        self._findings = list(Examination(history, session, rows).findings())
        self._with_figures = rows[self._labels != Label.NONE]
        self.last = history[int((self._with_figures if len(self._with_figures) else rows)[-1])]
        self._is_ours, self._is_sample = self.last.runtime == OUR_RUNTIME, self.last.event == "sample"
        latest = history[session.stop - 1]
        self._arena = self.last.arena_bytes if latest.arena_bytes is None else latest.arena_bytes
        self._idle = max((self._arena or 0) - (self.last.required_bytes or self._arena or 0), 0)

    def first(self, weight: str) -> Finding | None:
        return next((finding for finding in self._findings if finding.weight == weight), None)

    def verdict(self) -> Verdict:
        answer, summary, advice, rows = self._conclusion()
        evidence = [finding.text for finding in self._findings if finding.text not in summary]
        if self._is_sample:
            summary = f"{summary} {_FROM_OUTSIDE}"
        elif self._findings and len(self._with_figures):
            evidence.insert(0, self._tally())
        if 0 < len(self._with_figures) < len(self._rows):
            others = f"the others {REPLAYED}, which allocates nothing" if self._rest_are_replays() else ""
            summary += (
                f" Only {len(self._with_figures):,} of the {len(self._rows):,} runs have figures and are "
                f"judged{others and ': '}{others}."
            )
        last = self.last
        return Verdict(answer, summary, tuple(evidence), advice, rows, last.runtime, last.session, self._idle)

    def _conclusion(self) -> tuple[Answer, str, str, tuple[int, ...]]:
        if leak := self.first("leak"):
            return "leak", f"{self._cause(leak)}{leak.text}", self._where_to_look(leak), leak.rows
        if doubt := self.first("doubt"):
            summary = doubt.text + (" That may be a one-off or the start of a leak." if doubt.rows else "")
            return "undecided", summary, self._what_to_run(20), doubt.rows
        if self._is_sample:
            if not any(finding.compared >= LEAST_READINGS for finding in self._findings):
                return "undecided", "There are too few samples to tell.", self._what_to_run(0), ()
            return "no-leak", " ".join(finding.text for finding in self._findings), "", ()
        if self._arena is None and self.last.provider and self.last.process is None:
            # We ran it, so its process was read after each run.
            if any(finding.compared >= LEAST_READINGS for finding in self._findings):
                return "no-leak", f"The process's memory has levelled off. {self.last.message}", "", ()
            summary = f"Too few runs have repeated a shape to tell. {self.last.message}"
            return "undecided", summary, self._what_to_run(2 * LEAST_READINGS), ()
        if self._arena is None and self.last.held_runs is None:
            advice = "Watch the program instead: arenascope watch -- COMMAND."
            return "undecided", "This record has no memory figures.", "" if self._is_ours else advice, ()

        grown = self._rows[self._labels == Label.GREW]
        rows = tuple(grown[-_MAX_LISTED_RUNS:].tolist())
        if missing := self._missing_repeats():
            summary = "Too few runs have repeated a shape to tell retained capacity from a leak."
            if len(grown):
                summary = f"The arena {self._growth(grown)}, but too few runs have repeated a shape to tell."
            return "undecided", summary, self._what_to_run(missing), rows
        if self._arena is None:
            most = int(np.nanmax(self._history.column("held_runs")[self._rows]))
            held = f"The program never held outputs of more than {_counted(most, 'run')} at once"
            return "no-leak", f"{held}, and nothing keeps rising that the work does not explain.", "", ()
        idle = None if self.last.required_bytes is None else self._idle
        summary = f"The arena {self._growth(grown)}, and {_holding(self._arena, idle)}."
        if 2 * self._idle >= self._arena > 0:
            kept = "Trim gives it back" if self._is_ours else "ONNX Runtime keeps it for later runs"
            summary += f" That is retained capacity: {kept}."
        return "no-leak", summary, "", rows

    def _rest_are_replays(self) -> bool:
        messages = np.unique(self._history.codes("message")[self._rows[self._labels == Label.NONE]])
        return [self._history.text(code) for code in messages] == [REPLAYED]

    def _missing_repeats(self) -> int:
        """How many more runs "no leak" needs as evidence. A run without the figure that counts is none."""
        settled = self._labels == Label.SETTLED
        if self._is_ours:
            arena = np.fmax.accumulate(self._history.column("arena_bytes")[self._rows])
            since = int(np.argmax(arena == arena[-1]))
            late = _LEAST_REPEATS_AFTER_GROWTH - int(settled[since + 1 :].sum())
            return max(_LEAST_REPEATS - int(settled.sum()), late, 0)
        exact = next((f for f in self._findings if f.column in ("held_runs", "retained_bytes")), None)
        if exact and exact.compared and self._rest_are_replays():
            return 0
        known = ~np.isnan(self._history.column(exact.column if exact else "arena_bytes")[self._rows])
        if not known[len(known) * 3 // 4 :].any():
            return _LEAST_REPEATS
        if exact and exact.compared >= _LEAST_COMPARED:
            return 0
        repeats = int((settled & known).sum())
        if self.last.retained_bytes is not None:
            repeats = min(repeats, exact.compared if exact else 0)
        return max(_LEAST_REPEATS - repeats, 0)

    def _tally(self) -> str:
        counts = (
            (self._counts[label], LABELS[label] or "without figures") for label in (*list(Label)[1:], 0)
        )
        parts = ", ".join(f"{count:,} {words}" for count, words in counts if count)
        return f"{_counted(len(self._rows), 'run')}: {parts}."

    def _growth(self, grown: Rows) -> str:
        arena = self._history.column("arena_bytes")[self._with_figures]
        if not self._is_ours:  # it also grows when its free chunks are too scattered
            grown = self._with_figures[1:][np.diff(np.fmax.accumulate(arena)) > 0]
        if not len(grown):
            return (
                "has stopped growing" if np.nanmax(arena) > arena[0] else "has not grown since its first use"
            )
        why = " for a larger need" if self._is_ours else ""
        *earlier, last = (str(self._history[row].run) for row in grown[-_MAX_LISTED_RUNS:].tolist())
        if len(grown) == 1:
            return f"grew once, at run {last}{why and ','}{why}"
        if len(grown) <= _MAX_LISTED_RUNS:
            return f"grew{why} at runs {', '.join(earlier)} and {last}"
        return f"grew{why} {len(grown):,} times, last at run {last}"

    def _cause(self, leak: Finding) -> str:
        last = self.last
        if leak.column == "live_sessions":
            return f"{last.live_sessions:,} sessions are still open. "
        if leak.column != "held_runs" or not last.holder_outputs:
            return ""
        outputs, size = _counted(last.holder_outputs, "output"), format_bytes(last.holder_bytes or 0)
        return f"{outputs} of the run at {last.holder} are still held, {size}. "

    def _where_to_look(self, leak: Finding) -> str:
        if self._is_ours:
            return (
                "A new session frees what this one holds. Export the history and report it, with the model."
            )
        if self._is_sample:
            return (
                "If it is a Python program on ONNX Runtime, arenascope watch -- COMMAND looks for the cause."
            )
        elsewhere = (
            "The outputs are released. Look for copies of them, inputs or other objects that are kept."
        )
        return _WHERE_TO_LOOK.get(leak.column, elsewhere if self.last.held_runs is not None else "")

    def _what_to_run(self, repeats: int) -> str:
        if self._is_sample or self.last.process is not None:
            return "Watch it for longer, while the same work repeats."
        if not self._is_ours and self.last.time is None:  # a profile has no clock
            return (
                f"Record a longer profile that ends with at least {max(repeats, 10)} runs at the same shapes."
            )
        where = f" at {self.last.shapes}" if self.last.shapes else ""
        return f"Run {'once more' if repeats == 1 else f'{repeats} more times'}{where}, or start a soak."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _holding(arena: int, idle: int | None) -> str:
    if not arena:
        return "has been trimmed to nothing"
    if idle is None:
        return f"now holds {format_bytes(arena)}"
    if not idle:
        share = "all of it in use"
    else:
        share = f"of which {'almost all' if idle >= 0.95 * arena else format_bytes(idle)} is idle"
    return f"now holds {format_bytes(arena)}, {share}"
