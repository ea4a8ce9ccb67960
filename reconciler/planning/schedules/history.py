"""Keeps what is left of past times from growing with how often a schedule fires."""

from collections.abc import Collection, Iterable

from reconciler.model.schedules import parse_time_name
from reconciler.model.times import Instant

KEPT_TIMES = 24
"""Of how many of a schedule's latest times the finished workloads are kept, and the status anchor has the runs."""


def of_older_times(ids: Iterable[str], schedules: Collection[str]) -> set[str]:
    """Those of the jobs that are times of these schedules, and not among the latest of them."""
    if not schedules:
        return set()
    times: dict[str, dict[Instant, list[str]]] = {}
    for job_id in ids:
        parsed = parse_time_name(job_id)
        if parsed and parsed[0] in schedules:
            times.setdefault(parsed[0], {}).setdefault(parsed[1], []).append(job_id)
    return {job_id for own in times.values() for time in sorted(own)[:-KEPT_TIMES] for job_id in own[time]}
