"""kube-queue's view of the jobs that carry its annotation: a QueueUnit for each, and the condition `Queuing`.

They follow the decisions, for the tools that read them. Nothing is decided by them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.model.clusters import qualified
from reconciler.model.objects import QUEUE_UNIT, Manifest, Ref
from reconciler.model.phases import FINAL, Action, Phase
from reconciler.model.plan import SyncStep
from reconciler.model.quantities import Resources, format_resources
from reconciler.model.snapshot import ManagedObject
from reconciler.model.times import format_instant
from reconciler.planning.draft import Draft
from reconciler.planning.outcomes import is_over


class _Unit(NamedTuple):
    consumer: Ref
    priority: int
    requests: Resources
    phase: str

    @property
    def ref(self) -> Ref:
        word = self.consumer.kind.kind.lower().removesuffix("job") or "job"
        return Ref(QUEUE_UNIT, self.consumer.namespace, f"{self.consumer.name}-{word}-qu")


def keep_units(draft: Draft, cluster: str) -> None:
    if qualified(cluster, str(QUEUE_UNIT)) in draft.snapshot.unserved:
        return
    fixtures = (each for each in draft.snapshot.fixtures if each.ref.kind == QUEUE_UNIT and each.cluster == cluster)
    seen = {(each.ref.namespace, each.ref.name): each for each in fixtures}
    for ref, unit in {unit.ref: unit for unit in _wanted(draft, cluster)}.items():
        _keep(draft, unit, seen.pop((ref.namespace, ref.name), None))
    for fixture in seen.values():
        if fixture.ours and fixture.deleted is None:
            draft.steps.append(SyncStep("delete", fixture.ref, "its job has ended or left its queue"))
    for job_id in draft.submitted:
        submission, row = draft.snapshot.submissions[job_id], draft.rows.get(job_id)
        # One that is being released must keep the version that the release goes with.
        waits = row is not None and row.action is Action.WAIT and not submission.trouble
        if waits and submission.cluster == cluster and submission.annotated and submission.blank:
            draft.steps.append(SyncStep("update", submission.ref, "it waits in a queue", _queuing(draft.now)))


def _wanted(draft: Draft, cluster: str) -> Iterator[_Unit]:
    for job_id, workload in draft.snapshot.workloads.items():
        stamp, record = workload.stamp, draft.record(job_id)
        if stamp.annotated and workload.cluster == cluster and workload.deleted is None and record:
            # While a release is unanswered, the workload has no UID yet.
            ref = Ref(workload.ref.kind, workload.ref.namespace, workload.ref.name, record.submitted)
            if record.phase not in FINAL and record.submitted and workload.ref.uid in ("", record.submitted):
                waits = record.phase is Phase.QUEUED or is_over(workload)
                yield _Unit(ref, stamp.priority, stamp.requests, "Enqueued" if waits else "Dequeued")
    for job_id, job in draft.submitted.items():
        submission = draft.snapshot.submissions[job_id]
        if submission.annotated and submission.cluster == cluster:
            requests = draft.costs.gang(cluster, job.namespace, submission.pod_sets).requests
            yield _Unit(submission.ref, job.priority, requests, "Enqueued")


def _keep(draft: Draft, unit: _Unit, fixture: ManagedObject | None) -> None:
    job, why = unit.consumer, f"its job is {unit.phase.lower()}"
    resource = format_resources({name: amount for name, amount in unit.requests.items() if amount and name != "pods"})
    spec: Manifest = {"priority": unit.priority, "resource": resource}
    status = {"phase": unit.phase, "lastUpdateTime": format_instant(draft.now)}
    if fixture is None:
        consumer = {"apiVersion": job.kind.api_version, "kind": job.kind.kind, "name": job.name}
        body = {
            "metadata": {"ownerReferences": [consumer | {"uid": job.uid}]},
            "spec": spec | {"consumerRef": consumer | {"namespace": job.namespace}},
            "status": status,
        }
        draft.steps.append(SyncStep("create", unit.ref, why, body))
    elif not fixture.ours or fixture.deleted is not None:
        return
    elif fixture.settings["consumer"] != job.uid:
        draft.steps.append(SyncStep("delete", fixture.ref, "it is of an earlier job of that name"))
    elif fixture.state != unit.phase or any(fixture.settings[key] != value for key, value in spec.items()):
        old = fixture.settings["resource"]
        spec["resource"] = dict.fromkeys(old if isinstance(old, dict) else ()) | resource
        draft.steps.append(SyncStep("update", fixture.ref, why, {"spec": spec, "status": status}))


def _queuing(now: int) -> Manifest:
    times = dict.fromkeys(("lastUpdateTime", "lastTransitionTime"), format_instant(now))
    condition = {"type": "Queuing", "status": "True", "reason": "JobEnqueued", **times}
    # Older CRDs require `replicaStatuses`.
    return {"status": {"conditions": [condition], "replicaStatuses": {}}}
