"""The decision about one job: one state goes in, and one value comes out."""

from dataclasses import replace

from reconciler.model.attention import disruption_warning
from reconciler.model.diagnostics import warning
from reconciler.model.phases import FINAL
from reconciler.planning.lifecycle.adoption import adopted, is_adopted_now
from reconciler.planning.lifecycle.deadlines import enforce_deadlines
from reconciler.planning.lifecycle.declared import reconcile_declared
from reconciler.planning.lifecycle.external import reconcile_submissions
from reconciler.planning.lifecycle.lost_nodes import reconcile_lost_nodes
from reconciler.planning.lifecycle.refused_pods import end_if_pods_are_refused
from reconciler.planning.lifecycle.run_notes import with_run_noted
from reconciler.planning.lifecycle.sessions import reconcile_session
from reconciler.planning.lifecycle.types import JobDecision, JobState
from reconciler.planning.lifecycle.undeclared import reconcile_undeclared
from reconciler.planning.lifecycle.unreachable import reconcile_unreachable
from reconciler.planning.lifecycle.workload import reconcile_workload, with_allocation
from reconciler.planning.policy import Policy


def decide_job(job: JobState, policy: Policy, now: int) -> JobDecision:
    """What is to happen to a job, short of what only the scheduler can say.

    The cluster comes before Git, because an outcome that is decided stands whatever the spec says. The clock comes
    after Git, because a commit may have moved the job's time limit.
    """
    decision = JobDecision(job, job.observed.record)
    if job.adoption and is_adopted_now(decision):
        return with_run_noted(_with_notify(adopted(decision, policy, now)), policy, now)
    decision = reconcile_unreachable(decision, policy, now)
    decision = reconcile_workload(decision, policy, now)
    decision = reconcile_submissions(decision, policy, now)
    if job.spec:
        decision = reconcile_declared(decision, job.spec, policy, now)
    else:
        decision = reconcile_undeclared(decision, policy, now)
    decision = end_if_pods_are_refused(decision, now)
    decision = enforce_deadlines(decision, policy, now)
    decision = reconcile_session(decision, policy, now)
    decision = reconcile_lost_nodes(decision, policy, now)
    decision = with_run_noted(_with_notify(decision), policy, now)
    return with_allocation(_with_disruption_warning(decision), policy, now)


def _with_notify(decision: JobDecision) -> JobDecision:
    """Copy the spec's `notify` to the record. One whose end is recorded has nothing more to tell, and is left alone."""
    record, spec = decision.record, decision.job.spec
    if record is None or spec is None or record.notify == spec.notify:
        return decision
    if record.phase in FINAL and record == decision.job.observed.recorded:
        return decision
    return decision.with_record(replace(record, notify=spec.notify))


def _with_disruption_warning(decision: JobDecision) -> JobDecision:
    """Warn of a job that keeps being disrupted. It is never ended for that, since the fault is not its own."""
    record, spec = decision.record, decision.job.spec
    message = disruption_warning(record) if record else ""
    if not (record and message):
        return decision
    return decision.with_diagnostic(warning(record.file or ".", spec.line if spec else 1, message))
