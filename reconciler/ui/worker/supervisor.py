"""Keeps a worker running, and carries messages to and from it. No caller ever waits for the worker."""

import logging
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from reconciler.model.containment import contain
from reconciler.service.daemon.pages import CloneState
from reconciler.ui.site import Response
from reconciler.ui.worker.cache import PageCache
from reconciler.ui.worker.launch import is_memory_short, launch
from reconciler.ui.worker.messages import Latest, Logged, Rendered, Setup, Wanted

log = logging.getLogger(__name__)

MAX_RENDERING = 32
HUNG_AFTER = 60.0
"""The seconds that a page may take before the worker is replaced."""
SILENT_AFTER = 900.0
"""The same for a reading. The first one of a long history is slow, and the next worker would have to begin again."""
FIRST_RESTART, LAST_RESTART = 1.0, 300.0
"""The seconds before a new worker is started. They double while workers keep ending."""
_STEADY_AFTER = 600.0
_CHECK_EVERY = 0.25


@dataclass
class _Request:
    """A page that the worker has been asked for. Its answer is None if the worker ends first."""

    answer: Future[Response | None] = field(default_factory=Future)
    since: float = field(default_factory=time.monotonic)
    is_sent: bool = False


class Supervisor:
    """One worker after another, and the pages that the present one has rendered."""

    def __init__(self, setup: Setup) -> None:
        self.cache = PageCache()
        self._setup = setup
        self._requests: dict[str, _Request] = {}
        self._lock = threading.Lock()
        """Held while the requests are read or changed."""
        self._stopping, self._send_due = threading.Event(), threading.Event()
        self._is_woken, self._heard_at = False, 0.0

    @contextmanager
    def following(self, state: Callable[[], CloneState | None]) -> Iterator[None]:
        """Keep a worker running for as long as the context lasts."""
        thread = threading.Thread(target=self._supervise, args=[state], daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join()

    def wake(self) -> None:
        """Have the worker look at the clone."""
        self._is_woken = True
        self._send_due.set()

    def render(self, address: str) -> Future[Response | None] | None:
        """Ask for a page, unless that has been done. None if the worker has no reading yet, or too much to do."""
        with self._lock:
            if address not in self._requests:
                if not self.cache.version or len(self._requests) >= MAX_RENDERING:
                    return None
                self._requests[address] = _Request()
                # Readers share the answer, so one who gives up must not be able to cancel it.
                self._requests[address].answer.set_running_or_notify_cancel()
                self._send_due.set()
            return self._requests[address].answer

    def _supervise(self, state: Callable[[], CloneState | None]) -> None:
        pause = FIRST_RESTART
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                why = self._run_worker(state)
            except OSError as error:
                why = f"could not be started ({error.strerror})"
            except Exception as error:
                why = f"was lost to {contain(error, 'the pages')}"
            if time.monotonic() - began > _STEADY_AFTER:
                pause = FIRST_RESTART
            if not self._stopping.is_set():
                log.error("The pages' worker %s. Jobs are not affected, and another starts in %g s", why, pause)
            self._stopping.wait(pause)
            pause = min(2 * pause, LAST_RESTART)

    def _run_worker(self, state: Callable[[], CloneState | None]) -> str:
        """Run one worker to its end, and say why it ended. The socket has threads of its own, as it may block."""
        process, connection = launch()
        ended, self._heard_at = threading.Event(), time.monotonic()
        sender = threading.Thread(target=self._send, args=[connection, state, ended], daemon=True)
        receiver = threading.Thread(target=self._receive, args=[connection], daemon=True)
        with process, connection:
            try:
                sender.start()
                receiver.start()
                return self._watch(process, state)
            finally:
                process.kill()
                ended.set()
                self._send_due.set()
                sender.join()
                receiver.join()
                self._forget()

    def _watch(self, process: subprocess.Popen[bytes], state: Callable[[], CloneState | None]) -> str:
        """Wait until the worker has ended or has to, and say why. It is woken whenever the loop has fetched."""
        last = None
        while not self._stopping.wait(_CHECK_EVERY):
            now, present = time.monotonic(), state()
            if present != last:
                last = present
                self.wake()
            if process.poll() is not None:
                return f"ended with status {process.returncode}"
            if is_memory_short():
                return "was ended, because the container is near its memory limit: raise that"
            with self._lock:
                oldest = min((request.since for request in self._requests.values()), default=now)
            if now - oldest > HUNG_AFTER or (present and now - self._heard_at > SILENT_AFTER):
                return "was ended, because it did not answer"
        return "was stopped"

    def _send(self, connection: Connection, state: Callable[[], CloneState | None], ended: threading.Event) -> None:
        with suppress(OSError):
            connection.send(self._setup)
            while self._send_due.wait():
                self._send_due.clear()
                if ended.is_set():
                    return
                if self._is_woken:
                    self._is_woken = False
                    if present := state():
                        connection.send(present)
                for address in self._take_unsent():
                    connection.send(Wanted(address))

    def _take_unsent(self) -> list[str]:
        with self._lock:
            unsent = [address for address, request in self._requests.items() if not request.is_sent]
            for address in unsent:
                self._requests[address].is_sent = True
        return unsent

    def _receive(self, connection: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._take(connection.recv())

    def _take(self, message: Latest | Rendered | Logged) -> None:
        match message:
            case Latest(version):
                self._heard_at = time.monotonic()
                if version != self.cache.version:
                    self.cache = PageCache(version)
            case Rendered(address, version, response):
                if version == self.cache.version:
                    self.cache.add(address, response)
                with self._lock:
                    request = self._requests.pop(address)
                request.answer.set_result(response)
            case Logged(level, text):
                log.log(level, "%s", text)

    def _forget(self) -> None:
        """Drop what a worker has left. Open pages then say that the server does not answer, and keep trying."""
        with self._lock:
            self.cache, requests, self._requests = PageCache(), self._requests, {}
        for request in requests.values():
            request.answer.set_result(None)
