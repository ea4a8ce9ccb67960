"""Each queue's use by flavor, from the records alone, for `status` and the dashboard."""

from collections.abc import Iterable

from reconciler.model.phases import Phase
from reconciler.model.plan import FlavorUse
from reconciler.model.quantities import add_into
from reconciler.model.queues import flavors_to_show
from reconciler.model.records import Attempt, Record, Records
from reconciler.reports.status.lineage import lineage


def use_by_flavor(records: Records, attempts: Iterable[Attempt]) -> dict[str, list[FlavorUse]]:
    """What these open attempts hold in each flavor of each queue, with the queues below it."""
    used: dict[str, dict[str, dict[str, int]]] = {name: {} for name in records.queues}
    renames = records.renames()
    for attempt in attempts:
        if attempt.flavor:
            for name in lineage(records, renames.get(attempt.queue, attempt.queue)):
                add_into(used[name].setdefault(attempt.flavor, {}), attempt.requests)
    uses = {}
    for name, own in used.items():
        quotas = flavors_to_show([records.queues[each].spec for each in lineage(records, name)], own)
        uses[name] = [FlavorUse(each, own.get(each.name, {}), own.get(each.name, {})) for each in quotas]
    return uses


def flavor_of(record: Record) -> str:
    """The flavor that a job runs in, or ran in last. One that waits has none yet."""
    last = record.attempts[-1] if record.attempts else None
    return last.flavor if last and last.run == record.run and record.phase is not Phase.QUEUED else ""
