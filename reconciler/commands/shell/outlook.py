"""What Git says of a session's chances: whether it could ever start, why it waits, and until when.

It decides from the snapshot on the status branch, since the user may have no right to see nodes or others' jobs.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from reconciler.analysis.forecast import forecast
from reconciler.cluster.observe.submissions import submission_view
from reconciler.commands.shared.absence import without_starts
from reconciler.commands.shared.offline import NoSnapshot, decide_from, stored_snapshot
from reconciler.commands.shared.polling import Polling
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.absence import Absence
from reconciler.model.jobs import Job
from reconciler.model.objects import BATCH_JOB, Manifest
from reconciler.model.phases import Action, Reason
from reconciler.model.plan import JobPlan
from reconciler.model.reasons import AWAITS_NODES, reason_text
from reconciler.model.snapshot import Snapshot
from reconciler.model.times import format_instant
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.checks import options_of
from reconciler.planning.policy import policy_of
from reconciler.reports.text import minute
from reconciler.scheduling.gates.budget import Budgets
from reconciler.scheduling.resource_quotas import never_fits
from reconciler.service.wiring import wall_clock
from reconciler.workloads.registry import adapter_of


class Outlook(NamedTuple):
    """How a session stands that has not been admitted."""

    text: str = ""
    """Why it waits and until when. Empty if nothing is known to be in its way."""
    gist: object = None
    """What of that is worth saying again when it changes. The amounts change with every other job."""
    never: str = ""
    """Why it could never start, if that is so."""


def outlook_of(job: Job, manifest: Manifest, polling: Polling, absence: Absence | None) -> Outlook:
    """The outlook of a session as of the last fetch. Its manifest need not have been created yet."""
    with suppress(NoSnapshot, BadSnapshot):
        decision = _decision(job, manifest, polling)
        row = decision.plan.jobs.get(job.id)
        return _of_a_wait(row, decision, absence) if row and row.action is Action.WAIT else Outlook()
    policy = policy_of(polling.specs(), Snapshot(), polling.store.pushed().records)
    return Outlook(never="; ".join(options_of(job, None, policy).problems))


def _decision(job: Job, manifest: Manifest, polling: Polling) -> Decision:
    """The decision from Git alone, with the session added if the stored snapshot does not have it yet."""
    dated, specs, now = stored_snapshot(polling.store), polling.specs(), wall_clock()
    snapshot = dated.snapshot
    if job.id not in snapshot.submissions and job.id not in snapshot.workloads:
        metadata = {"uid": job.name, "creationTimestamp": format_instant(now)} | manifest["metadata"]
        if submission := submission_view(adapter_of(BATCH_JOB), manifest | {"metadata": metadata}):
            submission = replace(submission, cluster=specs.queues[job.renderings[0].queue].cluster)
            snapshot = replace(snapshot, submissions={**snapshot.submissions, job.id: submission})
    return decide_from(specs, dated._replace(snapshot=snapshot), polling.store.pushed().records, now).decision


def _of_a_wait(row: JobPlan, decision: Decision, absence: Absence | None) -> Outlook:
    if _can_never_start(row, decision):
        return Outlook(never=row.message)
    text = f"{row.id} waits: {reason_text(row.reason, row.message).rstrip('.')}."
    estimate = without_starts(forecast(decision), absence).estimates.get(row.id)
    likely = f" Likely start: {minute(estimate.likely)} UTC." if estimate and estimate.likely else ""
    if estimate and estimate.start:
        expected = minute(estimate.start)
        return Outlook(f"{text} Expected start: {expected} UTC.{likely}", (row.reason, expected))
    if estimate and likely:
        return Outlook(f"{text} It has no expected start: {estimate.unknown.rstrip('.')}.{likely}", row.reason)
    unknown = f" Its start cannot be told: {estimate.unknown.rstrip('.')}." if estimate and estimate.unknown else ""
    return Outlook(text + unknown, row.reason)


def _can_never_start(row: JobPlan, decision: Decision) -> bool:
    """True if the session would wait even with the cluster to itself, and with every budget unspent."""
    if row.reason == Reason.INVALID_SPEC or (row.reason == Reason.UNSCHEDULABLE and AWAITS_NODES not in row.message):
        return True
    decided, policy = decision.jobs[row.id], decision.context.policy
    spec, pending, tree = decided.job.spec, decided.pending, policy.tree
    # A refusal that was stored before the reconciler saw this session may be out of date.
    if row.reason == Reason.REFUSED and spec and decision.context.records.find(row.id):
        return policy.verdict(spec, spec.renderings[0]).is_certain
    if pending is None:
        return False
    if row.reason == Reason.BUDGET_EXCEEDED:
        return all(map(Budgets(tree, [], {}, decision.context.now).explain, pending.options))
    return bool(tree.limits) and never_fits(pending, tree.limits)
