"""Whether the session on show leaks, with the evidence and a soak to gather more."""

import time
from dataclasses import replace

from PySide6.QtCore import QTimer

from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit.cards import Card, Scroller
from arenascope_app.gui.kit.widgets import STRETCH, Glyph, button, column, label, plain_tooltip, row, set_tone
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.requests import SOAK_RUNS
from arenascope_app.monitor.verdict import Verdict

_SOAK_HINT = "Repeat the latest shapes, and watch live allocations, driver usage and host memory."
_LOOKS = {"no-leak": ("check", "good"), "leak": ("warning", "danger"), "undecided": ("question", "muted")}
_LONGEST_WORD = 40
_REFRESH_MS = 250  # sentences that change with every run cannot be read
_REST = 20  # times as long as a verdict took, before the next: a long history must not clog the window


class VerdictPanel(Card):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Verdict")
        self._workspace = workspace
        self.verdict: Verdict | None = None
        self._glyph = Glyph("question", size=20)
        self.session = label(role="caption")
        self.headline = label(role="title")
        self.summary = label(wrap=True)
        tally = label(role="caption", wrap=True)
        tally.setToolTip(plain_tooltip(glossary.labels_tooltip()))
        self._texts = [self.summary, label(wrap=True), tally]  # the advice is second; more evidence follows
        self._column = column(*self._texts, STRETCH, spacing=7)
        self.show_run = button("", self._select_run, "link")
        self.soak_button = button(f"Soak for {SOAK_RUNS} runs", workspace.soak)
        self.soak_button.setToolTip(plain_tooltip(_SOAK_HINT))
        self.header.addWidget(self.session)
        self.body.addLayout(row(self._glyph, self.headline, STRETCH, self.show_run))
        self.body.addWidget(Scroller(self._column, 90), 1)
        self.body.addWidget(self.soak_button)
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._show)
        workspace.histories.appended.connect(self._show_soon)
        workspace.queue.changed.connect(self._show_soon)
        for signal in (workspace.histories.selection_changed, workspace.setup.changed):
            signal.connect(self._show)

    def _show_soon(self) -> None:
        record = self._workspace.watches.of(self._workspace.histories.shown)
        if not self._workspace.queue.running and (record is None or record.is_over):
            self._show()
        elif not self._timer.isActive():
            self._timer.start()

    def _show(self) -> None:
        workspace, source = self._workspace, self._workspace.histories.shown
        if source is None:
            return
        started = time.perf_counter()
        verdict = self.verdict = source.judge.verdict(workspace.histories.selected_row)
        if workspace.watches.of(source) and not len(source.history):
            verdict = replace(verdict, advice="")  # which would be to run something here
        if (spent_ms := 1000 * (time.perf_counter() - started)) > 1:  # or else it was known
            self._timer.setInterval(max(_REFRESH_MS, round(_REST * spent_ms)))
        glyph, tone = _LOOKS[verdict.verdict]
        self._glyph.show_glyph(glyph, tone)
        self.headline.setText(verdict.headline)
        set_tone(self.headline, tone)
        sessions = source.history.sessions()
        place = sum(rows.start <= (workspace.histories.shown_row or 0) for rows in sessions)
        self.session.setText(f"session {place} of {len(sessions)}" if len(sessions) > 1 else "")
        while len(self._texts) < 2 + len(verdict.evidence):
            self._texts.append(label(role="caption", wrap=True))
            self._column.insertWidget(len(self._texts) - 1, self._texts[-1])
        texts = iter((verdict.summary, verdict.advice, *verdict.evidence))
        for part in self._texts:
            part.setText(wording.wrappable(next(texts, ""), _LONGEST_WORD))
            part.setVisible(bool(part.text()))
        self.show_run.setVisible(bool(verdict.rows))
        if verdict.rows:
            self.show_run.setText(f"Show {wording.event_title(source.history[verdict.rows[-1]]).lower()}")
        self.soak_button.setVisible(source is workspace.histories.live and workspace.setup.can_run)

    def _select_run(self) -> None:
        assert self.verdict is not None
        self._workspace.histories.select(self.verdict.rows[-1])
        self._workspace.show_view("Timeline")
