"""How often `run` pushes status. GitHub asks for at most six pushes a minute, and may throttle beyond that."""

import math

GAP = 10.0
BURST = 30
"""How many pushes may follow each other at once after a quiet spell, so that only a cluster that stays busy waits."""


class Pace:
    def __init__(self) -> None:
        self._rested_at = -math.inf
        """When a whole burst is allowed again."""

    def delay(self, now: float) -> float:
        return max(0.0, self._rested_at - (BURST - 1) * GAP - now)

    def count(self, now: float) -> None:
        self._rested_at = max(self._rested_at, now) + GAP
