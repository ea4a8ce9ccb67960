"""The result of `simulate`. Times are seconds from the start of the simulation."""

from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.phases import Phase
from reconciler.model.quantities import Resources

SHORTEST_RUN = 10
"""In a slowdown, shorter runs count as this long, so that jobs which end at once do not swamp the mean."""


@dataclass(frozen=True, slots=True)
class Span:
    """One attempt of a simulated job, and what it held."""

    queue: str
    start: int
    end: int
    requests: Resources
    evicted: bool = False


@dataclass(frozen=True, slots=True)
class SimulatedJob:
    """What became of one job in a simulation."""

    id: str
    queue: str
    phase: Phase
    """Its phase when the simulation ended."""
    submit: int
    """When it was submitted."""
    attempts: Sequence[Span] = ()
    reason: str = ""

    @property
    def waits(self) -> list[tuple[int, int]]:
        """The start and end of its wait before each of its attempts."""
        ready = (self.submit, *(span.end for span in self.attempts))
        return [(since, span.start) for since, span in zip(ready, self.attempts, strict=False)]

    @property
    def wait(self) -> int:
        """How long it waited in all."""
        return sum(end - start for start, end in self.waits)

    @property
    def bounded_slowdown(self) -> float:
        """The time from submission to end, over the run time, for a job that started.

        Its last attempt is its run, and earlier ones count as time lost.
        """
        last = self.attempts[-1]
        return max(1.0, (last.end - self.submit) / max(last.end - last.start, SHORTEST_RUN))


@dataclass(frozen=True, slots=True)
class History:
    """A whole simulation."""

    jobs: Sequence[SimulatedJob]
    capacity: Resources
    """What the usable nodes offer together."""
    diagnostics: Sequence[Diagnostic] = ()
    skipped: int = 0
    """How many rows of a trace could not be used."""

    @property
    def period(self) -> tuple[int, int]:
        """The times of the first submission and of the last event."""
        submits = [job.submit for job in self.jobs]
        ends = [span.end for job in self.jobs for span in job.attempts]
        return min(submits, default=0), max(submits + ends, default=0)
