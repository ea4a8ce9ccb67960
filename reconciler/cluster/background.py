"""Runs requests that may hang on threads of their own, so that a slow admission webhook holds up no pass."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE = 2.0
"""For how many seconds a pass waits for such requests, and after how many one counts as slow."""
_THREADS_PER_LANE = 4
_AT_ONCE = 16


@dataclass(slots=True)
class _Lane:
    """The requests that have yet to be sent for one sender, and the threads that work on them."""

    waiting: deque[tuple[Future[Any], Callable[[], Any]]] = field(default_factory=deque)
    threads: int = 0
    is_slow: bool = False


class Background:
    """Sends each lane's requests a few at a time. A lane that is stuck takes no thread from another.

    Its threads are daemons, which unlike a thread pool's do not keep the process from ending.
    """

    def __init__(self, wake: Callable[[], None] | None, patience: float = PATIENCE) -> None:
        """`wake` is called when a request ends that was waited for in vain."""
        self._wake, self._patience = wake, patience
        self._lanes: dict[Hashable, _Lane] = {}
        self._lock, self._turns = threading.Lock(), threading.Semaphore(_AT_ONCE)

    def submit(self, name: Hashable, request: Callable[[], T], *, is_urgent: bool = False) -> Future[T]:
        """Queues a request in the lane of that name. An urgent one goes before those that wait."""
        future: Future[T] = Future()
        with self._lock:
            lane = self._lanes.setdefault(name, _Lane())
            lane.waiting.insert(0 if is_urgent else len(lane.waiting), (future, request))
            if lane.threads < _THREADS_PER_LANE:
                lane.threads += 1
                threading.Thread(target=self._work, args=(lane,), name="dry runs", daemon=True).start()
        return future

    def wait_a_moment(self, requests: Iterable[tuple[Hashable, Future[Any]]]) -> None:
        """Waits a short time for these requests, each given with its lane. A lane that was slow is not waited for."""
        lanes = {future: self._lanes[name] for name, future in requests}
        wait([future for future, lane in lanes.items() if not lane.is_slow], self._patience)
        for future, lane in lanes.items():
            if not future.done():
                lane.is_slow = True
                future.add_done_callback(self._tell)

    def _tell(self, _: Future[Any]) -> None:
        if self._wake:
            self._wake()

    def _work(self, lane: _Lane) -> None:
        while True:
            with self._lock:
                if not lane.waiting:
                    lane.threads -= 1
                    return
                future, request = lane.waiting.popleft()
            # Requests that hang keep their turns, so one that has waited for a while goes without.
            has_turn, began = self._turns.acquire(timeout=PATIENCE / 4), time.monotonic()
            try:
                result = request()
                lane.is_slow = time.monotonic() - began > self._patience
                future.set_result(result)
            except BaseException as error:
                future.set_exception(error)
            finally:
                if has_turn:
                    self._turns.release()
