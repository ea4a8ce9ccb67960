"""The jobs that run in a reservation of their own queue. They are guaranteed by it, and take nothing of any `min`."""

from collections.abc import Iterable, Sequence

from reconciler.model.pods import Amounts
from reconciler.model.quantities import Resources, add_into, is_accelerator
from reconciler.model.reservations import Window
from reconciler.scheduling.types import Allocation


def with_insiders(allocations: Sequence[Allocation], windows: Iterable[Window], now: int) -> list[Allocation]:
    """The allocations, in which each that an open window holds whole has that window's name as its `reservation`.

    Reserved resources go first to the jobs that needed them to start, and then to the oldest.
    """
    inside: dict[str, str] = {}
    booked = [window for window in windows if window.queues and window.is_open(now)]
    whole = frozenset[str]().union(*(window.nodes for window in booked if not window.resources))
    for window in sorted(booked, key=lambda each: (bool(each.resources), len(each.nodes), each.name)):
        nodes, left = window.nodes - whole if window.resources else window.nodes, dict(window.resources)
        own = (job for job in allocations if job.queue in window.queues and not (job.terminating or job.opportunistic))
        for job in sorted(own, key=lambda job: (job.preemptible, job.start, job.id)):
            places = _deciding_nodes(job)
            if job.id in inside or not places or not places <= nodes:
                continue
            if not window.resources or is_within(left, job.requests):
                inside[job.id] = window.name
            add_into(left, {name: job.requests.get(name, 0) for name in left}, -1)
    return [job._replace(reservation=inside[job.id]) if job.id in inside else job for job in allocations]


def is_within(amounts: Resources, requests: Resources) -> bool:
    """Whether reserved amounts hold a job. As with a queue's `min`, accelerators alone decide where it asks for one."""
    asked = [name for name in amounts if requests.get(name)]
    deciding = [name for name in asked if is_accelerator(name)] or asked
    return bool(deciding) and all(requests[name] <= amounts[name] for name in deciding)


def has_accelerators(cost: Amounts) -> bool:
    return any(amount and is_accelerator(name) for name, amount in cost)


def _deciding_nodes(job: Allocation) -> set[str]:
    """The nodes of a job's pods with accelerators, or of all its pods if it has none. A launcher may be anywhere."""
    with_accelerators = {each.node for each in job.assignments if has_accelerators(each.cost)}
    return with_accelerators or {each.node for each in job.assignments}
