from support.command_line import cli  # noqa: F401
