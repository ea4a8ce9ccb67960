"""Usage: hours, cost, budgets and waits over time, by team, in all the records or in one month."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from reconciler.commands.shared.queue_choice import QueueChoice
from reconciler.model.phases import Phase
from reconciler.model.quantities import in_hours, is_accelerator, is_bytes
from reconciler.model.times import DAY, HOUR, bounds, format_instant
from reconciler.reports.money import money_text
from reconciler.reports.status.lineage import lineage
from reconciler.reports.text import by_interest
from reconciler.ui import addresses as to
from reconciler.ui.pages.usage.budgets import budget_rows
from reconciler.ui.pages.usage.ledger import Ledger, Use, added, by_day, by_hour
from reconciler.ui.pages.usage.over_time import OverTime, over_time, step_for
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html

_MOST_MONTHS = 36


class _Scope(NamedTuple):
    """All queues, or one with those below it."""

    queue: str
    members: frozenset[str]
    months: Mapping[str, tuple[int, int]]
    """The bounds of the present month, and of the latest in which they used anything. The latest is first."""


def addresses(reading: Reading, options: Options) -> Iterable[str]:
    return reading.cached(_views)


def render(reading: Reading, address: str, options: Options) -> bytes | None:
    if address not in reading.cached(_views):
        return None
    scope, month = reading.cached(_views)[address]
    window = scope.months[month] if month else (0, reading.now + 1)
    ledger = _within(reading.cached(by_day), scope, window)
    uses = {name: added(use for _, use in entries) for name, entries in ledger.items()}
    whole = added(uses.values())
    resources = _resources(whole)
    largest_first = sorted(uses, key=lambda name: (-uses[name].amounts.get(resources[0], 0), name))
    waiting = [job for job in reading.records.live.values() if job.phase is Phase.QUEUED and job.queue in scope.members]
    parents = {each.spec.parent for each in reading.records.queues.values() if each.spec.parent}
    flags = [*(("--queue", scope.queue) if scope.queue else ()), *(("--month", month) if month else ())]
    return html(
        "usage.html",
        reading,
        address,
        options,
        queue=scope.queue,
        above=lineage(reading.records, scope.queue)[:0:-1],
        parents=sorted(parents.intersection(scope.members) - {scope.queue}),
        month=month,
        months=scope.months,
        by_month={} if month else _by_month(ledger, scope),
        is_current=window[1] > reading.now,
        whole=whole,
        resources=resources,
        rows=[(name, uses[name]) for name in largest_first],
        chart=_chart(reading, scope, ledger, largest_first, window if month else None) if ledger else None,
        heights={
            "hours": lambda use: in_hours(resources[0], use.amounts.get(resources[0], 0)),
            "cost": lambda use: float(use.cost or 0),
        },
        budgets=[row for row in reading.cached(budget_rows) if row.queue in scope.members],
        waiting=[reading.now - job.first_seen for job in waiting],
        flags=flags,
        in_hours=in_hours,
        hours_name=_hours_name,
        money_text=money_text,
    )


def _views(reading: Reading) -> Mapping[str, tuple[_Scope, str]]:
    """The index of the scope and the month at each address. A removed queue is known only from what it used."""
    ledger, views = reading.cached(by_day), dict[str, tuple[_Scope, str]]()
    names = sorted({*reading.records.queues, *ledger} - {""})
    starts = {name: {bounds("month", start) for start, _ in entries} for name, entries in ledger.items()}
    for queue in ("", *names):
        choice = QueueChoice(reading.records, [queue] if queue else [])
        members = frozenset(name for name in ("", *names) if choice.select(name) is not None)
        windows = {bounds("month", reading.now)}.union(*(starts.get(name, ()) for name in members))
        latest = sorted(windows, reverse=True)[:_MOST_MONTHS]
        scope = _Scope(queue, members, {format_instant(window[0])[:7]: window for window in latest})
        views |= {to.usage(queue=queue, month=month): (scope, month) for month in ("", *scope.months)}
    return views


def _within(ledger: Ledger, scope: _Scope, window: tuple[int, int]) -> Ledger:
    found = {
        name: [each for each in ledger.get(name, ()) if window[0] <= each[0] < window[1]] for name in scope.members
    }
    return {name: entries for name, entries in found.items() if entries}


def _by_month(ledger: Ledger, scope: _Scope) -> dict[str, Use]:
    parts: dict[tuple[int, int], list[Use]] = {}
    for entries in ledger.values():
        for start, use in entries:
            parts.setdefault(bounds("month", start), []).append(use)
    return {month: added(parts.get(window, ())) for month, window in scope.months.items()}


def _resources(whole: Use) -> list[str]:
    """The resources that were used. The first is the one to draw: the most used accelerator, or else the CPUs."""
    used = [name for name in by_interest(whole.amounts) if whole.amounts[name]]
    accelerators = sorted(filter(is_accelerator, used), key=lambda name: -whole.amounts[name])
    return list(dict.fromkeys((*accelerators, *(name for name in used if name == "cpu"), *used))) or ["cpu"]


def _chart(
    reading: Reading, scope: _Scope, ledger: Ledger, largest_first: Sequence[str], month: tuple[int, int] | None
) -> OverTime:
    if month:
        return over_time(ledger, largest_first, "day", *month)
    first = min(start for entries in reading.cached(by_day).values() for start, _ in entries)
    step = step_for(reading.now - first)
    if step == "hour":
        ledger = _within(reading.cached(by_hour), scope, (0, reading.now + 1))
        first = min([reading.now - 11 * HOUR, *(start for entries in ledger.values() for start, _ in entries)])
    elif step == "day":
        first = min(first, reading.now - 6 * DAY)
    return over_time(ledger, largest_first, step, first, reading.now + 1)


def _hours_name(resource: str) -> str:
    known = {"nvidia.com/gpu": "GPU-hours", "cpu": "CPU-hours"}
    return known.get(resource, f"{resource} GiB-hours" if is_bytes(resource) else f"{resource} hours")
