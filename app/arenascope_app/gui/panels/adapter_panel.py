"""The device behind the figures: this machine's adapter, or what a history from a file says of its own."""

from collections.abc import Iterator

from PySide6.QtCore import Qt

from arenascope import Adapter, format_bytes
from arenascope_app.gui import glossary
from arenascope_app.gui.kit.cards import Card, Facts, Scroller
from arenascope_app.gui.kit.widgets import STRETCH, button, column, label, row, set_tone
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.snapshot import OUR_RUNTIME, Snapshot

Fact = tuple[str, str, str]
TRIM_HINT = "Free the arena. The next run allocates what it needs."
NEW_SESSION_HINT = "Start again with no arena and the counters at their first values. The history is kept."


def adapter_facts(adapter: Adapter, snapshot: Snapshot | None) -> Iterator[Fact]:
    yield "API", f"Vulkan {adapter.api_version}", ""
    yield "Driver", f"{adapter.driver} {adapter.driver_version}", ""
    for index, heap in enumerate(adapter.heaps):
        kind = "device" if heap.device_local else "host"
        offered = (
            ""
            if heap.budget_bytes is None
            else f"The driver offered {format_bytes(heap.budget_bytes)} of it."
        )
        yield f"Heap {index}, {kind}", format_bytes(heap.size_bytes), offered
    budgets = [heap.budget_bytes for heap in adapter.heaps if heap.size_bytes == adapter.memory_bytes]
    budget = (snapshot and snapshot.driver_budget_bytes) or next(iter(budgets), None)
    yield (
        "Budget",
        format_bytes(budget) if budget else "not reported",
        glossary.tooltip("driver_budget_bytes"),
    )
    yield (
        "Largest tensor",
        format_bytes(adapter.max_allocation_bytes),
        "The most that one allocation can hold. A larger arena is split into blocks; a tensor cannot be.",
    )
    yield "Shared memory", format_bytes(adapter.max_shared_bytes), "For each workgroup of a kernel."
    yield "Subgroup size", str(adapter.subgroup_size), ""
    yield (
        "Matrix units",
        "yes" if adapter.cooperative_matrices else "no",
        "Cooperative matrices, for float16.",
    )


def _recorded_facts(snapshot: Snapshot) -> Iterator[Fact]:
    facts = (
        ("Runtime", snapshot.runtime),
        ("Model", snapshot.model),
        ("API", f"{snapshot.api} {snapshot.api_version}".strip()),
        ("Driver", snapshot.driver),
        ("Graph", {True: "fused", False: "as written", None: ""}[snapshot.optimize]),
        ("Recorded", f"{snapshot.time.astimezone():%Y-%m-%d %H:%M}" if snapshot.time else ""),
    )
    return ((name, value, "") for name, value in facts if value)


class AdapterPanel(Card):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Adapter")
        self._workspace = workspace
        self.kind = label(role="badge")
        self.name = label(role="strong", wrap=True)
        self.remark = label(role="caption", wrap=True)
        self.facts = Facts()
        self.session_button = button("New session", workspace.new_session, icon="restart")
        self.session_button.setToolTip(NEW_SESSION_HINT)
        self.trim_button = button("Trim", workspace.trim, icon="trim")
        self.trim_button.setToolTip(TRIM_HINT)
        self.header.addWidget(self.kind)
        self.header.setAlignment(self.kind, Qt.AlignmentFlag.AlignVCenter)
        self.body.addWidget(Scroller(column(self.name, self.remark, self.facts, STRETCH), 70), 1)
        self.body.addLayout(row(self.session_button, self.trim_button, margins=(0, 4, 0, 0)))
        for signal in (
            workspace.setup.changed,
            workspace.histories.changed,
            workspace.histories.appended,
            workspace.histories.selection_changed,
        ):
            signal.connect(self._show)
        self._show()

    def _show(self) -> None:
        workspace, snapshot = self._workspace, self._workspace.histories.snapshot
        live = workspace.histories.shown is workspace.histories.live
        self.title.setText("Adapter" if live else "Recorded on")
        for control in (self.session_button, self.trim_button):
            control.setVisible(live and workspace.setup.adapter is not None)
        if not live and snapshot is not None:
            theirs = (
                f"These are the figures of {snapshot.runtime}." if snapshot.runtime != OUR_RUNTIME else ""
            )
            self._describe(snapshot.adapter or snapshot.runtime, snapshot.adapter_kind, theirs)
            self.facts.set_facts(_recorded_facts(snapshot))
        elif (adapter := workspace.setup.adapter) is not None:
            software = "It runs on the CPU: memory figures hold for a GPU, and times do not."
            self._describe(adapter.name, adapter.kind, software if adapter.kind == "software" else "")
            self.facts.set_facts(adapter_facts(adapter, snapshot))
        else:
            failure = workspace.setup.adapter_failure
            self._describe(
                failure.title if failure else "Looking for adapters…", "", failure.message if failure else ""
            )
            self.facts.set_facts(())

    def _describe(self, name: str, kind: str, remark: str) -> None:
        self.name.setText(name)
        self.kind.setText(kind)
        self.kind.setVisible(bool(kind))
        set_tone(self.kind, "warning" if kind == "software" else "")
        self.remark.setText(remark)
        self.remark.setVisible(bool(remark))
