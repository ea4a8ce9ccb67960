"""`usage`: hours and cost from the records alone. Finished ones are streamed, so history need not fit in memory."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain

from reconciler.commands.shared.offline import finished_records
from reconciler.commands.shared.queue_choice import QueueChoice
from reconciler.commands.shared.time_flags import MONTH, instant_of
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.jobs import namespace_of
from reconciler.model.money import cost_of, is_priced, total_cost
from reconciler.model.quantities import Resources, add_into, total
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
    by: Sequence[str],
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
    keys = _keys(by)
    with open_records(repo, ref, simulated=simulated) as (source, store, simulated):
        if store.pushed().commit is None:
            raise UsageError("There are no records yet. `reconciler apply` or `run` writes them. Check --repo.")
        records = store.pushed().records
        choice = QueueChoice(records, queues)
        jobs = chain(records.live.values(), finished_records(store))
        usage = measure(jobs, ",".join(keys), *window, now, choice.select)
    choice.check()
    return usage._replace(simulated=simulated), source.outage


def _keys(flags: Sequence[str]) -> list[str]:
    """The keys that each `--by` gives, alone or joined by commas. One that is given twice counts once."""
    keys = list(dict.fromkeys(key.strip() for flag in flags for key in flag.split(",")))
    for key in keys:
        if key not in GROUPINGS and not re.fullmatch(rf"{LABEL}[\w./-]+", key):
            choices = f"{', '.join(GROUPINGS)} or {LABEL}KEY"
            raise UsageError(f'--by "{key}" is not supported. Write {choices}, or several joined by commas.')
    return keys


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

    `by` has one key, or several joined by commas.
    `queue_of` gives the name under which a queue's use counts, or None to leave that queue out.
    """
    keys = by.split(",")
    groups: dict[tuple[str, ...], _Sum] = defaultdict(_Sum)
    whole, spellings = _Sum(), dict[str, str]()
    for record in records:
        for attempt in record.attempts:
            parts: dict[tuple[str, ...], dict[str, int]] = {}
            for span in spans(attempt, now):
                queue, seconds = queue_of(span.queue), overlap(span.start, span.end, (since or 0, until))
                if queue is not None and seconds:
                    values = {key: _key(key, record, attempt, span._replace(queue=queue)) for key in keys}
                    if "user" in values:
                        values["user"] = spellings.setdefault(user_key(values["user"]), values["user"])
                    add_into(parts.setdefault(tuple(values.values()), {}), span.requests, seconds)
            for group, used in parts.items():
                groups[group].add(attempt, used)
            if parts:
                whole.add(attempt, total(parts.values()))
    subtotals = [groups[group].subtotal(group) for group in sorted(groups)]
    return Usage(since, until, tuple(keys), subtotals, whole.subtotal(()))


class _Sum:
    """Adds up one row. Use is kept apart by price, so that whole numbers are added and each price is applied once."""

    def __init__(self) -> None:
        self._attempts = self._unpriced_attempts = 0
        self._used: dict[tuple[str, float | None], int] = defaultdict(int)

    def add(self, attempt: Attempt, used: Resources) -> None:
        prices = attempt.prices.of(attempt.flavor) if attempt.prices else {}
        self._attempts += 1
        self._unpriced_attempts += not is_priced(used, prices)
        for resource, amount in used.items():
            self._used[resource, prices.get(resource)] += amount

    def subtotal(self, keys: tuple[str, ...]) -> Subtotal:
        parts = self._used.items()
        costs = (cost_of({name: amount}, {name: price}) for (name, price), amount in parts if price is not None)
        unpriced = {name: amount for (name, price), amount in parts if price is None}
        amounts = total({name: amount} for (name, _), amount in parts)
        return Subtotal(keys, self._attempts, amounts, total_cost(costs).amount, self._unpriced_attempts, unpriced)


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
