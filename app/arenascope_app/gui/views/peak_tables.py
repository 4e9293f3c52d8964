"""The tables under the Peak view's charts."""

from typing import NamedTuple

from PySide6.QtCore import Qt

from arenascope import PlanStep, PlanTensor
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.views.wording import share_text
from arenascope_app.gui.wording import duration, shape_text


class TensorRow(NamedTuple):
    places: tuple[int, ...]  # in the occupancy; several where it stands for one tensor of each layer
    tensor: PlanTensor

    @property
    def place(self) -> int:
        return self.places[0]


class StepRow(NamedTuple):
    number: int
    step: PlanStep
    ms: float
    share: float


def tensor_table() -> Table:
    columns = [
        Column("Tensor", lambda row: row.tensor.name, stretch=True, swatch=lambda row: row.tensor.kind),
        Column("Shape", lambda row: row.tensor.shape, shape_text),
        Column("Type", lambda row: row.tensor.dtype),
        bytes_column("Bytes", lambda row: row.tensor.nbytes),
        Column("Producer", lambda row: row.tensor.producer, stretch=True, tooltip="The node that writes it."),
        Column(
            "Last reader",
            lambda row: row.tensor.last_reader,
            stretch=True,
            tooltip="The node that keeps it alive for longest.",
        ),
    ]
    table = Table("Tensors", columns)
    table.setTextElideMode(Qt.TextElideMode.ElideLeft)  # three names share the width, and their ends say most
    return _largest_first(table, 3)


def weight_table() -> Table:
    """Its rows are pairs of a weight and its share of all weights."""
    columns = [
        Column(
            "Weight",
            lambda row: row[0].name + " (streamed)" * row[0].streamed,
            stretch=True,
            swatch=lambda row: "host" if row[0].streamed else "weights",
        ),
        Column("Shape", lambda row: row[0].shape, shape_text),
        Column("Type", lambda row: row[0].dtype),
        bytes_column("Bytes", lambda row: row[0].nbytes, "As the device holds it. No shape changes it."),
        Column("Share", lambda row: row[1], share_text, numeric=True, tooltip="Of all weights."),
    ]
    return _largest_first(Table("Weights", columns), 3)


def step_table() -> Table:
    columns = [
        Column("Step", lambda row: row.number, numeric=True),
        Column("Primitive", lambda row: row.step.primitive),
        Column(
            "Nodes",
            lambda row: (
                row.step.name + (f" and {len(row.step.nodes) - 1} more" if row.step.nodes[1:] else "")
            ),
            full=lambda row: ", ".join(row.step.nodes),
            stretch=True,
            tooltip="The file's nodes that the step carries out.",
        ),
        Column("GPU time", lambda row: row.ms, duration, numeric=True, tooltip="From timestamp queries."),
        Column("Share", lambda row: row.share, share_text, numeric=True, tooltip="Of all steps' time."),
    ]
    return _largest_first(Table("GPU time by step", columns), 3)


def _largest_first(table: Table, column: int) -> Table:
    table.sort_by(column, descending=True)
    return table
