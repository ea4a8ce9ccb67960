"""Declares each command's arguments and prints its result.

The work itself is in `commands`. The docstring of a command's function is its help text. The function imports the
command only when it is called, so that `--help` is quick.
"""
