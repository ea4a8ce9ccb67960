"""`usage`: resource-hours from the records alone. Finished ones are streamed, so history need not fit in memory."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import chain

from reconciler.commands.shared.offline import finished_records
from reconciler.commands.shared.queue_choice import QueueChoice
from reconciler.commands.shared.time_flags import MONTH, instant_of
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.jobs import namespace_of
from reconciler.model.quantities import add_into
from reconciler.model.records import Attempt, Record, Span, author_of, spans
from reconciler.model.times import bounds, format_instant, overlap
from reconciler.model.users import user_during, user_key
from reconciler.reports.status.usage import Subtotal, Usage
from reconciler.service.wiring import open_records, wall_clock

LABEL = "label:"
"""What comes before a label's key in `--by`."""
GROUPINGS = ("queue", "namespace", "job", "flavor", "user", "author")


def read_usage(
    repo: str,
    ref: str | None,
    by: str,
    *,
    since: str | None,
    until: str | None,
    month: str | None,
    simulated: bool,
    queues: Collection[str],
) -> tuple[Usage, Unreachable | None]:
    """What jobs have used in a window of time, and the Git outage if that rests on an earlier fetch.

    With `queues`, only what ran in or below one of them counts.
    """
    now = wall_clock()
    window = _window(since, until, month, now)
    if by not in GROUPINGS and not re.fullmatch(rf"{LABEL}[\w./-]+", by):
        raise UsageError(f'--by "{by}" is not supported. Write {", ".join(GROUPINGS)} or {LABEL}KEY.')
    with open_records(repo, ref, simulated=simulated) as (source, store, simulated):
        if store.pushed().commit is None:
            raise UsageError("There are no records yet. `reconciler apply` or `run` writes them. Check --repo.")
        records = store.pushed().records
        choice = QueueChoice(records, queues)
        jobs = chain(records.live.values(), finished_records(store))
        usage = measure(jobs, by, *window, now, choice.select)
    choice.check()
    return usage._replace(simulated=simulated), source.outage


def _window(since: str | None, until: str | None, month: str | None, now: int) -> tuple[int | None, int]:
    """The start and end that the flags stand for. The start is None if all history counts."""
    if month is not None:
        if since or until or not MONTH.fullmatch(month):
            raise UsageError("--month takes a month such as 2026-11, and stands for both --since and --until.")
        return bounds("month", instant_of("--month", month))
    start, end = instant_of("--since", since) if since else None, instant_of("--until", until) if until else now
    if start is not None and start >= end:
        raise UsageError(
            f"The window from {format_instant(start)} to {format_instant(end)} is empty. "
            "--until is the first instant that is left out. For one month, use --month."
        )
    return start, end


def measure(
    records: Iterable[Record],
    by: str,
    since: int | None,
    until: int,
    now: int,
    queue_of: Callable[[str], str | None] = lambda queue: queue,
) -> Usage:
    """Add up what the records' attempts used between `since` and `until`, in groups.

    `queue_of` gives the name under which a queue's use counts, or None to leave that queue out.
    """
    attempts = Counter[str]()
    amounts: dict[str, dict[str, int]] = {}
    spellings: dict[str, str] = {}
    for record in records:
        for attempt in record.attempts:
            keys = set()
            for span in spans(attempt, now):
                queue, seconds = queue_of(span.queue), overlap(span.start, span.end, (since or 0, until))
                if queue is not None and seconds:
                    key = _key(by, record, attempt, span._replace(queue=queue))
                    if by == "user":
                        key = spellings.setdefault(user_key(key), key)
                    add_into(amounts.setdefault(key, {}), span.requests, seconds)
                    keys.add(key)
            attempts.update(keys)
    return Usage(since, until, by, [Subtotal(key, attempts[key], amounts[key]) for key in sorted(amounts)])


def _key(by: str, record: Record, attempt: Attempt, span: Span) -> str:
    if by.startswith(LABEL):
        labels = record.labels if span.labels is None else span.labels
        return labels.get(by.removeprefix(LABEL), "")
    if by == "flavor":
        return attempt.flavor
    if by == "user":
        return user_during(record, attempt, span)
    namespace = namespace_of(record.id)
    return {"queue": span.queue, "namespace": namespace, "job": record.id, "author": author_of(record, attempt)}[by]
