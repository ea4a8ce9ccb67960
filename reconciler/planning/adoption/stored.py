"""What the stored snapshot keeps of the objects that manifests stand for, and what a plan from it presumes of others.

That snapshot tells only of objects that were handed over when it was taken. So the plan of a pull request cannot know
whether a new manifest's object exists, and must not say that the job starts.
"""

from dataclasses import replace

from reconciler.model.jobs import Job
from reconciler.model.objects import Ref
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Records
from reconciler.model.snapshot import Adoptable, Progress, Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.model.stamps import Stamp
from reconciler.planning.adoption.matching import adoptions_of
from reconciler.planning.lifecycle.checks import why_not_taken_in
from reconciler.planning.policy import Policy

_UNKNOWN_UID = "unknown"


def handed_over(snapshot: Snapshot, specs: Specs, records: Records, policy: Policy) -> dict[str, Adoptable | None]:
    """The look-ups that are worth storing. Of an object that no job takes over, they keep nothing but a refusal."""
    adoptions = adoptions_of(snapshot, specs, records, policy)
    kept: dict[str, Adoptable | None] = {}
    for name, found in snapshot.adoptable.items():
        job_id = name.rpartition(" ")[2]
        adoption = adoptions.get(job_id)
        if found and adoption and adoption.verdict == "refuse":
            spec, why = specs.jobs[job_id], adoption.found.obstacle
            # A cause that lies in the specs is left out, since a pull request may remove it.
            if why != why_not_taken_in(spec, records.find(job_id), adoption.queue, policy):
                ref = replace(found.ref, uid=spec.handover.uid if spec.handover else "")
                kept[name] = Adoptable(ref, obstacle=why, cluster=found.cluster)
        elif found and adoption and adoption.found.ref.uid == found.ref.uid:
            kept[name] = found
        elif job_id in records.live:
            kept[name] = None
    return kept


def with_presumed(snapshot: Snapshot, specs: Specs, records: Records) -> Snapshot:
    """A stored snapshot with the object of each manifest that it does not tell of, as far as that can be made out."""
    adoptable = dict(snapshot.adoptable)
    for job in specs.jobs.values():
        if job.handover is None:
            continue
        clusters = [specs.queues[each.queue].cluster for each in job.renderings]
        names = [job.renderings[0].full_name(cluster, job.namespace) for cluster in clusters]
        if any(adoptable.get(name) for name in names):
            continue
        known = _known(job, snapshot)
        taken = [cluster for cluster, name in zip(clusters, names, strict=True) if name in snapshot.taken]
        record = records.find(job.id)
        is_new = record is None or not (record.attempts or record.phase in FINAL)
        # A manifest that has just got the annotation stands for an object that its UID did not.
        is_untold = (taken and job.handover.required) or (is_new and any(name not in adoptable for name in names))
        adoptable |= dict.fromkeys(names)
        if found := known or (_presumed(job, (taken or clusters)[0]) if is_untold else None):
            adoptable[job.renderings[0].full_name(found.cluster, job.namespace)] = found
    return replace(snapshot, adoptable=adoptable)


def _known(job: Job, snapshot: Snapshot) -> Adoptable | None:
    """The object of the job's kind and name, if the snapshot has it as a job from outside Git."""
    kind, workload = job.renderings[0].kind, snapshot.workloads.get(job.id)
    if workload and workload.stamp.admitted and workload.ref.kind == kind:
        stamp = workload.stamp
        return Adoptable(workload.ref, workload, stamp.grace, cluster=workload.cluster, queue=stamp.queue)
    for each in snapshot.submissions.values():
        if each.job_id == job.id and each.ref.kind == kind:
            workload = replace(_as_workload(job, each.ref, each.cluster), pod_sets=each.pod_sets, traits=each.traits)
            workload = replace(workload, progress=each.progress, suspended=each.suspended)
            return Adoptable(each.ref, workload, each.grace, cluster=each.cluster, queue=each.queue)
    return None


def _presumed(job: Job, cluster: str) -> Adoptable:
    """The object as its manifest describes it. Its pods are among those of others already, so it takes only quota."""
    assert job.handover is not None
    rendered = job.renderings[0]
    ref = Ref(rendered.kind, job.namespace, job.name, job.handover.uid or _UNKNOWN_UID)
    workload = replace(_as_workload(job, ref, cluster), pod_sets=() if job.handover.idle else rendered.pod_sets)
    return Adoptable(ref, workload, rendered.grace, cluster=cluster, presumed=True)


def _as_workload(job: Job, ref: Ref, cluster: str) -> Workload:
    return Workload(Stamp(job.id, 1, 1, "", 0, 0), ref, 0, cluster=cluster, progress=Progress(Phase.RUNNING))
