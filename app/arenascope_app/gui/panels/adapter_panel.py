"""The device behind the figures: this machine's adapter, or what a history from a file says of its own."""

from collections.abc import Callable, Iterator

from PySide6.QtCore import Qt

from arenascope import Adapter, format_bytes
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit.cards import Card, Facts, Scroller
from arenascope_app.gui.kit.widgets import STRETCH, button, column, label, row, set_tone
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.target import Target
from arenascope_app.ort.settings import CPU, short_name
from arenascope_app.state.devices import Providers

Fact = tuple[str, str, str]
_TRIM_HINT = "Free the arena. The next run allocates what it needs."
_THEIR_TRIM_HINT = "Have ONNX Runtime give back the regions of its arena that are wholly free."
_LONGEST_WORD = 36
_NEW_SESSION_HINT = "Start again with no arena and the counters at their first values. The history is kept."


def adapter_facts(adapter: Adapter, snapshot: Snapshot | None) -> Iterator[Fact]:
    yield "API", f"Vulkan {adapter.api_version}", ""
    yield "Driver", f"{adapter.driver} {adapter.driver_version}", ""
    for index, heap in enumerate(adapter.heaps):
        kind = "device" if heap.device_local else "host"
        offer = heap.budget_bytes
        offered = "" if offer is None else f"The driver offered {format_bytes(offer)} of it."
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


def _provider_facts(providers: Providers, target: Target) -> Iterator[Fact]:
    yield "Runtime", f"{target.runtime} {providers.version}", ""
    yield "Python", "your own" if target.python else "Arenascope's", providers.python
    yield "Options", f"{len(target.options)} set" if target.options else "its defaults", target.settings


def _recorded_facts(snapshot: Snapshot) -> Iterator[Fact]:
    facts = (
        ("Runtime", f"{snapshot.runtime} {snapshot.runtime_version}".strip()),
        ("Options", snapshot.settings),
        ("Model", snapshot.model),
        ("API", f"{snapshot.api} {snapshot.api_version}".strip()),
        ("Driver", snapshot.driver),
        ("Graph", {True: "fused", False: "as written", None: ""}[snapshot.optimize]),
        ("Recorded", f"{snapshot.time.astimezone():%Y-%m-%d %H:%M}" if snapshot.time else ""),
    )
    return ((name, value, "") for name, value in facts if value)


class AdapterPanel(Card):
    def __init__(self, workspace: Workspace, edit_runtime: Callable[[], None]) -> None:
        super().__init__("Adapter")
        self._workspace = workspace
        self.kind = label(role="badge")
        self.name = label(role="strong", wrap=True)
        self.remark = label(role="caption", wrap=True)
        self.facts = Facts()
        self.options = label(role="caption", wrap=True)
        self.session_button = button("New session", workspace.new_session, icon="restart")
        self.session_button.setToolTip(_NEW_SESSION_HINT)
        self.trim_button = button("Trim", workspace.trim, icon="trim")
        self.settings_button = button("Settings…", edit_runtime, "link")
        self.header.addWidget(self.settings_button)
        self.header.addWidget(self.kind)
        self.header.setAlignment(self.kind, Qt.AlignmentFlag.AlignVCenter)
        self.body.addWidget(
            Scroller(column(self.name, self.remark, self.facts, self.options, STRETCH), 70), 1
        )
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
        setup, histories = self._workspace.setup, self._workspace.histories
        snapshot, target, devices = histories.snapshot, setup.target, setup.devices.get(setup.runtime)
        live = histories.shown is histories.live
        self.title.setText(wording.device_noun(target) if live else "Recorded on")
        for control in (self.session_button, self.trim_button):
            control.setVisible(live and setup.can_run)
        self.trim_button.setToolTip(_THEIR_TRIM_HINT if target.provider else _TRIM_HINT)
        self.settings_button.setVisible(live and target.provider is not None)
        self.options.setText(wording.wrappable("\n".join(map("=".join, target.options)), _LONGEST_WORD))
        self.options.setVisible(live and bool(target.options))
        if not live and snapshot is not None:
            self._describe(short_name(snapshot.adapter), snapshot.adapter_kind, "")
            self.facts.set_facts(_recorded_facts(snapshot))
        elif (adapter := target.found_adapter) is not None:
            software = "It runs on the CPU: memory figures hold for a GPU, and times do not."
            self._describe(adapter.name, adapter.kind, software if adapter.kind == "software" else "")
            self.facts.set_facts(adapter_facts(adapter, snapshot))
        elif isinstance(devices, Providers) and setup.estimates:
            remark = "It is not installed here. Its figures are estimated from small runs on the CPU."
            self._describe(short_name(target.provider or ""), "", remark)
            self.facts.set_facts(_provider_facts(devices, target))
        elif isinstance(devices, Providers) and setup.can_run:
            provider = target.provider or ""
            card = snapshot.adapter if snapshot and snapshot.provider == provider != snapshot.adapter else ""
            host = "Its figures are of this computer's memory. On a GPU they differ."
            self._describe(
                " on ".join(filter(None, (short_name(provider), card))), "", host * (provider == CPU)
            )
            self.facts.set_facts(_provider_facts(devices, target))
        else:
            failure = setup.failure
            self._describe(
                failure.title if failure else "Looking…",
                "",
                wording.for_window(failure.message) if failure else "",
            )
            self.facts.set_facts(())

    def _describe(self, name: str, kind: str, remark: str) -> None:
        self.name.setText(name)
        self.name.setVisible(bool(name))
        self.kind.setText(kind)
        self.kind.setVisible(bool(kind))
        set_tone(self.kind, "warning" if kind == "software" else "")
        self.remark.setText(wording.wrappable(remark, _LONGEST_WORD))
        self.remark.setVisible(bool(remark))
