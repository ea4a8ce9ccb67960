"""What each user holds and waits for, by the records. `status`, the dashboard and the metrics all show these sums."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from reconciler.model.phases import Phase
from reconciler.model.quantities import add_into, format_quantity, format_resources, is_accelerator
from reconciler.model.queues import PerUser, Queue
from reconciler.model.records import Record, Records
from reconciler.model.users import user_key, user_of
from reconciler.reports.status.lineage import lineage
from reconciler.reports.text import amounts, by_interest

UNKNOWN_USER = "(unknown)"


@dataclass(slots=True)
class UserLoad:
    """The jobs of one user in a queue that tells users apart, and in the queues below it."""

    queue: Queue
    user: str
    """It is "" for the jobs with no known user."""
    running: int = 0
    waiting: int = 0
    used: dict[str, int] = field(default_factory=dict)

    @property
    def limit(self) -> PerUser:
        return self.queue.per_user if self.user and self.queue.per_user else PerUser()


def user_loads(records: Records) -> list[UserLoad]:
    """A load for each user of each queue that limits or orders its users. Within a queue, the largest comes first."""
    counted_in = _counting_queues(records)
    if not counted_in:
        return []
    loads: dict[tuple[str, str], UserLoad] = {}
    for job in records.live.values():
        user = user_of(job)
        for queue in counted_in.get(job.queue, ()):
            key = queue.name, user_key(user)
            load = loads.get(key) or loads.setdefault(key, UserLoad(queue, user))
            # Of two spellings the same one is shown each time, so that a metric keeps its label.
            load.user = min(load.user, user)
            if job.attempts and job.attempts[-1].end is None:
                load.running += 1
                add_into(load.used, job.attempts[-1].requests)
            elif job.phase is Phase.QUEUED:
                load.waiting += 1
    return sorted(loads.values(), key=_largest_first)


def _counting_queues(records: Records) -> dict[str, list[Queue]]:
    """For each name of a queue, the queues in which its jobs count for their users. One with none is left out."""
    counting: dict[str, list[Queue]] = {}
    for name, record in records.queues.items():
        above = (records.queues[each].spec for each in lineage(records, name))
        if queues := [each for each in above if each.per_user or (each.name == name and each.tells_users_apart)]:
            counting |= dict.fromkeys((name, *record.former), queues)
    return counting


def _largest_first(load: UserLoad) -> tuple[object, ...]:
    accelerators = sum(amount for name, amount in load.used.items() if is_accelerator(name))
    return load.queue.name, -accelerators, -load.used.get("cpu", 0), -load.running, -load.waiting, load.user


def are_users_shown(records: Records, jobs: Iterable[Record]) -> bool:
    """Whether a list of these jobs gets a column for users: if a queue tells users apart, or the jobs have several."""
    if any(record.spec.tells_users_apart for record in records.queues.values()):
        return True
    return len({user_key(user_of(job)) for job in jobs} - {""}) > 1


def load_cells(load: UserLoad) -> tuple[str, ...]:
    """The user, the queue, what is in use, and the numbers of running and waiting jobs, each with its limit."""
    most, most_jobs = load.limit.max, load.limit.max_jobs
    uses = (
        f"{format_quantity(name, load.used.get(name, 0))} of {amounts({name: most[name]})}"
        for name in by_interest(most)
    )
    running = f"{load.running:,}" if most_jobs is None else f"{load.running:,} of {most_jobs:,}"
    in_use = ", ".join(uses) or amounts(load.used)
    return load.user or UNKNOWN_USER, load.queue.name, in_use, running, f"{load.waiting:,}"


def load_json(load: UserLoad) -> dict[str, Any]:
    return {
        "user": load.user or None,
        "queue": load.queue.name,
        "running": load.running,
        "waiting": load.waiting,
        "used": format_resources(load.used),
        "max": format_resources(load.limit.max),
        "maxJobs": load.limit.max_jobs,
    }
