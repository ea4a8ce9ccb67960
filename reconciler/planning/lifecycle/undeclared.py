"""A job that has no usable spec in Git. It is dropped or stopped only if it was removed on purpose, and else frozen."""

from dataclasses import replace

from reconciler.model.phases import FINAL, Action, Cause, Phase, Reason
from reconciler.model.records import Record
from reconciler.model.stamps import Mark
from reconciler.planning.lifecycle.attempts.runs import run_before
from reconciler.planning.lifecycle.external import reconcile_external_record
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import stopped
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Wait

_REMOVED = Mark(Phase.TERMINATED, Cause.REMOVED, "it was removed from Git")


def reconcile_undeclared(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Act on a job that was removed, is frozen by a mistake, or was submitted outside Git."""
    job, record, missing = decision.job, decision.record, decision.job.missing
    if decision.submission:
        return decision
    if record is None:
        is_shown = missing.is_listed and decision.row is None
        return (
            decision.showing_wait("", Wait(Reason.INVALID_SPEC, missing.frozen_because), {}) if is_shown else decision
        )
    if record.phase in FINAL:
        # A finished job that is no longer declared is shown for the last time in the pass that sees it end.
        is_shown = missing.is_listed or record is not job.observed.recorded
        return decision.showing(record) if is_shown and decision.row is None else decision
    if record.submitted:
        return reconcile_external_record(decision, record, policy, now)
    # The suspects are kept even if nothing is done in this pass, as the next can no longer tell which files changed.
    record = replace(record, frozen_by=missing.suspects)
    decision = decision.with_record(record)
    if missing.damage:
        decision = decision.with_diagnostic(missing.damage)
    if decision.row:
        return decision
    if missing.frozen_because:
        return _frozen(decision, record, missing.frozen_because)
    return _removed(decision, record, policy)


def _frozen(decision: JobDecision, record: Record, why: str) -> JobDecision:
    if record.phase is not Phase.QUEUED:
        return decision.showing(record, message=f"it goes on as it is, because {why}")
    decision = decision.with_record(replace(record, reason=Reason.INVALID_SPEC, message=""))
    return decision.showing_wait(record.queue, Wait(Reason.INVALID_SPEC, why), {})


def _removed(decision: JobDecision, record: Record, policy: Policy) -> JobDecision:
    """Drop a job that waits, and treat one that runs as its queue's `onRemove` says."""
    if record.phase is Phase.QUEUED:
        # A run that never started is forgotten, but nothing that ran: a revert must not run that again.
        ended = replace(record, phase=_REMOVED.phase, reason=_REMOVED.reason, message=_REMOVED.message)
        decision = decision.showing(record, Action.STOP, _REMOVED.reason, "it was removed from Git, and is dropped")
        return decision.with_record(run_before(record) or (ended if record.attempts else None))
    workload, queue = decision.job.observed.workload, policy.queues.get(record.queue)
    if workload and queue and queue.on_remove == "stop":
        return stopped(decision.showing(record), record, workload, _REMOVED)
    decision = decision.with_record(replace(record, removed=True))
    return decision.showing(record, message="it was removed from Git, and is left to finish")
