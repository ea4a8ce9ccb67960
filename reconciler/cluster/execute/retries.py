"""When a write that failed is tried again. Each object backs off by itself, so one that fails slows no other."""

import time
from typing import NamedTuple

from reconciler.model.errors import Unreachable

FIRST_DELAY = 0.005
MAX_RETRIES = 15
RESYNC = 300.0
"""After the last retry, how long until the object gets a fresh set of them."""


class Deferred(Unreachable):
    """The write was not sent, as its next try is not due."""


class _Failing(NamedTuple):
    failures: int
    error: Unreachable
    due: float


class Retries:
    def __init__(self) -> None:
        self._failing: dict[str, _Failing] = {}

    def check(self, key: str) -> None:
        if (failing := self._failing.get(key)) and time.monotonic() < failing.due:
            given_up = f"given up after {MAX_RETRIES} retries, until the next resync: " * (
                failing.failures > MAX_RETRIES
            )
            raise Deferred(f"{given_up}{failing.error}")

    def failed(self, key: str, error: Unreachable) -> None:
        before = self._failing.get(key)
        failures = 1 if before is None or before.failures > MAX_RETRIES else before.failures + 1
        delay = RESYNC if failures > MAX_RETRIES else FIRST_DELAY * 2 ** (failures - 1)
        self._failing[key] = _Failing(failures, error, time.monotonic() + max(delay, min(error.retry_after, RESYNC)))

    def keep_only(self, keys: set[str]) -> None:
        self._failing = {key: failing for key, failing in self._failing.items() if key in keys}

    def next_in(self) -> float | None:
        """Seconds until the earliest is due."""
        due = min((failing.due for failing in self._failing.values()), default=None)
        return None if due is None else max(0.0, due - time.monotonic())
