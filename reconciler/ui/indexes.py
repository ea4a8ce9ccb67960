"""The cache in which a value that never changes keeps what pages work out from it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, TypeVar, cast

T = TypeVar("T")


class Indexed:
    """A base for a value with indexes. An index is a function of that value alone, at the top level of a module."""

    def __init__(self) -> None:
        self._made: dict[Callable[[Any], object], object] = {}
        self._asked_for: set[Callable[[Any], object]] = set()
        self._locks: dict[Callable[[Any], object], threading.Lock] = {}

    def cached(self, index: Callable[[Self], T]) -> T:
        """What the function makes of this value. It is called once, however many threads ask."""
        self._asked_for.add(index)
        if index not in self._made:
            with self._locks.setdefault(index, threading.Lock()):
                if index not in self._made:
                    self._made[index] = index(self)
        return cast(T, self._made[index])

    def warm_like(self, earlier: Self) -> None:
        """Make the indexes that pages have asked of an earlier value, so that no reader waits for them."""
        for index in earlier._asked_for.copy():
            # The page that needs a failing index fails in its turn, and reports that.
            with suppress(Exception):
                self.cached(index)
        self._asked_for.clear()
