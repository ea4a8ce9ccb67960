"""Finding the process that renders the pages of `run --ui`. It takes Linux's /proc."""

from contextlib import suppress
from pathlib import Path


def worker_of(pid):
    """The id of the worker that a process has started, or None while it has none."""
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                if b"reconciler.ui.worker" in Path(f"/proc/{child}/cmdline").read_bytes():
                    return int(child)
    return None


def has_ended(pid):
    try:
        return not Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return True
