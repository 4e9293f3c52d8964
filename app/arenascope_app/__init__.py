"""The window, the command line and the monitor behind both."""
