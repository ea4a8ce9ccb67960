"""Finds the jobs that a change evicts by a Reservation which no owner has to review.

Only a repository with no `platformPaths` can have one, since any file outside the teams' folders counts there.
"""

import math
from collections.abc import Iterator

from reconciler.commands.permissions.alterations import Alteration, Comparison
from reconciler.model.plan import Plan

_EVICTS = "evicts it by a Reservation that no platformPaths give an owner"


def evicted_by_reservations(comparison: Comparison, before: Plan, after: Plan) -> Iterator[Alteration]:
    """The running jobs that such a Reservation evicts, and that would otherwise have gone on for longer."""
    due = {job.id: job.evicted_at for row in before.reservations for job in row.in_the_way if job.evicted_at}
    for row in after.reservations:
        file, line = row.reservation.file, row.reservation.line
        if file in comparison.touched and file not in comparison.platform_files:
            for job in row.in_the_way:
                if job.evicted_at and job.evicted_at < due.get(job.id, math.inf):
                    yield Alteration(file, line, job.id, _EVICTS, frozenset([after.jobs[job.id].queue]))
