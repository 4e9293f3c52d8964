"""Turns failures into cards with remedies, and takes a card down once its cause has passed."""

from collections.abc import Callable, Iterator, Mapping

from PySide6.QtCore import QObject

from arenascope_app.gui import wording
from arenascope_app.gui.opener import Opener
from arenascope_app.gui.panels.notices import Notice, Notices, Remedy
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.events import Finished
from arenascope_app.monitor.failures import Failure
from arenascope_app.monitor.requests import NewSession, OpenModel, Run, RunRequest, Runs, WorkerRequest
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.spec import format_spec

_MAX_REMEDY_LENGTH = 48


class FailureCards(QObject):
    """Files have a card of their own, so that a run that works does not hide an export that did not."""

    def __init__(
        self,
        workspace: Workspace,
        notices: Notices,
        opener: Opener,
        copy_diagnostics: Callable[[], None],
        edit_runtime: Callable[[], None],
    ) -> None:
        super().__init__(notices)
        self._workspace, self._notices = workspace, notices
        self._opener, self._copy_diagnostics, self._edit_runtime = opener, copy_diagnostics, edit_runtime
        self.last: Failure | None = None
        self._request: WorkerRequest | None = None
        self._count = 0  # failures of that request
        self._last_job_before_card = 0
        workspace.queue.failed.connect(self._take_failure)
        workspace.queue.finished.connect(self._take_outcome)
        workspace.histories.changed.connect(self._leave_live_history)
        workspace.setup.changed.connect(self._check_runtime)

    def _check_runtime(self) -> None:
        """With a model open, its session reports what is missing."""
        if self._workspace.setup.estimates:
            if self.last is not None and self.last.kind == "runtime":
                self._notices.withdraw("run")
        elif self._workspace.next_run.model is None:
            if (failure := self._workspace.setup.failure) and failure.kind == "runtime":
                self._take_failure(failure, None)
            elif self.last is not None and self.last.kind == "runtime" and self._request is None:
                self._notices.withdraw("run")

    def _take_failure(self, failure: Failure, request: WorkerRequest | None) -> None:
        if isinstance(request, Runs) and request.is_trial and failure.kind != "lost":
            return  # Fit says what came of it
        setup = self._workspace.setup
        if failure.kind == "runtime" and setup.estimates and not isinstance(request, RunRequest):
            self._notices.withdraw("run")
            return  # the user has asked for estimates, and expects no session
        again = request is not None and request is self._request
        news = not again or self.last is None or failure.kind != self.last.kind
        self.last, self._request, self._count = failure, request, self._count + 1 if again else 1
        # A sweep can fail many times a second, and a card that is replaced so often cannot be clicked.
        if news:
            self._post(failure, request, failure.title)

    def _take_outcome(self, finished: Finished) -> None:
        if finished.request is self._request:
            last, count = self.last, self._count
            if last is not None and count > 1 and last.kind != "lost" and "run" in self._notices.cards:
                self._post(last, self._request, f"{last.title} ({count:,} runs failed; this is the last)")
            self._request = None
        proves_recovery = isinstance(finished.request, RunRequest | OpenModel | NewSession)
        # Work that was already waiting behind the failure must not take its card down unread.
        if finished.ok and proves_recovery and finished.job > self._last_job_before_card:
            self._notices.withdraw("run")

    def _post(self, failure: Failure, request: WorkerRequest | None, title: str) -> None:
        opening = isinstance(request, OpenModel)
        if opening and failure.kind in ("model", "file"):
            title = "Cannot open the model"
        message = wording.for_window(failure.message.removeprefix(f"{failure.title}: "))
        advice = "" if failure.advice in message else failure.advice
        notice = Notice("danger", title, message, advice, list(self._remedies(failure, request)))
        self._notices.post("file" if failure.kind == "file" and not opening else "run", notice)
        self._last_job_before_card = self._workspace.queue.last_job

    def _leave_live_history(self) -> None:
        histories = self._workspace.histories
        if histories.shown is not histories.live and not self._workspace.queue.state.held:
            self._notices.withdraw("run")

    def _remedies(self, failure: Failure, request: WorkerRequest | None) -> Iterator[Remedy]:
        workspace = self._workspace
        if failure.kind == "memory":
            if failure.make_fit_helps:
                yield "Make it fit", lambda: self._make_fit(request)
            if fitting := failure.fitting:
                yield self._fitting_title(fitting, request), lambda: self._run_fitting(fitting, request)
            if isinstance(request, RunRequest):
                yield "Find what fits", lambda: workspace.show_view("Fit")
            own_limit = isinstance(request, Runs) and request.memory_limit is not None
            if workspace.setup.memory_limit is not None and not own_limit:
                yield "Remove the limit", lambda: workspace.setup.set_memory_limit(None)
        elif failure.kind == "lost":
            yield "Start a new session and resume", workspace.new_session
        elif failure.kind == "device":
            yield "Start a new session", workspace.new_session
        elif failure.kind == "adapter":
            if workspace.setup.adapters and workspace.setup.asked[OUR_RUNTIME].adapter is not None:
                yield "Use the default adapter", lambda: workspace.setup.set_adapter(None)
            else:
                yield "Look for adapters again", self._look_again
        elif failure.kind == "internal":
            yield "Copy diagnostics", self._copy_diagnostics
        elif failure.kind == "runtime":
            yield "ONNX Runtime settings…", self._edit_runtime
            if not workspace.setup.can_run and workspace.setup.runtime != OUR_RUNTIME:
                yield "Use Arenascope's runtime", lambda: workspace.setup.set_runtime(OUR_RUNTIME)
        else:
            beyond_us = failure.unsupported or (failure.kind == "model" and isinstance(request, RunRequest))
            if beyond_us and request is not None and workspace.setup.runtime != ONNX_RUNTIME:
                verb = "Open it with" if isinstance(request, OpenModel) else "Switch to"
                yield f"{verb} ONNX Runtime", lambda: self._hand_over(request)
            starts_session = isinstance(request, OpenModel | NewSession)
            if failure.kind == "input" and workspace.setup.target.options and starts_session:
                yield "ONNX Runtime settings…", self._edit_runtime
            if isinstance(request, OpenModel):
                yield "Open another…", self._opener.ask

    def _make_fit(self, request: WorkerRequest | None) -> None:
        self._workspace.setup.set_make_fit(True)
        if isinstance(request, RunRequest):
            self._workspace.enqueue(request)

    def _hand_over(self, request: WorkerRequest) -> None:
        self._workspace.setup.set_runtime(ONNX_RUNTIME)
        if isinstance(request, OpenModel):
            self._opener.open([request.path])

    def _fitting_title(self, fitting: Mapping[str, int], request: WorkerRequest | None) -> str:
        asked = request.shapes if isinstance(request, Run) else self._workspace.next_run.shapes
        changed = {name: size for name, size in fitting.items() if asked.get(name) != size}
        spec = wording.spaced_spec(format_spec(changed or fitting))
        return f"Run {spec}" if len(spec) <= _MAX_REMEDY_LENGTH else "Run the shapes that fit"

    def _run_fitting(self, fitting: Mapping[str, int], request: WorkerRequest | None) -> None:
        self._workspace.next_run.set_shapes(fitting)
        self._workspace.run(memory_limit=request.memory_limit if isinstance(request, Runs) else None)

    def _look_again(self) -> None:
        self._workspace.setup.searched.connect(self._use_adapter, unique=True)
        self._workspace.setup.find_devices(OUR_RUNTIME)

    def _use_adapter(self) -> None:
        self._workspace.setup.searched.disconnect(self._use_adapter)
        if failure := self._workspace.setup.failure:
            self._take_failure(failure, None)
        else:
            self._workspace.new_session()
