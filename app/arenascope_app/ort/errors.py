"""What can go wrong with the child, beyond the errors that every runtime has."""

import arenascope


class UnavailableError(arenascope.Error):
    """The interpreter, ONNX Runtime in it, or the provider is missing or does not start."""


class ChildLostError(arenascope.SessionError):
    """The child crashed or hung, and is gone. Only a new one helps."""
