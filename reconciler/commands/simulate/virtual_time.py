"""Driving the reconciler over a simulated cluster, with a clock that jumps from one event to the next."""

from collections.abc import Iterator

from reconciler.commands.apply import Result, apply
from reconciler.service.reconciler import Reconciler
from reconciler.service.target import Target


class VirtualClock:
    """A clock that shows `now` until someone sets it."""

    def __init__(self, now: int) -> None:
        self.now = now

    def __call__(self) -> int:
        return self.now


def instants(reconciler: Reconciler, target: Target, clock: VirtualClock, until: int | None) -> Iterator[Result]:
    """Apply at each instant at which something happens, and yield the result.

    It ends when nothing more can happen, or not before `until`. The cluster must be watched.
    """
    while True:
        target.advance()
        result = apply(reconciler)
        yield result
        times = [time for time in (result.plan.wake_at, target.next_event()) if time is not None]
        if not times or (until is not None and min(times) > until):
            return
        clock.now = max(clock.now, min(times))
