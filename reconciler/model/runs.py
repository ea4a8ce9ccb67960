"""What a cluster's status anchor remembers of the records, so that no job runs again if the status branch is lost."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record

_DIGEST_LENGTH = 6


class LastRun(NamedTuple):
    """The latest run of a job that has started, or has been given up for good.

    It is stored in the status anchor, as a row with the fields in this order.
    """

    run: int
    queue: str
    phase: Phase
    """Its outcome, or Lost while it has none."""
    digest: str = ""
    """The start of its spec's digest, which tells it from another repository's job of the same name."""


@dataclass(frozen=True, slots=True)
class RememberedRuns:
    """The last runs that a cluster's status anchor holds, so that no job runs again if the status branch is lost."""

    commit: str | None = None
    """The status commit that these were last brought up to date with."""
    runs: Mapping[str, LastRun] = field(default_factory=dict)
    """The last run of each job by id, the least recently changed first."""
    complete: bool = False
    """Whether a job that is not among them had never started, as of that commit."""


def last_run(record: Record) -> LastRun | None:
    """The run to remember for a record.

    It is None for a job that has yet to start, and for one that was submitted outside Git.
    """
    if record.submitted:
        return None
    if record.phase in FINAL and record.phase is not Phase.SKIPPED:
        return LastRun(record.run, record.queue, record.phase, record.digest[:_DIGEST_LENGTH])
    if not record.attempts:
        return None
    attempt = record.attempts[-1]
    outcome, digest = None, record.digest
    if attempt.run < record.run:
        outcome, digest = attempt.outcome, record.previous.digest if record.previous else ""
    return LastRun(attempt.run, attempt.queue, outcome or Phase.LOST, digest[:_DIGEST_LENGTH])
