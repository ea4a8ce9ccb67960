"""Tries one change to a waiting job: the same `decide` and the same forecast, on specs that have the change."""

from dataclasses import replace
from typing import NamedTuple, Protocol

from reconciler.analysis.forecast import timeline_of
from reconciler.analysis.remedies.subject import Subject, document_of
from reconciler.model.jobs import name_of
from reconciler.model.phases import FINAL, Action
from reconciler.model.queues import Queue
from reconciler.model.remedies import Edit, Settings
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.times import LAST_INSTANT, Instant
from reconciler.planning.decide import Decision, decide
from reconciler.scheduling.types import Allocation

_WORK_OF_A_TRIAL = 500
_WORK_TO_DECIDE = 3
_WORK_TO_COMPILE = 3
_WORK_TO_RENDER = 150
"""These are for each job concerned. The unit is that of `SchedulingCycle.work`."""


class CannotEdit(Exception):
    """The change cannot be written into the job's document. Its text says why."""


class Editor(Protocol):
    """Knows how one job is written, which analysis does not."""

    @property
    def takes_lists(self) -> bool:
        """Whether the job can name several queues."""

    def may_use(self, queue: Queue) -> bool:
        """Whether a queue's `permissions.paths` take the job."""

    def edits(self, settings: Settings) -> tuple[Edit, ...]:
        """The fields to set. Raises CannotEdit."""

    def specs_with(self, edits: tuple[Edit, ...]) -> Specs:
        """What the repository would declare with those edits. Raises CannotEdit."""


class Outcome(NamedTuple):
    """How a job starts in one trial."""

    attempt: Allocation
    evicts: tuple[str, ...]


class Trials:
    """The trials of one job. Each takes from `work_left`, and a forecast stops when that is spent."""

    def __init__(self, subject: Subject, editor: Editor, work: int) -> None:
        self._subject, self._editor, self._context = subject, editor, subject.decision.context
        self.work_left = work
        self.is_cut = False
        """Some trial had too little work left to give an answer."""
        self.has_sibling_ahead = False
        """As things are, another job of its document starts before it."""
        self._errors = _errors(subject.decision)
        self._dearest_success = 0
        """The most work that a forecast has taken to start the job."""

    def start_as_it_is(self) -> Instant:
        """The time before which the job does not start as things are, or the last instant if it never does."""
        timeline, subject = timeline_of(self._subject.decision), self._subject
        first = LAST_INSTANT
        for started in timeline:
            if any(job.id in subject.family for job in started):
                first = min(first, timeline.now)
            self.has_sibling_ahead = first < timeline.now
            self.work_left -= timeline.last_work
            if any(job.id == subject.id for job in started):
                return timeline.now
            if self.work_left <= 0 or timeline.is_cut:
                self.is_cut = True
                return timeline.now
        return LAST_INSTANT

    def with_limit(self, limit: int, before: Instant) -> Outcome | None:
        """The outcome with another time limit, if the job then starts before that time. It reads no file."""
        subject, specs = self._subject, self._context.specs.declared or self._context.specs
        if subject.submission:
            return self.with_settings(Settings(time_limit=limit), before)
        if not self._spend(0):
            return None
        own = document_of(subject.spec)
        changed = {job.id: replace(job, time_limit=limit) for job in specs.jobs.values() if document_of(job) == own}
        return self._outcome(replace(specs, jobs={**specs.jobs, **changed}), self._context.given, subject.id, before)

    def with_settings(self, settings: Settings, before: Instant) -> Outcome | None:
        """The outcome with the edits made, if the job then starts before that time. Raises CannotEdit."""
        subject, context = self._subject, self._context
        if subject.submission:
            snapshot = self._resubmitted(settings)
            return self._outcome(context.specs, snapshot, subject.id, before) if self._spend(0) else None
        if not self._spend(self._work_to_edit()):
            return None
        specs = self._editor.specs_with(self._editor.edits(settings))
        queue = context.policy.queues[settings.queues[0]] if settings.queues else subject.queue
        return self._outcome(specs, context.given, f"{queue.namespace}/{subject.spec.name}", before)

    def allow_one_more(self) -> None:
        """Leave enough work to repeat, through the file, any trial that has started the job."""
        self.work_left = max(self.work_left, self._work_to_edit() + self._work_to_decide() + self._dearest_success)

    def _work_to_edit(self) -> int:
        return _WORK_TO_COMPILE * len(self._context.specs.jobs) + _WORK_TO_RENDER * len(self._subject.family)

    def _work_to_decide(self) -> int:
        return _WORK_OF_A_TRIAL + _WORK_TO_DECIDE * (
            len(self._subject.decision.jobs) + len(self._context.snapshot.nodes)
        )

    def _spend(self, work: int) -> bool:
        """Take the work of deciding once, and this much more. Returns False if none was left."""
        if self.work_left <= 0:
            self.is_cut = True
            return False
        self.work_left -= work + self._work_to_decide()
        return True

    def _resubmitted(self, settings: Settings) -> Snapshot:
        """The snapshot in which the job's workload has these settings as its annotations and its label."""
        snapshot, own = self._context.given, self._subject.submission
        assert own is not None
        submissions = dict(snapshot.submissions)
        for key, each in submissions.items():
            if each.ref.uid == own.ref.uid:
                submissions[key] = replace(
                    each,
                    time_limit=settings.time_limit or each.time_limit,
                    flavors=settings.flavors or each.flavors,
                    queue=settings.queues[0] if settings.queues else each.queue,
                )
        return replace(snapshot, submissions=submissions)

    def _outcome(self, specs: Specs, snapshot: Snapshot, job_id: str, before: Instant) -> Outcome | None:
        context = self._context
        decision = decide(specs, snapshot, context.records, context.now, reuse=self._subject.decision.reuse)
        if job_id not in decision.jobs or self._does_harm(decision, job_id):
            return None
        timeline, at_first = timeline_of(decision), self.work_left
        for passes, started in enumerate(timeline.before(before)):
            # `decide` has made the first pass as well, and has explained it, which costs as much again.
            self.work_left -= timeline.last_work * (1 if passes else 3)
            if attempt := next((job for job in started if job.id == job_id), None):
                self._dearest_success = max(self._dearest_success, at_first - self.work_left)
                return Outcome(attempt, timeline.evicted_for(self._family_beside(job_id)))
            if self.work_left <= 0 or timeline.is_cut:
                self.is_cut = True
                break
        return None

    def _family_beside(self, job_id: str) -> set[str]:
        """The ids of the document's jobs, in the namespace of this one."""
        return {job_id.removesuffix(name_of(job_id)) + job.name for job in self._subject.family.values()}

    def _does_harm(self, decision: Decision, job_id: str) -> bool:
        """Whether the change brings an error, ends a job, or makes one run that was not going to."""
        if not _errors(decision) <= self._errors:
            return True
        before, moved = self._subject.decision.plan.jobs, self._family_beside(job_id)
        for row in decision.plan.jobs.values():
            old = before.get(row.id)
            if old is None:
                is_harmed = job_id == self._subject.id or row.id not in moved
            elif row.action is Action.STOP and old.action is not Action.STOP:
                # A job that moves to another namespace gives up its old place in line.
                is_harmed = job_id == self._subject.id or row.id not in self._subject.family
            else:
                is_harmed = (old.phase in FINAL) != (row.phase in FINAL)
            if is_harmed:
                return True
        return False


def _errors(decision: Decision) -> set[tuple[str, str]]:
    """The file and the text of each error. An edit may move the lines."""
    return {(each.file, each.message) for each in decision.plan.diagnostics if each.severity == "error"}
