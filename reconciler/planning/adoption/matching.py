"""Which live object a job takes over, and whether it is adopted as it is, waits in line, or is refused."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.model.clusters import called
from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Attempt, Record, Records
from reconciler.model.snapshot import Adoptable, Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.lifecycle.attempts.runs import has_started
from reconciler.planning.lifecycle.checks import why_not_taken_in
from reconciler.planning.lifecycle.types import Adoption
from reconciler.planning.policy import Policy
from reconciler.specs.folders import takes_from


def adoptions_of(snapshot: Snapshot, specs: Specs, records: Records, policy: Policy) -> dict[str, Adoption]:
    """What is to become of each live object that a declared job takes over, by job id."""
    found: dict[str, list[Adoptable]] = {}
    for each in filter(None, snapshot.adoptable.values()):
        found.setdefault(each.job_id, []).append(each)
    for each in _unstamped(snapshot, records):
        found[each.job_id] = [each]
    adoptions = {}
    for job_id in sorted(found.keys() & specs.jobs.keys()):
        spec, record = specs.jobs[job_id], records.find(job_id)
        own = [each for each in found[job_id] if _takes_over(spec, record, each, snapshot)]
        if own:
            adoption, present = _adoption(spec, record, own, policy), snapshot.workloads.get(job_id)
            adoptions[job_id] = adoption._replace(
                is_followed=bool(present and present.ref.uid == adoption.found.ref.uid)
            )
    return adoptions


def attempt_to_go_on(record: Record | None, found: Adoptable) -> Attempt | None:
    """The recorded attempt that the object is already, although it is not stamped as an adopted one."""
    last = record.attempts[-1] if record and record.attempts else None
    if record is None or last is None or last.uid != found.ref.uid:
        return None
    if last.end is None or (last.outcome is Phase.LOST and last.run == record.run):
        return last
    return last if (last.adopted or record.submitted) and _has_ended(found) else None


def _unstamped(snapshot: Snapshot, records: Records) -> Iterator[Adoptable]:
    """The adopted workloads whose stamp someone has removed. Their pods would make them pass for submissions."""
    for job_id, workload in snapshot.workloads.items():
        if not workload.stamp.digest and (record := records.live.get(job_id)) and record.attempts:
            last = record.attempts[-1]
            if last.adopted and last.end is None and last.uid == workload.ref.uid:
                yield Adoptable(workload.ref, workload, cluster=workload.cluster)


def _takes_over(spec: Job, record: Record | None, found: Adoptable, snapshot: Snapshot) -> bool:
    """True if the object is, or is to be, an attempt of the run that the job asks for."""
    attempt = attempt_to_go_on(record, found)
    is_named = spec.handover and spec.handover.covers(found.ref.uid) and spec.renderings[0].kind == found.ref.kind
    if not (is_named or (attempt and attempt.adopted)):
        return False
    if not _leaves_room(snapshot.workloads.get(spec.id), found, attempt):
        return False
    if record is None:
        return all(sent.id != spec.id for sent in snapshot.unrecorded_starts)
    if attempt:
        # A higher `run` would end a job from outside Git in the very pass that adopts it.
        return attempt.adopted or (bool(record.submitted) and spec.run <= record.run)
    if record.attempts and record.attempts[-1].uid == found.ref.uid:
        # A job from outside Git that was evicted waits to be resumed as the same object.
        return record.phase is Phase.QUEUED and has_started(record) and not record.attempts[-1].adopted
    if record.phase in FINAL:
        return spec.run > record.run
    return not has_started(record) and record.submitted in ("", found.ref.uid)


def _leaves_room(present: Workload | None, found: Adoptable, attempt: Attempt | None) -> bool:
    """True unless the job has a workload that must be seen to its end first."""
    if present is None:
        return True
    if present.ref.uid != found.ref.uid:
        return is_over(present) and not present.held
    if attempt and attempt.adopted:
        return not present.stamp.adopted
    # One that is being stopped as a job from outside Git is handed back first.
    return bool(present.stamp.admitted) and not (present.mark or present.suspended)


def _adoption(spec: Job, record: Record | None, own: list[Adoptable], policy: Policy) -> Adoption:
    """What becomes of the job's object. `own` has one for each cluster that has such an object."""
    queues = {policy.queues[each.queue].cluster: each.queue for each in reversed(spec.renderings)}
    uid = spec.handover.uid if spec.handover else ""
    exact = [each for each in own if each.ref.uid == uid or attempt_to_go_on(record, each)]
    found, *others = exact or [each for each in own if each.cluster in queues] or own
    attempt, queue = attempt_to_go_on(record, found), queues.get(found.cluster, spec.renderings[0].queue)
    if attempt and attempt.adopted and found.workload:
        return Adoption("adopt", found, policy.charged_queue(attempt.queue, spec))
    if others:
        why = f"{called(others[0].cluster)} has one too. Give the manifest the metadata.uid of the one that is meant"
    elif found.cluster not in queues:
        why = f"it is in {called(found.cluster)}. Name a queue of that cluster"
    else:
        why = (
            found.obstacle or _why_anothers(spec, found, policy) or why_not_taken_in(spec, record, queue, policy) or ""
        )
    workload = found.workload
    if why or workload is None:
        return Adoption("refuse", replace(found, workload=None, obstacle=why), queue)
    if workload.deleted is not None and not _has_ended(found):
        return Adoption("await", found, queue)
    waits = workload.suspended and not _has_ended(found) and attempt is None
    return Adoption("release" if waits else "adopt", found, queue)


def _why_anothers(spec: Job, found: Adoptable, policy: Policy) -> str:
    """Why the object is another team's, if it was submitted to a queue that the job's file may not use."""
    queue = policy.queues.get(policy.renames.get(found.queue, found.queue))
    if queue is None or queue.namespace != spec.namespace or takes_from(queue, spec.file):
        return ""
    return f"it was submitted to queue {queue.name}, which this file may not use. Only that queue's team can adopt it"


def _has_ended(found: Adoptable) -> bool:
    return found.workload is not None and found.workload.progress.phase in FINAL
