"""Sessions whose client has fallen silent, and what is left of those that have ended.

The time limit needs no client. These rules only give the GPUs of a session that is not kept back sooner.
"""

from dataclasses import replace

from reconciler.model.phases import FINAL, Action, Cause, Phase, Reason
from reconciler.model.plan import SyncStep
from reconciler.model.records import Record
from reconciler.model.sessions import ABANDONED_AFTER, HEARTBEAT_EVERY, SILENT_AFTER
from reconciler.model.snapshot import Submission, Workload
from reconciler.model.stamps import Mark
from reconciler.model.times import Instant, format_instant
from reconciler.planning.lifecycle.attempts.observe import is_recorded
from reconciler.planning.lifecycle.pending import waiting
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import is_stoppable, stopped
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Wait

_TIME_TO_ANSWER = 2 * HEARTBEAT_EVERY
"""What a client has left once it is found silent. It may only have been the API server that was away."""


def reconcile_session(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Apply the rules for sessions. The decision about any other job is returned as it is."""
    record, workload = decision.record, decision.job.observed.workload
    if record is None or not record.session:
        return decision
    if decision.job.observed.unreachable:
        # Its client cannot reach the cluster either, so it gets its time to answer once the outage is over.
        return decision.with_record(replace(record, silent_since=None)) if record.silent_since else decision
    if decision.submission:
        return _while_waiting(decision, record, decision.submission, policy, now)
    if workload is None or workload.ref.uid != record.submitted:
        return decision
    if record.phase in FINAL:
        return _after_its_end(decision, record, workload, policy)
    if decision.job.observed.charge and is_stoppable(decision, workload):
        return _while_running(decision, record, workload, now)
    return decision


def _while_waiting(decision: JobDecision, record: Record, session: Submission, policy: Policy, now: int) -> JobDecision:
    """Pass over a session whose client is silent, and delete it if the client stays so."""
    decision, ends = _with_silence(decision, record, session.heartbeat, now)
    if ends is None or session.heartbeat is None:
        return decision
    silent, pending = _silence(session.heartbeat), decision.pending
    decision = decision._replace(pending=None, upcoming=None)
    if ends <= now:
        step = SyncStep("delete", session.ref, "the session was abandoned while it waited", cluster=session.cluster)
        return decision.with_step(step).showing(record, Action.STOP, Cause.ABANDONED, silent)
    if pending is None:
        return decision
    wait = Wait(Reason.UNATTENDED, f"{silent}. It keeps its place until {format_instant(ends)}")
    return waiting(decision, pending.options[0], wait, policy)


def _while_running(decision: JobDecision, record: Record, workload: Workload, now: int) -> JobDecision:
    """Say that a session's client is silent, and stop the session if the client stays so."""
    decision, ends = _with_silence(decision, record, workload.heartbeat, now)
    if ends is None or workload.heartbeat is None:
        return decision
    silent = _silence(workload.heartbeat)
    if ends <= now:
        return stopped(decision, record, workload, Mark(Phase.TERMINATED, Cause.ABANDONED, silent))
    if record.message or not (decision.record and decision.row and decision.row.action is Action.NONE):
        return decision
    message = f"{silent}. It is ended at {format_instant(ends)}, unless `reconciler exec` returns to it"
    record = replace(decision.record, message=message)
    return decision.with_record(record).showing(record)


def _with_silence(
    decision: JobDecision, record: Record, heartbeat: Instant | None, now: int
) -> tuple[JobDecision, Instant | None]:
    """The decision with a silence noted in its record, and the time at which that silence ends the session."""
    if heartbeat is None or now < heartbeat + SILENT_AFTER:
        decision = decision.with_record(replace(record, silent_since=None)) if record.silent_since else decision
        return decision.waking_at(heartbeat + SILENT_AFTER) if heartbeat else decision, None
    since = record.silent_since if record.silent_since and heartbeat < record.silent_since else now
    ends = max(heartbeat + ABANDONED_AFTER, since + _TIME_TO_ANSWER)
    decision = decision.with_record(replace(record, silent_since=since))
    return decision.waking_at(ends) if now < ends else decision, ends


def _silence(heartbeat: Instant) -> str:
    return f"its client has been silent since {format_instant(heartbeat)}"


def _after_its_end(decision: JobDecision, record: Record, workload: Workload, policy: Policy) -> JobDecision:
    """Delete a session once its outcome is pushed. A Job that was suspended never finishes, so no TTL would."""
    if workload.held or workload.deleted is not None or policy.halted or not is_recorded(record, workload):
        return decision
    if decision.steps or decision.job.observed.charge:
        return decision
    return decision.with_step(SyncStep("delete", workload.ref, "the session has ended", cluster=workload.cluster))
