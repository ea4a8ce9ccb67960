"""Puts each object that is being adopted in the snapshot, as the workload that it will be once it is stamped.

It is then charged and recorded in the very pass that stamps it. So it cannot run again even if it deletes itself before
the stamp, and with that the finalizer, is on it.
"""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.model.jobs import Job
from reconciler.model.phases import Cause, Phase
from reconciler.model.pod_traits import PodTraits, hashed
from reconciler.model.quantities import UNIT, Resources, larger, total
from reconciler.model.records import Record, Records
from reconciler.model.snapshot import Snapshot, Submission, Workload
from reconciler.model.specs import Origin, Specs
from reconciler.model.stamps import Mark, Stamp
from reconciler.model.users import user_of
from reconciler.planning.adoption.matching import attempt_to_go_on
from reconciler.planning.lifecycle.active import restamp
from reconciler.planning.lifecycle.attempts.runs import next_attempt_number
from reconciler.planning.lifecycle.types import Adoption
from reconciler.planning.policy import Policy
from reconciler.planning.prices import prices_in_force
from reconciler.planning.unqueued import other_id


def with_adopted(
    snapshot: Snapshot, adoptions: Mapping[str, Adoption], specs: Specs, records: Records, policy: Policy, now: int
) -> Snapshot:
    """The snapshot with a workload for each object that is adopted now. None that a job takes over is a submission."""
    if not adoptions:
        return snapshot
    workloads, foreign = dict(snapshot.workloads), dict(snapshot.foreign)
    foreign_pods = dict(snapshot.foreign_pods)
    for job_id, adoption in adoptions.items():
        seen = adoption.found.workload
        if adoption.verdict != "adopt" or seen is None or seen.cluster in snapshot.outages:
            continue
        if not adoption.is_followed:
            foreign |= _without_pods_of(seen, foreign)
            foreign_pods |= _without_traits_of(seen, foreign_pods)
        since = workloads[job_id].created if adoption.is_followed else now
        stamp = _stamp(specs.jobs[job_id], adoption, records.find(job_id), specs, policy, since, now)
        # It counts as having the finalizer, so that nothing deletes it before it is ours.
        workloads[job_id] = replace(seen, stamp=stamp, created=stamp.adopted or now, held=True, lacks_finalizer=False)
    taken_over = {each.found.ref.uid for each in adoptions.values() if each.verdict in ("adopt", "release")}
    submissions = {}
    for key, submission in snapshot.submissions.items():
        if submission.ref.uid not in taken_over or submission.cluster in snapshot.outages:
            submissions[key] = submission
        elif (record := records.live.get(other_id(submission))) and record.attempts:
            workloads[record.id] = _superseded(submission, record)
    return replace(snapshot, workloads=workloads, foreign=foreign, foreign_pods=foreign_pods, submissions=submissions)


def _stamp(
    spec: Job, adoption: Adoption, record: Record | None, specs: Specs, policy: Policy, since: int, now: int
) -> Stamp:
    """The stamp of the adopted attempt. It has no time limit yet, since that counts from when the stamp is written."""
    found, origin = adoption.found, specs.origins.get(spec.file) or Origin()
    assert found.workload is not None
    rendered = next((each for each in spec.renderings if each.queue == adoption.queue), spec.renderings[0])
    # The live object's own pods are what runs. Only a total that the manifest declares is not to be read from them.
    pod_sets = rendered.pod_sets if any(each.pooled for each in rendered.pod_sets) else found.workload.pod_sets
    run, number = max(spec.run, record.run if record else 0), 1
    requests = policy.costs.gang(found.cluster, spec.namespace, pod_sets).requests
    prices = prices_in_force(policy, found.cluster, "", requests)
    if attempt := attempt_to_go_on(record, found):
        run, number, since, prices = attempt.run, attempt.number, attempt.start, attempt.prices
    elif record and record.run == run:
        number = next_attempt_number(record)
    stamp = Stamp(
        id=spec.id,
        run=run,
        attempt=number,
        queue=adoption.queue,
        first_seen=record.first_seen if record and record.run == run else now,
        priority=spec.priority,
        name=found.ref.name,
        file=spec.file,
        commit=origin.commit,
        author=origin.author,
        user=(user_of(record) if record else "") or specs.default_user(spec),
        revision=spec.revision or specs.revision or "",
        digest=spec.digest,
        adopted=since,
        grace=found.grace,
        preemptible=bool(spec.handover and spec.handover.evictable),
        retries=spec.retries,
        notify=policy.queues[adoption.queue].notify_of(spec.notify),
        volumes=rendered.volumes,
        requests=requests,
        prices=prices,
        pinned=False,
    )
    return restamp(stamp, spec, None)


def _without_pods_of(workload: Workload, foreign: Mapping[str, Resources]) -> dict[str, Resources]:
    """What others' pods take of the workload's nodes, once its own pods no longer count among them."""
    left: dict[str, Resources] = {}
    for pod in workload.pods:
        if pod.live and pod.node in foreign:
            freed = {name: -amount for name, amount in (*pod.cost, ("pods", UNIT))}
            left[pod.node] = total((left.get(pod.node, foreign[pod.node]), freed))
    return {node: larger(amounts, dict.fromkeys(amounts, 0)) for node, amounts in left.items()}


def _without_traits_of(
    workload: Workload, foreign_pods: Mapping[str, tuple[PodTraits, ...]]
) -> dict[str, tuple[PodTraits, ...]]:
    """Others' pods on the workload's nodes, less its own. Their controller has put its name in one of their labels."""
    name = hashed(workload.ref.name)

    def is_its_own(pod: PodTraits) -> bool:
        return pod.namespace == workload.ref.namespace and any(value == name for _, value in pod.labels)

    nodes = {pod.node for pod in workload.pods} & foreign_pods.keys()
    return {node: tuple(each for each in foreign_pods[node] if not is_its_own(each)) for node in nodes}


def _superseded(submission: Submission, record: Record) -> Workload:
    """A workload that closes the record which a submission had under another name, while its own was taken in Git."""
    last = record.attempts[-1]
    stamp = Stamp(record.id, last.run, last.number, last.queue, record.first_seen, 0, admitted=last.start)
    return Workload(
        replace(stamp, labels=record.labels),
        submission.ref,
        last.start,
        cluster=submission.cluster,
        suspended=True,
        mark=Mark(Phase.TERMINATED, Cause.ADOPTED, f"it goes on as {submission.job_id}"),
        held=False,
    )
