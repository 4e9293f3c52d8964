"""What the worker is doing and what waits, with pause and cancel."""

from PySide6.QtWidgets import QWidget

from arenascope import format_bytes
from arenascope_app.gui import wording
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.cards import Card, Scroller
from arenascope_app.gui.kit.widgets import (
    STRETCH,
    ElidedLabel,
    button,
    column,
    icon_button,
    label,
    plain_tooltip,
    progress_bar,
    row,
    set_tone,
)
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.jobs import JobState
from arenascope_app.monitor.requests import RunRequest

_JOBS_SHOWN = 12
_BAR_STEPS = 1000  # a progress bar holds 32 bits, and weights can have more bytes than that


class JobRow(QWidget):
    """A job's title and progress, and a button that cancels it."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._job = 0
        self.title = ElidedLabel(elide_end=True)
        self.count = label(role="caption")
        self.bar = progress_bar("Progress")
        self.cancel_button = icon_button("close", "Cancel", lambda: workspace.queue.cancel(self._job))
        self.setLayout(
            column(row(self.title, STRETCH, self.count, self.cancel_button, spacing=4), self.bar, spacing=0)
        )

    def show_job(self, job: JobState, *, stopped: bool = False) -> None:
        self._job = job.id
        runs = isinstance(job.request, RunRequest)
        self.title.setText(wording.spaced_spec(job.title))
        self.cancel_button.setAccessibleName(f"Cancel {job.title}")
        if runs:
            self.count.setText(f"{job.done:,} of {job.total:,}")
        else:
            self.count.setText(f"{format_bytes(job.done)} of {format_bytes(job.total)}" if job.total else "")
        measurable = job.total > 1 or not job.active or (runs and stopped)
        self.bar.setRange(0, _BAR_STEPS if measurable else 0)
        self.bar.setValue(_BAR_STEPS * job.done // max(1, job.total))


class QueuePanel(Card):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Queue")
        self._workspace = workspace
        self.state = label(role="caption")
        self.pause_button = icon_button("pause", "Pause", self.toggle_pause)
        self.cancel_button = button("Cancel all", workspace.queue.cancel, "link")
        self.rows = [JobRow(workspace)]
        self.remainder = label(role="muted", wrap=True)
        self.header.insertSpacing(1, 6)
        self.header.insertWidget(2, self.state)
        self.header.addWidget(self.cancel_button)
        self.header.addWidget(self.pause_button)
        self._list = column(*self.rows, self.remainder, STRETCH, spacing=4)
        self._scroller = Scroller(self._list)
        self.set_rows_shown(2)
        self.body.setSpacing(2)
        self.body.addWidget(self._scroller)
        self._stopped = False
        workspace.queue.changed.connect(self._show)
        self._show()

    def set_rows_shown(self, count: int) -> None:
        """The height does not follow the queue, or Run would move away under the pointer."""
        self._scroller.setFixedHeight(count * (self.rows[0].sizeHint().height() + self._list.spacing()))

    def toggle_pause(self) -> None:
        if self._workspace.queue.state.held:
            self._workspace.new_session()
        else:
            self._workspace.queue.pause(not self._workspace.queue.state.paused)

    def _show(self) -> None:
        queue = self._workspace.queue.state
        while len(self.rows) < min(len(queue.jobs), _JOBS_SHOWN):
            self.rows.append(JobRow(self._workspace))
            self._list.insertWidget(len(self.rows) - 1, self.rows[-1])
        for index, job_row in enumerate(self.rows):
            job_row.setVisible(index < len(queue.jobs))
            if index < len(queue.jobs):
                job_row.show_job(queue.jobs[index], stopped=queue.paused or queue.held)
        more = len(queue.jobs) - _JOBS_SHOWN
        self.remainder.setText(f"and {more:,} more" if more > 0 else "Nothing is waiting.")
        self.remainder.setVisible(more > 0 or not queue.jobs)
        self.cancel_button.setVisible(bool(queue.jobs))
        self.state.setText("device lost" if queue.held else "paused" if queue.paused else "")
        set_tone(self.state, "danger" if queue.held else "warning")
        if (stopped := queue.paused or queue.held) != self._stopped:
            self._stopped = stopped
            name = "Resume" if stopped else "Pause"
            self.pause_button.setIcon(theme.icon("run" if stopped else "pause"))
            self.pause_button.setAccessibleName(name)
            self.pause_button.setToolTip(plain_tooltip(name))
