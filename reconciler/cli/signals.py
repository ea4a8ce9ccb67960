"""SIGTERM and Ctrl-C for a process with many threads."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPPING = (signal.SIGTERM, signal.SIGINT)


@contextmanager
def stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Within this, either signal has `stop` called at once, on a thread of its own.

    The kernel may hand a signal to any thread. Python's handler runs only in the main one, and not while that waits
    for a lock. But the signal's number is written to the wake-up descriptor at once, by whichever thread got it.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def listen() -> None:
        with os.fdopen(reader, "rb", buffering=0) as pipe:
            while number := pipe.read(1):
                if number[0] in _STOPPING:
                    stop()

    threading.Thread(target=listen, daemon=True).start()
    before = signal.set_wakeup_fd(writer)
    for number in _STOPPING:
        signal.signal(number, lambda *_: None)
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        os.close(writer)
