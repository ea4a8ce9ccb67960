"""Marks a thread's requests as urgent, as those that keep a lease are.

An urgent request has a short time limit of its own, and is sent even while the API server has asked for a pause. The
mark goes with the thread and is no argument, so that it passes through whatever wraps an `Api`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LIMIT: ContextVar[float | None] = ContextVar("urgent_limit", default=None)


@contextmanager
def urgently(seconds: float) -> Iterator[None]:
    """Makes the requests in the block urgent, and gives each that many seconds."""
    token = _LIMIT.set(seconds)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def urgent_limit() -> float | None:
    """Returns the seconds that a request may take if it is urgent, or else None."""
    return _LIMIT.get()
