"""Remembers the pauses that an API server has asked for with `Retry-After`, so that no caller has to.

A pause holds for one method on one collection, such as reading pods or creating the Jobs of one namespace. It is no
wider, because a server also answers so for a single kind whose cache is not ready, and a webhook for a single team.
"""

import re
import time
from contextlib import suppress

from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader

from reconciler.model.errors import Unreachable

LONGEST_PAUSE = 300.0
"""The most seconds of a `Retry-After` that are kept to."""
_UNSTATED_PAUSE = 1.0
_COLLECTION = re.compile(r"/(api|apis/[^/]+)/[^/]+(/namespaces/[^/]+(?=/))?/[^/]+")


def pause_asked_by(response: BaseHTTPResponse) -> float:
    """Returns the seconds for which a failed response asks to be left alone. A 429 always asks for some."""
    asked = 0.0
    with suppress(InvalidHeader, ValueError):
        asked = Retry().get_retry_after(response) or 0.0
    if response.status == 429:
        asked = max(asked, _UNSTATED_PAUSE)
    return min(asked, LONGEST_PAUSE)


class Pauses:
    """The pauses that one API server has asked for."""

    def __init__(self) -> None:
        self._asked: dict[tuple[str, str], tuple[float, str]] = {}
        """When each pause ends, on the monotonic clock, and the message of the failure that began it."""

    def note(self, method: str, path: str, failure: Unreachable) -> None:
        """Begins the pause that a failure asks for, if any."""
        if failure.retry_after:
            self._asked[_key(method, path)] = time.monotonic() + failure.retry_after, str(failure)

    def check(self, method: str, path: str) -> None:
        """Raises the failure again, with the seconds that are left, if such a request is not to be sent yet."""
        if not self._asked:
            return
        until, message = self._asked.get(_key(method, path), (0.0, ""))
        left = until - time.monotonic()
        if message and left > 0:
            failure = Unreachable(message)
            failure.retry_after = left
            raise failure


def _key(method: str, path: str) -> tuple[str, str]:
    collection = _COLLECTION.match(path)
    return method, collection[0] if collection else path
