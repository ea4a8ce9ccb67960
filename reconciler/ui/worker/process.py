"""The worker's own side. `python -m` runs it, with its socket to `run` as the standard input."""

import ctypes
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection

from reconciler.model.containment import witness
from reconciler.model.errors import ReconcilerError
from reconciler.service.daemon.pages import CloneState
from reconciler.ui.garbage import Sweeper
from reconciler.ui.site import respond
from reconciler.ui.worker.follower import Follower
from reconciler.ui.worker.messages import Latest, Logged, Rendered, Setup, Wanted

log = logging.getLogger("reconciler.ui.worker")

_RENDERERS = 4
"""How many pages are rendered at once, so that a quick one need not wait for a slow one."""
_LOOK_EVERY = 5.0
"""The seconds between looks at the clone if the loop wakes nobody. The readings move with the clock too."""
_PR_SET_PDEATHSIG = 1


class _Worker(logging.Handler):
    """Reads in one thread and renders in others. It is the log's handler too, since `run` writes the log."""

    def __init__(self, connection: Connection, setup: Setup, state: CloneState) -> None:
        super().__init__(logging.WARNING)
        self._connection, self._options = connection, setup.options
        self._follower = Follower(setup.repo, setup.ref, state)
        self._read_due, self._sending = threading.Event(), threading.Lock()

    def serve(self) -> None:
        """Do as `run` asks. Raises EOFError once that has gone."""
        threading.Thread(target=_or_exit, args=[self._keep_reading], daemon=True).start()
        renderers = ThreadPoolExecutor(_RENDERERS)
        while True:
            match self._connection.recv():
                case Wanted(address):
                    renderers.submit(_or_exit, self._render, address)
                case CloneState() as state:
                    self._follower.state = state
                    self._read_due.set()

    def emit(self, record: logging.LogRecord) -> None:
        self._send(Logged(record.levelno, record.getMessage()))

    def _keep_reading(self) -> None:
        sweeper = Sweeper()
        while True:
            self._read_due.clear()
            began, has_fetched = time.thread_time(), self._follower.state.fetched_at is not None
            reading = self._follower.read()
            # Before the first fetch, a clone without records does not mean that there are none.
            is_known = bool(reading.commit or (has_fetched and reading.now))
            self._send(Latest(reading.version if is_known else ""))
            sweeper.after(reading)
            # A site that pushes all the time would otherwise keep a whole core busy with forecasts.
            time.sleep(time.thread_time() - began)
            self._read_due.wait(_LOOK_EVERY)

    def _render(self, address: str) -> None:
        reading = self._follower.latest
        self._send(Rendered(address, reading.version, respond(reading, address, self._options)))

    def _send(self, message: Latest | Rendered | Logged) -> None:
        with self._sending:
            self._connection.send(message)


def _or_exit(work: Callable[..., None], *arguments: object) -> None:
    """Do some work, and end the process if it fails. `run` then starts another, unless it has gone itself."""
    try:
        work(*arguments)
    except Exception as error:
        with suppress(OSError):
            if isinstance(error, ReconcilerError):
                log.error("The pages cannot be made: %s", error)
            elif not isinstance(error, EOFError | ConnectionError):
                witness(error, "the pages' worker")
        os._exit(1)


def _work() -> None:
    # Ctrl-C reaches the whole process group, and it is for `run` to end its worker.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # A worker that hangs would not notice that its socket has closed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    connection = Connection(sys.stdin.fileno())
    setup: Setup = connection.recv()
    gc.set_threshold(*setup.gc_thresholds)
    worker = _Worker(connection, setup, connection.recv())
    logging.getLogger().addHandler(worker)
    worker.serve()


if __name__ == "__main__":
    _or_exit(_work)
