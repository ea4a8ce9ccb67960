"""What a simulation yields. Times are seconds from its start."""

from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.phases import Phase
from reconciler.model.quantities import Resources

SHORTEST_RUN = 10
"""In a slowdown, shorter runs count as this long, so that jobs which end at once do not swamp the mean."""


@dataclass(frozen=True, slots=True)
class Span:
    queue: str
    start: int
    end: int
    requests: Resources
    evicted: bool = False


@dataclass(frozen=True, slots=True)
class SimulatedJob:
    id: str
    queue: str
    phase: Phase
    submit: int
    attempts: Sequence[Span] = ()
    reason: str = ""

    @property
    def waits(self) -> list[tuple[int, int]]:
        """From when to when it stood in line before each of its attempts."""
        ready = (self.submit, *(span.end for span in self.attempts))
        return [(since, span.start) for since, span in zip(ready, self.attempts, strict=False)]

    @property
    def wait(self) -> int:
        return sum(end - start for start, end in self.waits)

    @property
    def bounded_slowdown(self) -> float:
        """For a job that started. Its last attempt is its run, and earlier ones count as time lost."""
        last = self.attempts[-1]
        return max(1.0, (last.end - self.submit) / max(last.end - last.start, SHORTEST_RUN))


@dataclass(frozen=True, slots=True)
class History:
    jobs: Sequence[SimulatedJob]
    capacity: Resources
    diagnostics: Sequence[Diagnostic] = ()
    skipped: int = 0
    """Rows of a trace that could not be used."""

    @property
    def period(self) -> tuple[int, int]:
        """From the first submission to the last event."""
        submits = [job.submit for job in self.jobs]
        ends = [span.end for job in self.jobs for span in job.attempts]
        return min(submits, default=0), max(submits + ends, default=0)
