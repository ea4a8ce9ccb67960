"""The Overview: what is free, what needs attention, what runs next and why, and which queues borrow."""

from collections import Counter
from collections.abc import Iterable

from reconciler.model.phases import Phase
from reconciler.reports.reservations import what_it_takes, who_may_use
from reconciler.reports.status.records import since_of
from reconciler.ui.addresses import OVERVIEW
from reconciler.ui.capacity import pools
from reconciler.ui.pages.overview.attention import attention
from reconciler.ui.pages.overview.queues import queue_rows
from reconciler.ui.pages.overview.recent import last_day
from reconciler.ui.pages.overview.upcoming import upcoming
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html


def addresses(reading: Reading, options: Options) -> Iterable[str]:
    return [OVERVIEW]


def render(reading: Reading, address: str, options: Options) -> bytes | None:
    if address != OVERVIEW:
        return None
    phases = Counter(job.phase for job in (*reading.records.live.values(), *reading.cached(last_day)))
    coming = [row for row in reading.plan.reservations if not row.reservation.is_over(reading.now)]
    return html(
        "overview.html",
        reading,
        address,
        options,
        phases={phase.value: phases[phase] for phase in Phase},
        pools=reading.cached(pools),
        attention=reading.cached(attention),
        upcoming=reading.cached(upcoming),
        ended=[(job, since_of(job)) for job in reading.cached(last_day)[:6]],
        matrices=list(dict.fromkeys(job.parent for job in reading.cached(last_day) if job.trial and job.parent)),
        queues=reading.cached(queue_rows),
        reservations=[(row, what_it_takes(row.reservation), who_may_use(row.reservation)) for row in coming],
    )
