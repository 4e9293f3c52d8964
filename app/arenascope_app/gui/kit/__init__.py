"""The parts that every panel and view is built from: theme, labels, tables, charts and background work."""

import PySide6.QtWidgets  # noqa: F401  (pyqtgraph uses whichever Qt binding was imported before it)
