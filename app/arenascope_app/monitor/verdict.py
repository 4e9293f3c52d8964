"""Whether a session's growth is capacity that it retains or a leak."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal

from arenascope import format_bytes
from arenascope_app.monitor.findings import Finding, counter_findings, reading_findings
from arenascope_app.monitor.history import History
from arenascope_app.monitor.labels import Label, SessionWatch
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME, Snapshot

Answer = Literal["leak", "no-leak", "undecided"]

LABELS = ("", "first use", "grew for a larger need", "reused", "settled", "unexplained growth")
"""The words for each `Label`."""

_HEADLINES = {"leak": "Leak", "no-leak": "No leak", "undecided": "Undecided"}
_LEAST_REPEATS = 3
_LEAST_REPEATS_AFTER_GROWTH = 2
_LEAST_LEVEL_SHAPES = 8  # stand in for repeats in traffic that has none
_MAX_LISTED_RUNS = 4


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
    """Labels and verdicts for a history that may still be growing. Only new rows cost time."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._watches: list[SessionWatch] = []
        self._verdicts: dict[int, tuple[int, Verdict]] = {}

    def label(self, row: int) -> str:
        """One of LABELS: the empty one for a row that is not a finished run."""
        row = range(len(self._history))[row]
        watch = self._watch(row)
        return LABELS[watch.labels[row - watch.start]]

    def verdict(self, row: int | None = None) -> Verdict:
        """The verdict on the whole of the session that holds `row`, by default the last one."""
        if not len(self._history):
            return Verdict(
                "undecided", "Nothing has run yet.", advice="Run a shape a few times, or start a soak."
            )
        watch = self._watch(range(len(self._history))[-1 if row is None else row])
        known = self._verdicts.get(watch.start)
        if known is None or known[0] != watch.stop:
            known = self._verdicts[watch.start] = watch.stop, _decide(self._history, watch)
        return known[1]

    def overall(self) -> Verdict:
        """One verdict for a history of several sessions: a leak in any, or else that of the last that ran."""
        runs = self._history.rows("run")
        verdicts = (self.verdict(rows.start) for rows in reversed(self._history.sessions()))
        leak = next((verdict for verdict in verdicts if verdict.verdict == "leak"), None)
        return leak or self.verdict(int(runs[-1]) if len(runs) else None)

    def _watch(self, row: int) -> SessionWatch:
        if not self._watches or self._watches[-1].stop < len(self._history):
            sessions = self._history.sessions()
            for index in range(max(len(self._watches) - 1, 0), len(sessions)):
                if index == len(self._watches):
                    self._watches.append(SessionWatch(self._history, sessions[index].start))
                self._watches[index].advance(sessions[index].stop)
        return self._watches[bisect_right(self._watches, row, key=lambda watch: watch.start) - 1]


def _decide(history: History, watch: SessionWatch) -> Verdict:
    latest = history[watch.stop - 1]
    last_run = latest if watch.last_run_row is None else history[watch.last_run_row]
    arena = latest.arena_bytes if latest.arena_bytes is not None else last_run.arena_bytes
    idle = max((arena or 0) - (last_run.required_bytes or arena or 0), 0)
    findings = (
        [*counter_findings(history, watch), *reading_findings(history, watch)]
        if watch.runs and arena is not None
        else []
    )

    def verdict(answer: Answer, summary: str, advice: str, rows: tuple[int, ...] = ()) -> Verdict:
        evidence = [finding.text for finding in findings if finding.text not in summary]
        tally = (_tally(watch),) if findings else ()
        return Verdict(
            answer, summary, (*tally, *evidence), advice, rows, watch.runtime, latest.session, idle
        )

    is_theirs = watch.runtime == ONNX_RUNTIME
    if not watch.runs:
        return verdict("undecided", "No run has finished in this session.", _what_to_run(watch, last_run, 4))
    if arena is None:
        advice = "Record it again with a newer ONNX Runtime and its memory arena switched on."
        return verdict("undecided", "This record has no memory figures.", advice if is_theirs else "")
    if leak := _first(findings, "leak"):
        return verdict("leak", f"{leak.text} It has not levelled off.", _where_to_look(leak), leak.rows)
    if doubt := _first(findings, "doubt"):
        summary = f"{doubt.text} That may be a one-off or the start of a leak."
        return verdict("undecided", summary, _what_to_run(watch, last_run, 20), doubt.rows)

    growth, rows = _growth(history, watch), tuple(watch.growth_rows[-_MAX_LISTED_RUNS:])
    if missing := _missing_repeats(watch):
        summary = f"The arena {growth}, but too few runs have repeated a shape since then to tell."
        if not watch.growth_rows:
            summary = "Too few runs have repeated a shape to tell retained capacity from a leak."
        return verdict("undecided", summary, _what_to_run(watch, last_run, missing), rows)
    summary = f"The arena {growth}, and {_holding(arena, idle)}."
    if 2 * idle >= arena > 0:
        kept = "ONNX Runtime keeps it for later runs" if is_theirs else "Trim gives it back"
        summary += f" That is retained capacity: {kept}."
    return verdict("no-leak", summary, "", rows)


def _first(findings: list[Finding], weight: str) -> Finding | None:
    return next((finding for finding in findings if finding.weight == weight), None)


def _missing_repeats(watch: SessionWatch) -> int:
    since = max(watch.high_row, *(rises.last_row for rises in watch.rises.values()))
    if len(watch.level_rows) - bisect_right(watch.level_rows, since) >= _LEAST_LEVEL_SHAPES:
        return 0
    return max(
        _LEAST_REPEATS - int(watch.counts[Label.SETTLED]),
        _LEAST_REPEATS_AFTER_GROWTH - watch.settled_after(since, _LEAST_REPEATS_AFTER_GROWTH),
        0,
    )


def _tally(watch: SessionWatch) -> str:
    counts = ((watch.counts[label], LABELS[label]) for label in Label if label)
    parts = ", ".join(f"{count:,} {words}" for count, words in counts if count)
    return f"{watch.runs:,} {'run' if watch.runs == 1 else 'runs'}: {parts}."


def _growth(history: History, watch: SessionWatch) -> str:
    count = len(watch.growth_rows)
    if not count:
        return (
            "has stopped growing" if watch.rises["arena_bytes"].count else "has not grown since its first use"
        )
    *earlier, last = (str(history[row].run) for row in watch.growth_rows[-_MAX_LISTED_RUNS:])
    if count == 1:
        return f"grew once, at run {last}, for a larger need"
    if count <= _MAX_LISTED_RUNS:
        return f"grew for a larger need at runs {', '.join(earlier)} and {last}"
    return f"grew for a larger need {count:,} times, last at run {last}"


def _holding(arena: int, idle: int) -> str:
    if not arena:
        return "has been trimmed to nothing"
    if not idle:
        share = "all of it in use"
    else:
        share = f"of which {'almost all' if idle >= 0.95 * arena else format_bytes(idle)} is idle"
    return f"now holds {format_bytes(arena)}, {share}"


def _what_to_run(watch: SessionWatch, last_run: Snapshot, repeats: int) -> str:
    if watch.runtime == ONNX_RUNTIME:
        return f"Record a longer profile that ends with at least {max(repeats, 10)} runs at the same shapes."
    where = f" at {last_run.shapes}" if watch.runs and last_run.shapes else ""
    times = "once more" if repeats == 1 else f"{repeats} {'more ' if watch.runs else ''}times"
    return f"Run {times}{where}, or start a soak."


def _where_to_look(leak: Finding) -> str:
    if leak.column == "retained_bytes":
        return "Look for outputs, OrtValues or I/O bindings that the calling program keeps from earlier runs."
    return "A new session frees what this one holds. Export the history and report it, with the model."
