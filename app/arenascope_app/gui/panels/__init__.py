"""The panels around the tabs, and the dialogs that they open."""
