"""The values of the gauges for users, in the queues that limit or order them.

Anyone who may commit can make up a name, so only the largest users of each queue get series of their own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from reconciler.model.quantities import UNIT, is_accelerator
from reconciler.model.records import Records
from reconciler.reports.status.users import user_loads

MAX_USERS = 20
"""How many users of a queue are named. The others, and the jobs with no known user, are summed under an empty name."""


def user_gauges(records: Records) -> Iterator[tuple[str, str, list[str], Mapping[Any, float]]]:
    """The name, the meaning, the labels and the values of each gauge."""
    used: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    running, waiting, named = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[str]()
    for load in user_loads(records):
        queue = load.queue.name
        named[queue] += bool(load.user)
        user = load.user if named[queue] <= MAX_USERS else ""
        running[queue, user] += load.running
        waiting[queue, user] += load.waiting
        for resource, amount in load.used.items():
            if resource in ("cpu", "memory", *load.limit.max) or is_accelerator(resource):
                used[queue, user, resource] += amount / UNIT
    limits = {name: each.spec.per_user for name, each in records.queues.items() if each.spec.per_user}
    most = {(name, key): amount / UNIT for name, limit in limits.items() for key, amount in limit.max.items()}
    most_jobs = {(name,): limit.max_jobs for name, limit in limits.items() if limit.max_jobs}
    yield "user_used", "In cores, bytes or devices.", ["queue", "user", "resource"], used
    yield "user_running_jobs", "Jobs that hold resources.", ["queue", "user"], running
    yield "user_waiting_jobs", "Jobs that wait.", ["queue", "user"], waiting
    yield "queue_per_user_max", "In cores, bytes or devices.", ["queue", "resource"], most
    yield "queue_per_user_max_jobs", "How many jobs of one user may run.", ["queue"], most_jobs
