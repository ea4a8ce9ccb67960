"""The waiting job that remedies are sought for, and the other flavors and queues that are open to it."""

from collections import Counter
from functools import cached_property

from reconciler.model.jobs import Job, name_of, namespace_of
from reconciler.model.phases import Action, Phase, Reason
from reconciler.model.queues import Queue
from reconciler.model.users import user_key
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.checks import time_limit


def can_be_helped(decision: Decision, job_id: str) -> bool:
    """Whether a job waits and is meant to start. One that has evicted others is about to, and must not turn away."""
    row, decided = decision.plan.jobs.get(job_id), decision.jobs.get(job_id)
    if not (row and decided and decided.job.spec and decided.job.spec.state == "active"):
        return False
    return row.action is Action.WAIT and row.phase is Phase.QUEUED and row.reason != Reason.AWAITING_EVICTION


def document_of(job: Job) -> str:
    """The id of the document that a job comes from: its schedule's, its matrix's, or its own."""
    return job.time_of or job.parent or job.id


class Subject:
    """One job for which `can_be_helped` holds."""

    def __init__(self, decision: Decision, job_id: str) -> None:
        decided = decision.jobs[job_id]
        assert decided.job.spec is not None
        self.decision, self.id, self.spec, self.record = decision, job_id, decided.job.spec, decided.record
        self.submission, self._policy = decided.submission, decision.context.policy
        self.queues = tuple(each.queue for each in self.spec.renderings)
        self.queue = self._policy.queues[self.queues[0]]
        limits = [time_limit(self.spec, self._policy.queues[name], self.record) for name in self.queues]
        self.time_limit = None if None in limits else max(filter(None, limits))
        """The longest of its limits in its queues."""

    @cached_property
    def family(self) -> dict[str, Job]:
        """The jobs that an edit of its document reaches, by id. It is one of them."""
        own, jobs = document_of(self.spec), self.decision.context.specs.jobs.values()
        return {job.id: job for job in jobs if document_of(job) == own} | {self.id: self.spec}

    def other_flavors(self) -> list[str]:
        """The flavors of its queues that it does not name. A job that names none accepts them all already."""
        if not self.spec.flavors:
            return []
        offered = (self._policy.tree.flavors_of(name) or sorted(self._policy.flavors) for name in self.queues)
        names = dict.fromkeys(name for some in offered for name in some)
        return [name for name in names if name not in self.spec.flavors]

    def other_queues(self) -> list[Queue]:
        """The queues that it may move to: those of its own namespace first, and then those with the shortest lines.

        Its file has yet to pass their `paths`.
        """
        policy = self._policy
        names = sorted(policy.declared - policy.parents - {*self.queues, *policy.renames})
        found = filter(self._may_move_to, (policy.queues[name] for name in names))
        own, waiting = self.queue, Counter(job.options[0].queue for job in self.decision.scheduler.pending)
        return sorted(
            found, key=lambda queue: (queue.namespace != own.namespace, waiting[queue.name], queue.parent != own.parent)
        )

    def _may_move_to(self, queue: Queue) -> bool:
        if not self._is_listed_in(queue):
            return False
        if self.submission:
            # It has no file for `paths` to judge, so it stays among the queues of its own team.
            is_open = queue.permissions.paths in (None, self.queue.permissions.paths)
            return is_open and (queue.namespace, queue.cluster) == (self.queue.namespace, self.queue.cluster)
        if queue.namespace == self.queue.namespace:
            return True
        return not self._is_tied_to_its_id and queue.namespace not in self._namespaces_with_namesakes

    def _is_listed_in(self, queue: Queue) -> bool:
        """Whether `permissions.users` has the job's user, or everyone who may change the job where it is."""
        if queue.permissions.users is None:
            return True
        listed, present = set(map(user_key, queue.permissions.users)), self.queue.permissions.users
        user = user_key(self.decision.plan.jobs[self.id].user)
        return user in listed or bool(present and listed.issuperset(map(user_key, present)))

    @cached_property
    def _namespaces_with_namesakes(self) -> set[str]:
        """The namespaces in which a name of its document's jobs is declared or has a record."""
        records, names = self.decision.context.records, {job.name for job in self.family.values()}
        present = (each for each in (*self.decision.plan.jobs, *records.live) if name_of(each) in names)
        return set(map(namespace_of, (*present, *(each for name in names for each in records.finished.named(name)))))

    @cached_property
    def _is_tied_to_its_id(self) -> bool:
        """Whether one of its document's jobs has a past, or `after` links it with another job of its namespace."""
        spec, context = self.spec, self.decision.context
        if spec.time_of or spec.handover or spec.after:
            return True
        records = filter(None, map(context.records.find, self.family))
        if any(each.attempts or each.previous or each.phase is not Phase.QUEUED for each in records):
            return True
        own, jobs = {*self.family, document_of(spec)}, (context.specs.declared or context.specs).jobs.values()
        return any(f"{job.namespace}/{each.name}" in own for job in jobs for each in job.after)
