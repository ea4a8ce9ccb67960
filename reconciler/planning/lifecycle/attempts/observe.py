"""A job's record, brought up to date with its workload.

Everything here can be derived again from the cluster, so a record that was not pushed before a crash is not lost.
"""

from dataclasses import replace

from reconciler.model.phases import Cause, NodeFault, Phase, Reason
from reconciler.model.quantities import in_hours, total
from reconciler.model.records import Attempt, PodRecord, Record, author_of, labels_of, used
from reconciler.model.snapshot import Pod, Workload
from reconciler.model.stamps import Mark, Stamp
from reconciler.planning.accounts.charges import charge_of, shrinking
from reconciler.planning.lifecycle.attempts.causes import trouble, why_not_started
from reconciler.planning.lifecycle.attempts.end_times import ended_at
from reconciler.planning.lifecycle.attempts.outcomes import ending, is_over
from reconciler.planning.lifecycle.attempts.requeue import after_attempt, ended, unrecorded_free
from reconciler.planning.lifecycle.attempts.results import with_result
from reconciler.planning.lifecycle.attempts.resuming import unrecorded_time
from reconciler.planning.lifecycle.attempts.session_ends import unless_it_could_not_start
from reconciler.planning.lifecycle.attempts.stages import (
    stage_began,
    with_present_stage,
    with_shrinking,
    without_empty_stage,
)
from reconciler.planning.lifecycle.lost_nodes import node_trouble
from reconciler.planning.lifecycle.types import Observation
from reconciler.planning.lifecycle.unserved import custom_kind
from reconciler.planning.policy import Policy

MAX_PODS = 32
"""How many pods of an attempt are recorded."""
_TOGETHER = 60
"""Pods that end within this many seconds of their attempt's end make no stage of it, unless a pass has seen that."""
_REFUSALS = (NodeFault.REFUSED, NodeFault.UNSUPPORTED)
_VANISHED = Mark(Phase.LOST, Cause.VANISHED, "its workload is gone, and no outcome was seen")


def observe_job(recorded: Record | None, workload: Workload | None, policy: Policy, now: int) -> Observation:
    """What a job's workload, or the lack of one, makes of its record."""
    record, charge = recorded, None
    if workload is None or is_duplicate(record, workload):
        record = without_workload(record, now)
    elif workload.ref.uid and not is_recorded(record, workload):
        record = _with_workload(record, workload, policy, now)
    if record and record.submitted and workload and workload.stamp.adopted and workload.ref.uid == record.submitted:
        record = _as_adopted(record, workload.stamp)
    if record and workload:
        record = _with_log_url(record, workload, policy)
    if workload and not is_over(workload):
        if record and workload.ref.uid and not is_duplicate(record, workload) and not is_recorded(record, workload):
            attempt = with_shrinking(record.attempts[-1], shrinking(workload, policy.costs), now)
            recorded_size = total((attempt.requests, attempt.written_off)) if attempt.written_off else attempt.requests
            charge = charge_of(workload, policy.costs, recorded_size)
            attempt = with_present_stage(attempt, workload.stamp, charge.requests, now)
            if attempt.written_off != charge.written_off:
                attempt = replace(attempt, written_off=charge.written_off)
            record = with_last_attempt(record, attempt)
        else:
            charge = charge_of(workload, policy.costs)
    return Observation(recorded, recorded if record == recorded else record, workload, charge)


def without_workload(record: Record | None, now: int) -> Record | None:
    """The record of a job that has no workload. An attempt that is still open is Lost."""
    if record is None or not record.attempts or record.attempts[-1].end is not None:
        return record
    return _closed(record, _VANISHED, now, now)


def with_last_attempt(record: Record, attempt: Attempt) -> Record:
    """The record with this attempt in place of its last. It is the very same record if that changes nothing."""
    return record if attempt is record.attempts[-1] else replace(record, attempts=(*record.attempts[:-1], attempt))


def attempt_of(record: Record | None, workload: Workload) -> Attempt | None:
    """The recorded attempt that the workload is."""
    key = (workload.stamp.run, workload.stamp.attempt)
    return next((a for a in reversed(record.attempts) if (a.run, a.number) == key), None) if record else None


def is_duplicate(record: Record | None, workload: Workload) -> bool:
    """True if the workload repeats an attempt that is over, as a create that arrives late does."""
    if record is None or not workload.ref.uid:
        return False
    if (attempt := attempt_of(record, workload)) is None:
        newest = max([(record.run, 0), *((attempt.run, attempt.number) for attempt in record.attempts)])
        return (workload.stamp.run, workload.stamp.attempt) < newest
    # A Lost attempt is taken up again if its workload turns up, but not once another has followed it.
    is_overtaken = attempt.outcome is Phase.LOST and attempt is not record.attempts[-1]
    return attempt.end is not None and (is_overtaken or attempt.uid != workload.ref.uid)


def is_recorded(record: Record | None, workload: Workload) -> bool:
    """True if the record holds all that the workload has to tell, so that it may go."""
    if is_duplicate(record, workload):
        return is_over(workload)
    attempt = attempt_of(record, workload)
    return attempt is not None and attempt.outcome not in (None, Phase.LOST)


def is_unstarted(record: Record | None, workload: Workload) -> bool:
    """True if none of the workload's pods has run, now or at any pass before."""
    attempt = attempt_of(record, workload)
    if record is None or attempt is None or record.phase is not Phase.STARTING:
        return False
    if workload.pods_left:
        # Its controller has counted a pod as ended, which may have gone before any pass saw it.
        return False
    pods: tuple[Pod | PodRecord, ...] = (*workload.pods, *attempt.pods)
    refused = {pod.name for pod in workload.pods if pod.node_fault in _REFUSALS and pod.exit_code is None}
    return all(
        (pod.phase == "Pending" or (pod.phase == "Failed" and pod.name in refused)) and not pod.has_run for pod in pods
    )


def is_held_up(record: Record | None, workload: Workload) -> bool:
    """True if none of the workload's pods has run, and each has a problem that keeps it from running any moment now."""
    pods = workload.pods
    has_problems = all(pod.detail or pod.unschedulable for pod in pods) if pods else bool(workload.trouble)
    return has_problems and is_unstarted(record, workload)


def with_unstarted(mark: Mark, record: Record | None, workload: Workload) -> Mark:
    """The mark, with a note if none of the workload's pods had run, as when its only one is refused.

    A stop's note is taken back if a pod started between the decision and the stop.
    """
    if mark.unstarted and _has_a_pod_run(record, workload):
        return replace(mark, unstarted=False)
    if mark is workload.mark or mark.reason != Cause.DISRUPTED or len(workload.pods) < workload.pods_to_start:
        return mark
    is_refused = any(pod.node_fault in _REFUSALS for pod in workload.pods)
    return replace(mark, unstarted=is_refused and is_unstarted(record, workload))


def _has_a_pod_run(record: Record | None, workload: Workload) -> bool:
    """True if a pod is known to have run. One that fails as it is stopped may never have had a container."""
    attempt = attempt_of(record, workload)
    pods: tuple[Pod | PodRecord, ...] = (*workload.pods, *workload.past_pods, *(attempt.pods if attempt else ()))
    return any(pod.has_run or pod.phase in ("Running", "Succeeded") for pod in pods)


def _with_workload(record: Record | None, workload: Workload, policy: Policy, now: int) -> Record:
    """The record with the workload's attempt and phase."""
    # Nothing stops the pods that outlive a job that skipped its queue, and only some kinds tell when those went.
    was_stopping = record is not None and record.phase is Phase.STOPPING
    outlived = was_stopping and workload.stamp.skipped_line and workload.progress.freed is None
    if record and attempt_of(record, workload) is None:
        # Only an attempt that has ended is followed by another. If it is still open, the record of its end was lost.
        record = without_workload(record, workload.created)
    mark = ending(workload)
    if mark and workload.stamp.session:
        mark = unless_it_could_not_start(mark, record, workload)
    record = _with_attempt(record, workload, policy.identities.get(workload.cluster, ""))
    if mark and is_over(workload):
        mark = with_unstarted(mark, record, workload)
        end = now if outlived else ended_at(workload, record.attempts[-1], now)
        attempt = with_shrinking(record.attempts[-1], shrinking(workload, policy.costs), end - _TOGETHER)
        return _closed(with_last_attempt(record, attempt), mark, end, now, workload.stamp.retries)
    if mark:
        orphans = sum(pod.live and pod.orphaned for pod in workload.pods)
        message = f"{orphans} orphaned pods still run. Delete them to free the room" if orphans else mark.message
        return replace(record, phase=Phase.STOPPING, reason=mark.reason, message=message)
    has_run = _has_started(workload) or record.phase is Phase.RUNNING or _started_unseen(workload, policy)
    phase = Phase.RUNNING if has_run else Phase.STARTING
    if phase is Phase.RUNNING:
        record = _with_running_since(record, now)
    if message := node_trouble(workload):
        return replace(record, phase=phase, reason=Reason.NODE_UNREACHABLE, message=message)
    message = why_not_started(workload) if phase is Phase.STARTING else trouble(workload)
    return replace(record, phase=phase, reason="", message=message)


def _as_adopted(record: Record, stamp: Stamp) -> Record:
    """The record of a job from outside Git, as that of the job which has adopted its workload."""
    attempts = (*record.attempts[:-1], *(replace(each, adopted=True) for each in record.attempts[-1:]))
    record = replace(record, submitted="", session=False, attempts=attempts, file=stamp.file, digest=stamp.digest)
    return replace(record, commit=stamp.commit, author=stamp.author, revision=stamp.revision)


def _with_running_since(record: Record, now: int) -> Record:
    """The record of a running attempt, with the time from which its progress can be set against an earlier failure."""
    *earlier, attempt = record.attempts
    if attempt.running_since is not None or not any(each.blame and each.run == attempt.run for each in earlier):
        return record
    return replace(record, attempts=(*earlier, replace(attempt, running_since=now)))


def _with_log_url(record: Record, workload: Workload, policy: Policy) -> Record:
    cluster, stamp = policy.clusters.get(workload.cluster), workload.stamp
    if cluster is None or not cluster.log_url:
        return record
    namespace, _, name = stamp.id.partition("/")
    url = cluster.log_url.format(namespace=namespace, name=name, run=stamp.run, attempt=stamp.attempt)
    return replace(record, log_url=url)


def _has_started(workload: Workload) -> bool:
    """True if as many pods run as the job needs. A kind that does not tell that number is taken at its word."""
    up = sum(pod.phase in ("Running", "Succeeded") for pod in workload.pods)
    # An adopted one may be down to its last pods.
    needed = 1 if workload.stamp.adopted and up else workload.stamp.min_available or workload.pods_to_start
    return not workload.lacking and (up >= needed if needed else workload.progress.phase is Phase.RUNNING)


def _started_unseen(workload: Workload, policy: Policy) -> bool:
    """True if some pods run, and the others that wait came too late to be its first. No pass may have seen it whole."""
    waiting = [pod.unschedulable or 0 for pod in workload.pods if pod.phase == "Pending"]
    if not waiting or workload.lacking or all(pod.phase != "Running" or pod.interrupted for pod in workload.pods):
        return False
    return min(waiting) > workload.created + policy.queue_of(workload).start_timeout


def _with_attempt(record: Record | None, workload: Workload, cluster: str) -> Record:
    """The record with the workload as its latest attempt. `cluster` is the identity of the workload's cluster.

    A new attempt starts from a new record that is built from the stamp, so that a lost record comes back the same. A
    field of `Record` that is neither stamped nor copied here is therefore wiped at each attempt.
    """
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
            user=record.user if record and not stamp.admitted else "",
            revision=stamp.revision,
            digest=stamp.digest,
            parent=stamp.parent,
            time_of=stamp.time_of or (record.time_of if record else ""),
            trial=stamp.trial or (record.trial if record else ""),
            matrix_run=record.matrix_run if record and record.run == stamp.run else 0,
            submitted=workload.ref.uid if stamp.admitted else "",
            session=stamp.session,
            notify=stamp.notify,
            companion_files=record.companion_files if record else (),
            frozen_by=record.frozen_by if record else (),
            runs=record.runs if record else (),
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
        adopted=bool(stamp.adopted or (known and known.adopted)),
        running_since=known.running_since if known else None,
        opportunistic=stamp.opportunistic or (known is not None and known.opportunistic),
        gave_way=stamp.gave_way,
        time_limit=stamp.time_limit,
        unrecorded_time=known.unrecorded_time if known else unrecorded_time(stamp, earlier),
        unrecorded_free=known.unrecorded_free if known else unrecorded_free(stamp, earlier),
        flavor=(known.flavor if known else "") or stamp.flavor,
        prices=known.prices if known else stamp.prices,
        user=known.user if known else stamp.user,
        author=author_of(record, known) if known else stamp.author,
        labels=labels_of(record, known) if known else stamp.labels,
        requests=known.requests if known else stamp.requests,
        written_off=known.written_off if known else {},
        earlier=known.earlier if known else (),
        stopped=known.stopped if known else None,
        overstayed=known is not None and known.overstayed,
        pods=_pods(workload, known.pods if known else ()),
    )
    return replace(
        record,
        run=stamp.run,
        queue=stamp.queue,
        status=workload.progress.word,
        kind=custom_kind(workload.ref.kind),
        unserved_since=None,
        labels=stamp.labels,
        user=stamp.user or record.user,
        attempts=(*earlier, with_result(attempt, workload, known)),
    )


def _pods(workload: Workload, recorded: tuple[PodRecord, ...]) -> tuple[PodRecord, ...]:
    """The pods to record. Failed ones come first, since they are what people look for.

    A pod that has gone stays in the record, as Deleted unless it had ended.
    """
    pods = {
        pod.name: pod if pod.phase in ("Succeeded", "Failed") else replace(pod, phase="Deleted") for pod in recorded
    }
    pods |= {
        p.name: PodRecord(p.name, p.phase, p.role, p.node, p.reason, p.exit_code, p.has_run, detail=p.detail)
        for p in workload.pods
    }
    ranked = sorted(pods.values(), key=lambda pod: (pod.phase != "Failed", pod.phase == "Deleted", pod.name))
    return tuple(ranked[:MAX_PODS])


def _closed(record: Record, mark: Mark, end: int, now: int, retries: int = 0) -> Record:
    """The record with its open attempt ended. It is Queued if the requeue policy gives the run another attempt."""
    attempt = record.attempts[-1]
    end = max(end, stage_began(attempt))
    attempt = without_empty_stage(attempt, end)
    hours = {name: in_hours(name, amount) for name, amount in used(attempt, (attempt.start, end), end).items()}
    mark = replace(mark, blame=mark.blame and replace(mark.blame, digest=record.digest))
    attempts = (*record.attempts[:-1], replace(ended(attempt, mark, end), resource_hours=hours))
    record = replace(record, attempts=attempts, unserved_since=None)
    if requeue := after_attempt([each for each in attempts if each.run == attempt.run], mark, retries):
        record = with_last_attempt(record, replace(attempts[-1], noticed=now if now > end else None))
        return replace(record, phase=Phase.QUEUED, reason=Reason.BACKOFF, message="", restrained=requeue.restrained)
    return replace(record, phase=mark.phase, reason=str(mark.reason), message=mark.message)
