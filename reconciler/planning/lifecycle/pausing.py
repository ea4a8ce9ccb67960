"""A job whose spec says `state: paused`: its attempt is ended, and its run waits until it is released.

A pause is a mark that queues the job again, as an eviction is. So it is carried through whatever Git says afterwards,
and the next attempt waits for the last one's pods like any other.
"""

from reconciler.model.jobs import Job
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.records import Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Mark
from reconciler.planning.lifecycle.attempts.runs import is_edited
from reconciler.planning.lifecycle.checks import options_of
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import stopped
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Wait

_PAUSED = Mark(Phase.QUEUED, Cause.PAUSED, "its spec says state: paused")


def paused(decision: JobDecision, spec: Job, record: Record, workload: Workload, policy: Policy) -> JobDecision:
    """End a running attempt for a pause, with a warning if no further attempt could follow as things are."""
    decision = stopped(decision, record, workload, _PAUSED)
    options = options_of(spec, record, policy)
    if not options.usable:
        return decision.with_warning(f"once paused, it cannot go on as it is: {options.problems[0]}")
    if is_edited(spec, record) and is_edited(spec, decision.job.observed.recorded):
        return decision.with_warning("once paused, it cannot go on: the spec that its run started with cannot be had")
    return decision


def wait_for_release(spec: Job) -> Wait:
    """Why a held or paused job waits. A time of a schedule is released under the schedule's name."""
    if spec.state == "held":
        return Wait(Reason.JOB_HELD, "its spec says state: held")
    return Wait(Reason.JOB_PAUSED, f"{_PAUSED.message}. To let it go on: reconciler release {spec.time_of or spec.id}")
