"""What an uninstall means for each job. This only reads, so the dry run and the real one both use it."""

from collections.abc import Iterator, Mapping

from reconciler.cluster.execute.uninstall import Owned, disruption_budgets, kept_logs, owned_workloads
from reconciler.commands.uninstall.kubectl import Kubectl
from reconciler.model.objects import FINALIZER, Manifest, dig, ref_of
from reconciler.model.phases import FINAL, Action, Phase
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.attempts.observe import is_recorded
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.reports.uninstall import Consequences, DeletedBudget, Held, Suspended, Unlimited, Waiting
from reconciler.service.reconciler import Reconciler
from reconciler.workloads.run_options import own_deadline


def consequences_of(reconciler: Reconciler, owner: str, kubectl: Kubectl) -> Consequences:
    """The consequences as the clusters are now, if no step of the next pass is taken. Raises ReconcilerError."""
    decision = reconciler.decision()
    apis = {key: cluster.api for key, cluster in reconciler.fleet.clusters().items()}
    owned = {key: owned_workloads(api, owner) for key, api in apis.items()}
    manifests = {each.manifest["metadata"]["uid"]: each.manifest for found in owned.values() for each in found}
    jobs = [job for _, job in sorted(decision.jobs.items())]
    budgets = (DeletedBudget(ref, key) for key, api in apis.items() for ref in disruption_budgets(api, owner))
    return Consequences(
        held=sorted(_held(owned, decision), key=lambda each: (each.cluster, str(each.ref))),
        unlimited=list(filter(None, (_unlimited(job, manifests) for job in jobs))),
        waiting=list(filter(None, map(_waiting, jobs))),
        schedules=[Waiting(row.id, row.record.queue, row.next) for row in decision.plan.schedules if row.next],
        suspended=sorted(_suspended(decision, kubectl)),
        budgets=sorted(budgets, key=lambda each: (each.cluster, str(each.ref))),
        kept_logs=sum(len(kept_logs(api, owner)) for api in apis.values()),
    )


def _held(owned: Mapping[str, list[Owned]], decision: Decision) -> Iterator[Held]:
    """Every workload with the finalizer. One whose pod is still terminating has not ended."""
    ended = {
        workload.ref.uid
        for job_id, workload in decision.context.given.workloads.items()
        if job_id in decision.jobs and is_recorded(decision.jobs[job_id].record, workload)
        if not any(pod.terminating for pod in workload.pods)
    }
    for cluster, workloads in owned.items():
        for kind, manifest in workloads:
            if FINALIZER in (dig(manifest, "metadata", "finalizers") or ()):
                ref = ref_of(kind, manifest)
                yield Held(ref, cluster, has_ended=ref.uid in ended)


def _unlimited(job: JobDecision, manifests: Mapping[str, Manifest]) -> Unlimited | None:
    """The job, if it runs under a time limit that only the reconciler enforces."""
    _, record, workload, *_ = job.job.observed
    if not (record and workload and record.phase in (Phase.STARTING, Phase.RUNNING)):
        return None
    stamp = workload.stamp
    if stamp.time_limit is None or stamp.skipped_line or workload.ref.uid not in manifests:
        return None
    # Only the spec counts: a limit in Kueue's label is enforced by nobody once Kueue is gone.
    deadline = own_deadline({"spec": manifests[workload.ref.uid].get("spec")})
    if deadline is not None and deadline <= stamp.time_limit:
        return None
    return Unlimited(job.job.id, workload.created + stamp.time_limit, deadline)


def _waiting(job: JobDecision) -> Waiting | None:
    """The job, if Git declares a run or an attempt of it that has yet to start."""
    spec, record, row = job.job.spec, job.record, job.row
    if row is None or row.action is Action.ADOPT or job.submission or (record and record.submitted and not spec):
        return None
    if spec is None and record is None:
        return None
    is_to_run_again = spec and record and spec.run > record.run and spec.state != "stopped"
    is_queued = record.phase is Phase.QUEUED if record else row.action is Action.WAIT
    if is_queued or is_to_run_again or _is_being_requeued(job):
        return Waiting(row.id, row.queue)
    return None


def _is_being_requeued(job: JobDecision) -> bool:
    """True if the job's attempt has been told to stop, and another was to follow."""
    workload, record = job.job.observed.workload, job.record
    if not (workload and workload.mark and record):
        return False
    return workload.mark.phase is Phase.QUEUED and record.phase not in FINAL


def _suspended(decision: Decision, kubectl: Kubectl) -> Iterator[Suspended]:
    """The submissions that wait in our queues' namespaces, and those that were suspended again to wait once more."""
    places = {(queue.cluster, queue.namespace) for queue in decision.context.policy.queues.values()}
    for each in decision.context.given.submissions.values():
        if each.suspended and (each.cluster, each.ref.namespace) in places:
            start = "" if each.session else kubectl.start(each.ref, each.cluster, annotated=each.annotated)
            yield Suspended(each.job_id, each.queue, each.session, start, kubectl.remove(each.ref, each.cluster))
    for job in decision.jobs.values():
        workload = job.job.observed.workload
        if workload and workload.suspended and job.record and job.record.submitted and _is_being_requeued(job):
            stamp, ref, cluster = workload.stamp, workload.ref, workload.cluster
            start = "" if stamp.session else kubectl.start(ref, cluster, annotated=stamp.annotated)
            yield Suspended(stamp.id, stamp.queue, stamp.session, start, kubectl.remove(ref, cluster))
