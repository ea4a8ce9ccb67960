"""Finds the jobs whose pods are to be tried, grouped by the shape of those pods."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.cluster.execute.pod_probe import Subject
from reconciler.model.jobs import Job, RenderedJob, namespace_of
from reconciler.model.objects import Ref
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.plan import Evict, Start
from reconciler.model.records import Record
from reconciler.model.stamps import Stamp
from reconciler.planning.admit import in_first_flavor
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.refused_pods import lacks_pods
from reconciler.planning.lifecycle.runtimes import lacks_its_runtime

MAX_SUBJECTS = 8
"""How many jobs of one shape a webhook has to deny before all of them wait."""


class Key(NamedTuple):
    """What one question is about: a shape of pods in a namespace, or the pods of one job."""

    cluster: str
    namespace: str
    pod_key: str
    job: str = ""
    """The job's id, if the answer is for that job alone."""
    fingerprint: str = ""
    """The fingerprint of that job's objects."""

    @property
    def shape(self) -> "Key":
        return Key(self.cluster, self.namespace, self.pod_key)

    def alone(self, subject: Subject) -> "Key":
        """The key for one job of this shape."""
        return self._replace(job=subject.stamp.id, fingerprint=subject.rendered.fingerprint())


Members = Sequence[tuple[Job, RenderedJob, Ref | None]]
"""The jobs of one shape, each as it is in one queue, and with its live workload if it was submitted outside Git."""


class Subjects:
    """The jobs of a decision by shape. The declared ones are grouped once for each commit."""

    def __init__(self) -> None:
        self._jobs: object = None
        self._declared: dict[Key, list[tuple[Job, RenderedJob, Ref | None]]] = {}
        self._submitted: dict[Key, list[tuple[Job, RenderedJob, Ref | None]]] = {}
        self.version = 0
        """A count that rises whenever the jobs have changed."""

    def update(self, decision: Decision) -> None:
        specs, queues = decision.context.specs, decision.context.policy.queues
        if specs.jobs is not self._jobs:
            self._jobs, self._declared, self.version = specs.jobs, {}, self.version + 1
            by_queue: dict[tuple[str, str], list[tuple[Job, RenderedJob, Ref | None]]] = {}
            for job in specs.jobs.values():
                for rendered in job.renderings:
                    if not lacks_its_runtime(rendered):
                        by_queue.setdefault((rendered.queue, rendered.pod_key), []).append((job, rendered, None))
            for (queue, pod_key), members in by_queue.items():
                if queue in queues:
                    self._declared[Key(queues[queue].cluster, members[0][0].namespace, pod_key)] = members
        before, self._submitted = self._submitted.keys(), {}
        for job_id in {each.job_id for each in decision.context.snapshot.submissions.values()}:
            decided = decision.jobs.get(job_id)
            if decided and decided.submission and (spec := decided.job.spec) and spec.renderings[0].pod_key:
                key = Key(decided.submission.cluster, spec.namespace, spec.renderings[0].pod_key)
                self._submitted.setdefault(key, []).append((spec, spec.renderings[0], decided.submission.ref))
        if before != self._submitted.keys():
            self.version += 1

    def waiting_shapes(self, decision: Decision) -> list[Key]:
        """The shapes of which a job has yet to start."""
        rows = decision.plan.jobs
        return [
            key
            for key in self._declared.keys() | self._submitted.keys()
            if any(job.id in rows and rows[job.id].phase is Phase.QUEUED for job, _, _ in self._members(key))
        ]

    def of(self, key: Key, decision: Decision) -> list[Subject]:
        """The jobs to try for a key, those that wait and are new first. Over time, each of many takes its turn."""
        rows, now = decision.plan.jobs, decision.context.now
        members = [each for each in self._members(key.shape) if key.job in ("", each[0].id)]
        waiting = [each for each in members if each[0].id in rows and rows[each[0].id].phase is Phase.QUEUED]
        first = now * MAX_SUBJECTS % len(waiting) if len(waiting) > MAX_SUBJECTS else 0
        in_turn, live = waiting[first:] + waiting[:first], decision.context.records.live
        in_turn.sort(key=lambda each: _is_known_as_refused(each[0], live.get(each[0].id)))
        chosen = (in_turn or members)[:MAX_SUBJECTS]
        return [Subject(_stamp(job, rendered, decision), rendered, ref) for job, rendered, ref in chosen]

    def _members(self, key: Key) -> Members:
        declared = self._declared.get(key, [])
        return declared + self._submitted[key] if key in self._submitted else declared


def starts_of(decision: Decision) -> Iterator[tuple[Key, Start]]:
    """Each job that the decision starts or preempts for, with the shape of its pods."""
    for step in decision.plan.steps:
        start = step.start if isinstance(step, Evict) else step
        if isinstance(start, Start) and start.rendered.pod_key:
            yield Key(start.cluster, namespace_of(start.stamp.id), start.rendered.pod_key), start


def was_refused(start: Start, decision: Decision) -> bool:
    """Whether the job's last attempt ended because its pods were refused, although its shape had been accepted."""
    record = decision.jobs[start.stamp.id].record
    return bool(record and record.attempts and record.attempts[-1].reason == Cause.PODS_REFUSED)


def without_pods(decision: Decision) -> Iterator[Key]:
    """The key of each declared job that has started, and whose controller says that it cannot create its pods."""
    context = decision.context
    for job_id, workload in context.snapshot.workloads.items():
        job, record = (
            (context.specs.jobs.get(job_id), decision.jobs[job_id].record) if workload.trouble else (None, None)
        )
        if job and record and lacks_pods(record, workload):
            for rendered in (each for each in job.renderings if each.queue == workload.stamp.queue):
                yield Key(workload.cluster, job.namespace, rendered.pod_key, job_id, rendered.fingerprint())


def _is_known_as_refused(job: Job, record: Record | None) -> bool:
    return record is not None and record.reason == Reason.REFUSED and record.digest == job.digest


def _stamp(job: Job, rendered: RenderedJob, decision: Decision) -> Stamp:
    """The stamp of a sample. It has the job's first flavor, since a policy may insist on a node selector or add one."""
    stamp = Stamp(job.id, job.run, 1, rendered.queue, decision.context.now, job.priority, rendered.name)
    row = decision.plan.jobs.get(job.id)
    stamp = replace(stamp, labels=job.labels, user=row.user if row else job.user)
    return in_first_flavor(stamp, job, rendered, decision.context.policy)
