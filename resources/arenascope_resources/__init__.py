"""Bundled models and icons."""

from pathlib import Path

_FOLDER = Path(__file__).parent

LINEAR = _FOLDER / "linear.onnx"
"""The reference case: `y = Relu(MatMul(x, w))` with `x[batch, 2]`."""

REFERENCE_BATCHES = (4, 4, 2, 262144, 262144, 2)
"""The runs of the reference case, in order."""

ATTENTION = _FOLDER / "attention.onnx"
"""A small transformer encoder over `batch` and `length`, whose memory is worth exploring."""

ICONS = _FOLDER / "icons"
"""`arenascope.svg`, `.png` and `.ico` are the application's icon; the others are the window's glyphs."""

STYLE_SHEET = _FOLDER / "window.qss"
"""The window's Qt style sheet, with `$names` for the theme to fill in."""

REPORT_TEMPLATE = _FOLDER / "report.html.jinja"
"""The page that `arenascope report` fills in."""
