"""The `arenascope` command."""

from collections.abc import Sequence

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default that of this process, and return its exit status."""
    try:
        # Imported here, so that Ctrl-C while numpy and onnx load gives no traceback either.
        from arenascope_app.cli.commands import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
