"""Tensors with their growth laws, above a note on how to read the laws."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from PySide6.QtWidgets import QSizePolicy, QWidget

from arenascope import PlanTensor
from arenascope_app.analysis.laws import Growth
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.widgets import column, label

_LONGEST_LAW = 44  # characters; past that, dimensions are written as symbols
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class LawRow(NamedTuple):
    tensor: PlanTensor
    growth: Growth | None  # None while it is being worked out


class LawTable(QWidget):
    def __init__(self, name: str, extra: Column) -> None:
        super().__init__()
        self._symbols: dict[str, str] = {}
        law = Column(
            "Growth law",
            self._law_text,
            full=lambda row: row.growth.text() if row.growth else "",
            tint=lambda row: None if row.growth and row.growth.law else "muted",
            tooltip="The tensor's exact bytes, checked at shapes that the law was not derived from. "
            "A size that is rounded or capped has no law.",
        )
        tensor = Column(
            "Tensor", lambda row: row.tensor.name, stretch=True, swatch=lambda row: row.tensor.kind
        )
        self.table = Table(name, [tensor, extra, bytes_column("Bytes", lambda row: row.tensor.nbytes), law])
        self.table.sort_by(2, descending=True)
        self.table.setMinimumHeight(54)
        self.table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.note = label(role="caption", wrap=True)
        self.setLayout(column(self.table, self.note, spacing=4))

    def show_rows(self, rows: Sequence[LawRow]) -> None:
        found = [row.growth for row in rows if row.growth]
        used = dict.fromkeys(name for g in found if g.law for name in g.law.names if g.law.degree(name))
        long = any(len(growth.text(typeset=True)) > _LONGEST_LAW for growth in found)
        self._symbols = _symbols(list(used)) if long else {}
        self.table.set_rows(rows)
        key = ", ".join(f"{symbol} = {name}" for name, symbol in self._symbols.items())
        where = ", ".join(dict.fromkeys(part for growth in found for part in growth.conditions))
        for name in sorted(self._symbols, key=len, reverse=True):
            where = where.replace(f"{name} in steps", f"{self._symbols[name]} in steps")
        self.note.setText(
            " ".join(filter(None, [key and f"{key}.", where and f"The laws hold for {where}."]))
        )
        self.note.setVisible(bool(self.note.text()))

    def _law_text(self, row: LawRow) -> str:
        growth = row.growth
        if growth is None:
            return "…"
        if growth.law is not None:
            names = tuple(self._symbols.get(name, name) for name in growth.law.names)
            growth = replace(growth, law=replace(growth.law, names=names))
        is_folded = growth.law is not None and row.tensor.nbytes > growth.tensor.nbytes
        return growth.text(typeset=True) + " each" * is_folded


def _symbols(names: Sequence[str]) -> dict[str, str]:
    """Initials where they differ, and else d₀, d₁ and so on."""
    initials = [name[:1].lower() for name in names]
    if len(set(initials)) < len(names) or not all(initial.isalpha() for initial in initials):
        initials = [f"d{index}".translate(_SUBSCRIPTS) for index in range(len(names))]
    return dict(zip(names, initials, strict=True))
