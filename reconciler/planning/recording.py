"""A job's record, brought up to date with its workload.

Everything here can be derived again from the cluster, so a record that was not pushed before a crash is not lost.
"""

from dataclasses import replace

from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.quantities import in_hours
from reconciler.model.records import Attempt, PodRecord, Record, Records
from reconciler.model.snapshot import Pod, Snapshot, Workload
from reconciler.model.stamps import Mark
from reconciler.model.usage import author_of, labels_of, used
from reconciler.planning.outcomes import ended_at, ending, is_over

MAX_PODS = 32
_NOT_RETRIED = (Cause.TIME_LIMIT, Cause.START_TIMEOUT)


def attempt_of(record: Record | None, workload: Workload) -> Attempt | None:
    key = (workload.stamp.run, workload.stamp.attempt)
    return next((a for a in reversed(record.attempts) if (a.run, a.number) == key), None) if record else None


def is_duplicate(record: Record | None, workload: Workload) -> bool:
    """Whether the workload repeats an attempt that is over, as a create that arrives late does."""
    if record is None or not workload.ref.uid:
        return False
    if (attempt := attempt_of(record, workload)) is None:
        newest = max([(record.run, 0), *((attempt.run, attempt.number) for attempt in record.attempts)])
        return (workload.stamp.run, workload.stamp.attempt) < newest
    return attempt.end is not None and attempt.uid != workload.ref.uid


def is_recorded(record: Record | None, workload: Workload) -> bool:
    """Whether the record holds all that the workload has to tell, so that it may go."""
    if is_duplicate(record, workload):
        return is_over(workload)
    attempt = attempt_of(record, workload)
    return attempt is not None and attempt.outcome not in (None, Phase.LOST)


def with_lost_nodes(snapshot: Snapshot, records: Records) -> Snapshot:
    """Where a workload is not pinned, only its record says which nodes its pods were running on."""
    unpinned = {job_id: workload for job_id, workload in snapshot.workloads.items() if not workload.stamp.pinned}
    if not unpinned:
        return snapshot
    # A node's name carries its cluster's only while there are several.
    usable = {node.name.rpartition("/")[2] for node in snapshot.nodes if node.usable}
    lost = {}
    for job_id, workload in unpinned.items():
        attempt = attempt_of(records.live.get(job_id), workload)
        if attempt and any(p.phase == "Running" and p.node.rpartition("/")[2] not in usable for p in attempt.pods):
            lost[job_id] = replace(workload, lost_node=True)
    return replace(snapshot, workloads={**snapshot.workloads, **lost}) if lost else snapshot


def observe(record: Record | None, workload: Workload | None, now: int, cluster: str) -> Record | None:
    """`cluster` is the identity of the workload's."""
    if workload is None or is_duplicate(record, workload):
        if record is None or not record.attempts or record.attempts[-1].end is not None:
            return record
        return _close(record, Mark(Phase.LOST, Cause.VANISHED, "its workload is gone, and no outcome was seen"), now)
    if not workload.ref.uid or is_recorded(record, workload):
        return record
    # Nothing stops the pods that outlive a job that skipped the line, and only some kinds tell when those went.
    was_stopping = record is not None and record.phase is Phase.STOPPING
    outlived = was_stopping and workload.stamp.skipped_line and workload.progress.freed is None
    record = _with_attempt(record, workload, cluster)
    mark = ending(workload)
    if mark and is_over(workload):
        return _close(record, mark, now if outlived else ended_at(workload, now), workload.stamp.retries)
    if mark:
        orphans = sum(pod.live and pod.orphaned for pod in workload.pods)
        message = f"{orphans} orphaned pods still run. Delete them to free the room" if orphans else mark.message
        return replace(record, phase=Phase.STOPPING, reason=mark.reason, message=message)
    if _has_started(workload) or record.phase is Phase.RUNNING:
        return replace(record, phase=Phase.RUNNING, reason="", message="")
    return replace(record, phase=Phase.STARTING, reason="", message=trouble(workload))


def is_unstarted(record: Record | None, workload: Workload) -> bool:
    """Whether none of the workload's pods has run, now or at any pass before."""
    attempt = attempt_of(record, workload)
    if record is None or attempt is None or record.phase is not Phase.STARTING:
        return False
    pods: tuple[Pod | PodRecord, ...] = (*workload.pods, *attempt.pods)
    return all(pod.phase == "Pending" and not pod.has_run for pod in pods)


def trouble(workload: Workload) -> str:
    """What keeps its pods from running, in their own words."""
    stuck = next((pod for pod in workload.pods if pod.phase == "Pending" and pod.reason), None)
    if stuck:
        return f"pod {stuck.name} waits: {stuck.reason}"
    busy = next((pod for pod in workload.pods if pod.initializing), None)
    return workload.trouble or (f"pod {busy.name} runs an init container" if busy else "")


def _has_started(workload: Workload) -> bool:
    up = sum(pod.phase in ("Running", "Succeeded") for pod in workload.pods)
    needed = workload.stamp.min_available or workload.pods_to_start
    return not workload.lacking and (up >= needed if needed else workload.progress.phase is Phase.RUNNING)


def _with_attempt(record: Record | None, workload: Workload, cluster: str) -> Record:
    stamp, known = workload.stamp, attempt_of(record, workload)
    if record is None or known is None:
        earlier = record.attempts if record else ()
        record = Record(
            stamp.id,
            Phase.STARTING,
            stamp.run,
            stamp.queue,
            stamp.first_seen,
            file=stamp.file,
            commit=stamp.commit,
            author=stamp.author,
            revision=stamp.revision,
            digest=stamp.digest,
            parent=stamp.parent,
            trial=stamp.trial or (record.trial if record else ""),
            matrix_run=record.matrix_run if record and record.run == stamp.run else 0,
            submitted=workload.ref.uid if stamp.admitted else "",
            companion_files=record.companion_files if record else (),
            frozen_by=record.frozen_by if record else (),
        )
    else:
        earlier = tuple(attempt for attempt in record.attempts if attempt is not known)
    attempt = Attempt(
        stamp.run,
        stamp.attempt,
        known.queue if known else stamp.queue,
        workload.created,
        workload.ref.uid,
        cluster,
        time_limit=stamp.time_limit,
        author=author_of(record, known) if known else stamp.author,
        labels=labels_of(record, known) if known else stamp.labels,
        requests=known.requests if known else stamp.requests,
        earlier=known.earlier if known else (),
        pods=_pods(workload, known.pods if known else ()),
    )
    return replace(
        record,
        run=stamp.run,
        queue=stamp.queue,
        status=workload.progress.word,
        labels=stamp.labels,
        attempts=(*earlier, attempt),
    )


def _pods(workload: Workload, recorded: tuple[PodRecord, ...]) -> tuple[PodRecord, ...]:
    """Failed pods first, since they are what people look for. Pods that have gone stay, as Deleted if they ran."""
    ended = ("Succeeded", "Failed")
    pods = {pod.name: pod if pod.phase in ended else replace(pod, phase="Deleted") for pod in recorded}
    pods |= {
        p.name: PodRecord(p.name, p.phase, p.role, p.node, p.reason, p.exit_code, p.has_run) for p in workload.pods
    }
    ranked = sorted(pods.values(), key=lambda pod: (pod.phase != "Failed", pod.phase == "Deleted", pod.name))
    return tuple(ranked[:MAX_PODS])


def _close(record: Record, mark: Mark, end: int, retries: int = 0) -> Record:
    attempt = record.attempts[-1]
    end = max(end, attempt.earlier[-1].until if attempt.earlier else attempt.start)
    hours = {name: in_hours(name, amount) for name, amount in used(attempt, (attempt.start, end), end).items()}
    reason, again = str(mark.reason), mark.phase is Phase.QUEUED
    attempt = replace(
        attempt,
        end=end,
        outcome=Phase.TERMINATED if again else mark.phase,
        reason=reason,
        message=mark.message,
        evicted_by=mark.by,
        unstarted=mark.unstarted,
        resource_hours=hours,
    )
    record = replace(record, attempts=(*record.attempts[:-1], attempt))
    # An attempt whose record was lost may have been a failure, so it counts as one.
    no_failures = sum(
        each.run == attempt.run and each.outcome not in (Phase.FAILED, Phase.LOST) for each in record.attempts
    )
    failures = attempt.number - no_failures
    if again or (mark.phase is Phase.FAILED and reason not in _NOT_RETRIED and failures <= retries):
        return replace(record, phase=Phase.QUEUED, reason=Reason.BACKOFF, message="", restrained=bool(mark.by))
    return replace(record, phase=mark.phase, reason=reason, message=mark.message)
