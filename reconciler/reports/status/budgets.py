"""What queues have spent of their budgets, from the records alone."""

from collections.abc import Collection, Iterable

from reconciler.model.quantities import Resources, add_into, total
from reconciler.model.records import Attempt, Records, used
from reconciler.model.times import Period, bounds


def spent_by(
    queues: Collection[str], flavor: str, period: Period, records: Records, attempts: Iterable[Attempt], now: int
) -> Resources:
    """What these queues have spent in the present period, in one flavor or in all. `attempts` are the open ones."""
    window, renames = bounds(period, now), records.renames()
    recorded = (records.queues[name] for name in queues)
    past = (use.of(flavor).spent.get(period) for each in recorded for use in (each.past, *each.former.values()))
    spent = total(each.amounts for each in past if each and each.since == window[0])
    for attempt in attempts:
        if renames.get(attempt.queue, attempt.queue) in queues and flavor in ("", attempt.flavor):
            add_into(spent, used(attempt, window, now))
    return spent
