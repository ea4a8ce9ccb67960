"""The backoff of writes that got no answer.

Each job or object backs off by itself, so one that fails slows no other.
"""

import time
from typing import NamedTuple

from reconciler.model.errors import Unreachable

FIRST_DELAY = 0.005
"""The seconds before the first retry. Each later delay is twice the last."""
MAX_RETRIES = 15
RESYNC = 300.0
"""The seconds after the last retry until a job or object gets a fresh set of retries."""


class Deferred(Unreachable):
    """The write was not sent, because its next try is not due."""


class _Failing(NamedTuple):
    failures: int
    error: Unreachable
    due: float


class Retries:
    """The failing writes of one cluster, by job id or object name, and when each may be tried again."""

    def __init__(self) -> None:
        self._failing: dict[str, _Failing] = {}

    def check(self, key: str) -> None:
        """Raises Deferred if this key's next try is not due."""
        failing = self._failing.get(key)
        if failing and time.monotonic() < failing.due:
            given_up = f"given up after {MAX_RETRIES} retries, until the next resync: {failing.error}"
            raise Deferred(given_up if failing.failures > MAX_RETRIES else str(failing.error))

    def failed(self, key: str, error: Unreachable) -> None:
        """Counts a failure and sets the next try, which is later if the server asked for a longer pause."""
        before = self._failing.get(key)
        failures = 1 if before is None or before.failures > MAX_RETRIES else before.failures + 1
        delay = RESYNC if failures > MAX_RETRIES else FIRST_DELAY * 2 ** (failures - 1)
        self._failing[key] = _Failing(failures, error, time.monotonic() + max(delay, min(error.retry_after, RESYNC)))

    def keep_only(self, keys: set[str]) -> None:
        """Forgets all other keys, whose writes have succeeded or are no longer wanted."""
        self._failing = {key: failing for key, failing in self._failing.items() if key in keys}

    def next_in(self) -> float | None:
        """Returns the seconds until the earliest try is due, or None if nothing is failing."""
        due = min((failing.due for failing in self._failing.values()), default=None)
        return None if due is None else max(0.0, due - time.monotonic())
