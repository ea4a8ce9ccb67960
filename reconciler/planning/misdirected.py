"""Submissions that lie in one of our namespaces, and whose label names no queue that could take them.

Nothing is done to them and they get no record, since another installation may share the namespace. But one that is
suspended would wait for ever, so plans and explanations say why.
"""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.model.clusters import called
from reconciler.model.diagnostics import Diagnostic, first_few, warning
from reconciler.model.objects import QUEUE_LABEL
from reconciler.model.phases import FINAL, Reason
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Snapshot, Submission
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import JobDecision, JobState, Observation
from reconciler.planning.policy import Policy

_QUEUES_NAMED = 5


class Misdirected(NamedTuple):
    """One such submission."""

    submission: Submission
    problem: str
    """What is wrong with the queue that it names."""
    queues: list[Queue]
    """The queues that take jobs in its namespace and cluster."""

    def message(self) -> str:
        names = first_few([queue.name for queue in self.queues], _QUEUES_NAMED)
        choice = f"one of {names}" if self.queues[1:] else names
        return f"{self.problem}. Set its label {QUEUE_LABEL} to {choice}"

    def warning(self) -> Diagnostic:
        """The warning, at the first of those queues, since the job has no file."""
        ref, queue = self.submission.ref, self.queues[0]
        state = "is left suspended" if self.submission.suspended else "runs, and is charged to no queue"
        subject = f"{ref.kind.kind} {self.submission.job_id}, from outside Git,"
        return warning(queue.file, queue.line, f"{subject} {state}: {self.message()}")


def misdirected(snapshot: Snapshot, policy: Policy) -> Iterator[Misdirected]:
    """Each such submission that has not ended. While the specs are halted, it is unknown which queues there are."""
    if policy.halted or not snapshot.submissions:
        return
    places: dict[tuple[str, str], list[Queue]] = {}
    for name in sorted(policy.declared - policy.parents - policy.renames.keys()):
        queue = policy.queues[name]
        places.setdefault((queue.cluster, queue.namespace), []).append(queue)
    for _, each in sorted(snapshot.submissions.items()):
        queues = places.get((each.cluster, each.ref.namespace))
        problem = _problem(each, policy) if queues and each.progress.phase not in FINAL else ""
        if queues and problem:
            yield Misdirected(each, problem, queues)


def with_misdirected(jobs: dict[str, JobDecision], context: Context) -> dict[str, JobDecision]:
    """The decisions, with a warning for each such submission, and a row if it waits and its name has no other."""
    told: dict[str, JobDecision] = {}
    for each in misdirected(context.given, context.policy):
        job_id = each.submission.job_id
        decision = told.get(job_id) or jobs.get(job_id)
        if decision is None:
            record = context.records.find(job_id)
            decision = JobDecision(JobState(job_id, Observation(record, record)), record)
        if each.submission.suspended and decision.row is None:
            decision = decision.showing_wait("", (Reason.INVALID_SPEC, each.message(), ""), {})
        told[job_id] = decision.with_diagnostic(each.warning())
    return jobs | told if told else jobs


def _problem(submission: Submission, policy: Policy) -> str:
    """What is wrong with the queue that a submission names, or "" if nothing is."""
    name = policy.renames.get(submission.queue, submission.queue)
    queue = policy.queues.get(name)
    if queue and queue.namespace != submission.ref.namespace:
        return f"queue {name} is for namespace {queue.namespace}"
    if queue and queue.cluster != submission.cluster:
        return f"queue {name} is in {called(queue.cluster)}"
    # A removed queue is still charged for what runs in it.
    if name in policy.declared or (queue and not submission.suspended):
        return ""
    if not name:
        return "it names no queue"
    return f"queue {name} has an error" if name in policy.frozen_queues else f"queue {name} is not declared"
