"""What a job's attempts have used and cost, as `usage` counts it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.commands.usage import measure
from reconciler.model.money import Cost
from reconciler.model.records import Attempt, Record
from reconciler.model.results import describe_result
from reconciler.model.times import Duration, Instant
from reconciler.reports.money import cost_text
from reconciler.reports.review.effects import hours
from reconciler.reports.status.explanations import why_it_ended


class Use(NamedTuple):
    """Resource-hours and their cost, in words. The cost is empty if nothing had a price."""

    hours: str
    cost: str


class AttemptRow(NamedTuple):
    """One attempt, with what the page says of it."""

    attempt: Attempt
    lasted: Duration
    nodes: Sequence[str]
    why: str
    result: str
    use: Use


def use_of(record: Record, now: Instant) -> Use:
    """What all of a record's attempts have used up to now."""
    total = measure([record], "queue", None, now, now).total
    cost = "" if total.cost is None else cost_text(Cost(total.cost, not total.unpriced_attempts))
    return Use(hours(total.amounts), cost)


def attempt_row(record: Record, attempt: Attempt, now: Instant) -> AttemptRow:
    blamed = attempt.blame.nodes if attempt.blame else ()
    return AttemptRow(
        attempt=attempt,
        lasted=max(0, (now if attempt.end is None else attempt.end) - attempt.start),
        nodes=sorted({pod.node for pod in attempt.pods if pod.node}.union(blamed)),
        why=why_it_ended(attempt),
        result=describe_result(attempt.result),
        use=use_of(replace(record, attempts=(attempt,)), now),
    )
