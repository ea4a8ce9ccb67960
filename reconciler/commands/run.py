"""`run`: starts the controller, and stops it on SIGTERM or Ctrl-C. The controller itself is in `service`."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from reconciler.service.daemon.daemon import Daemon
from reconciler.service.daemon.pages import Pages
from reconciler.service.wiring import ClusterFlags, choose_target

_STOPPING = (signal.SIGTERM, signal.SIGINT)


def run_until_stopped(
    repo: str,
    ref: str | None,
    cluster: ClusterFlags,
    *,
    interval: int,
    lease_duration: int,
    observe: bool,
    listen: str | None,
    pages: Pages | None = None,
) -> None:
    """Reconcile until a signal arrives. With `listen`, serve probes, metrics, the webhook and any pages there."""
    daemon = Daemon(
        repo, ref, lambda: choose_target(*cluster), interval=interval, lease_duration=lease_duration, observe=observe
    )
    # No flag, since other users can read a command line. A Secret made from a file ends in a newline.
    secret = os.fsencode(os.environ.get("RECONCILER_WEBHOOK_SECRET", "").strip())
    with _stopped_by_signals(daemon.stop), daemon.listening(listen, secret, pages) if listen else nullcontext():
        daemon.run()


@contextmanager
def _stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Within this, either signal has `stop` called at once, on a thread of its own.

    The kernel may hand a signal to any thread. Python's handler runs only in the main one, and not while that waits for
    a lock. But the signal's number is written to the wake-up descriptor at once, by whichever thread got it.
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
