"""The waiting jobs in the order in which they are expected to start, each with the reason that `explain` gives."""

from math import inf
from typing import NamedTuple

from reconciler.model.phases import Action, Phase
from reconciler.model.plan import Estimate, JobPlan, row_of
from reconciler.model.reasons import reason_text
from reconciler.reports.parts import next_pass
from reconciler.ui.reading import Reading


class Upcoming(NamedTuple):
    """A waiting job, or the trial of a matrix that is next to start."""

    row: JobPlan
    why: str
    estimate: Estimate | None
    matrix: str
    others: int
    """How many further trials of its matrix wait."""

    @property
    def starts_now(self) -> bool:
        return self.row.action is Action.START


def upcoming(reading: Reading) -> list[Upcoming]:
    """The index of the recorded jobs that wait, the next to start first."""
    plan, live = reading.plan, reading.records.live
    rows = [plan.jobs.get(job.id) or row_of(job) for job in live.values() if job.phase is Phase.QUEUED]

    def order(row: JobPlan) -> tuple[bool, float, int, str]:
        estimate = plan.estimates.get(row.id) or Estimate(0, None)
        return row.action is not Action.START, estimate.start or inf, estimate.position, row.id

    lines: dict[str, list[JobPlan]] = {}
    for row in sorted(rows, key=order):
        lines.setdefault(live[row.id].parent or row.id, []).append(row)
    return [
        Upcoming(
            row, reason_text(row.reason, next_pass(row)), plan.estimates.get(row.id), live[row.id].parent, len(rest)
        )
        for row, *rest in lines.values()
    ]
