"""What `simulate --score-estimates` finds."""

from typing import NamedTuple


class StartError(NamedTuple):
    """How far one kind of estimate was from the true starts."""

    jobs: int
    """How many of the scored jobs had such an estimate."""
    median: int | None
    """In seconds. None if no job had one."""


class EstimateScore(NamedTuple):
    """How good the estimates were that a replay's jobs got when they were submitted."""

    jobs: int
    """How many jobs were scored: those that waited, or an even sample of them."""
    learnt: int
    """How many of them had a likely start. For the others, the expected start counts in its place."""
    expected: StartError
    likely: StartError
