"""Chooses the changes to try for a waiting job, and keeps those that start it sooner."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from reconciler.analysis.pricing import price_of
from reconciler.analysis.remedies.subject import Subject, document_of
from reconciler.analysis.remedies.trials import CannotEdit, Editor, Outcome, Trials
from reconciler.model.containment import contain
from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Phase
from reconciler.model.remedies import Remedies, Remedy, RemedyKind, Settings
from reconciler.model.times import DAY, LAST_INSTANT, MINUTE, Instant
from reconciler.planning.lifecycle.attempts.resuming import time_used
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run

T = TypeVar("T")

MAX_WORK = 380_000
"""How much all trials of one job may do, in the unit of `SchedulingCycle.work`. It takes a few seconds."""
SHORTEST_LIMIT = 5 * MINUTE
LONGEST_LIMIT = 30 * DAY
"""The limits between which one is sought. The second is for a job that has none."""
_OUT_OF_WORK = "some changes, since the search is bounded and there is much to forecast"


def find_remedies(subject: Subject, editor: Editor, expected: Instant | None) -> Remedies:
    """The changes that start a job before `expected`, or at a known time if that is None."""
    search, spec = _Search(subject, editor, MAX_WORK), subject.spec
    try:
        search.run(expected)
    except Exception as error:
        # The reason why a job waits is worth having without its remedies.
        search.not_tried.append(f"some changes, because of {contain(error, subject.id)}")
    return Remedies(
        id=subject.id,
        found=sorted(search.found, key=lambda each: (each.start, len(each.evicts))),
        not_tried=list(dict.fromkeys(search.not_tried)),
        file="" if subject.submission else spec.file,
        workload=subject.submission.ref if subject.submission else None,
        cluster=subject.queue.cluster,
        time_limit=subject.time_limit,
        resumes=spec.total_time is not None,
        shared_with=document_of(spec) if spec.time_of or len(subject.family) > 1 else "",
    )


class _Search:
    """The search for one job. `run` fills `found` and `not_tried`."""

    def __init__(self, subject: Subject, editor: Editor, work: int) -> None:
        self._subject, self._editor, self._work = subject, editor, work
        self._trials, self._context = Trials(subject, editor, work // 4), subject.decision.context
        self._to_beat: Instant = 0
        self._siblings_known_until: Instant = LAST_INSTANT
        self.found: list[Remedy] = []
        self.not_tried: list[str] = []

    def run(self, expected: Instant | None) -> None:
        trials = self._trials
        self._to_beat = expected or 0
        if expected is None or len(self._subject.family) > 1:
            earliest = trials.start_as_it_is()
            self._to_beat, self._siblings_known_until = expected or earliest, earliest
        # Until here it had a quarter of the work.
        trials.work_left += self._work - self._work // 4
        if self._to_beat > self._context.now:
            for stage in self._in_turn([self._resume, self._flavors, self._queues, self._limits]):
                self.found += stage()
        if trials.is_cut:
            self.not_tried.append(_OUT_OF_WORK)

    def _in_turn(self, items: Sequence[T]) -> Iterator[T]:
        """The items, each with an equal share of the work that is left, so that none crowds out the others."""
        for done, item in enumerate(items):
            for_the_rest = self._trials.work_left - self._trials.work_left // (len(items) - done)
            self._trials.work_left -= for_the_rest
            yield item
            self._trials.work_left += for_the_rest

    def _flavors(self) -> Iterator[Remedy]:
        others, own = self._subject.other_flavors(), self._subject.spec.flavors
        if others and self._is_shared("another flavor", lambda job: job.flavors):
            for name in self._in_turn(others):
                yield from self._best("flavor", Settings(flavors=(*own, name)), Settings(flavors=(name,)))

    def _queues(self) -> Iterator[Remedy]:
        subject = self._subject
        others = [queue for queue in subject.other_queues() if self._editor.may_use(queue)]
        if others and self._is_shared("another queue", lambda job: tuple(each.queue for each in job.renderings)):
            for queue in self._in_turn(others):
                choices = [Settings(queues=(queue.name,))]
                if self._editor.takes_lists and queue.namespace == subject.queue.namespace:
                    choices.insert(0, Settings(queues=(*subject.queues, queue.name)))
                yield from self._best("queue", *choices)

    def _resume(self) -> Iterator[Remedy]:
        total = self._total_time()
        if total and self._is_shared("resume", _times_of):
            yield from self._best("resume", Settings(total_time=total))

    def _limits(self) -> Iterator[Remedy]:
        """Shorter limits. Each comes also with `resume`, which keeps the job all its time, unless that alone does."""
        if not self._is_shared("a shorter time limit", _times_of):
            return
        if self._would_cut_others_short():
            others = f"other jobs of {document_of(self._subject.spec)}"
            self.not_tried.append(f"a shorter time limit, which would cut short {others} that run before it")
            return
        # Later than that, another job of its document might be ahead.
        self._to_beat = min(self._to_beat, self._siblings_known_until + 1)
        total, resumed = self._total_time(), [each.start for each in self.found if each.kind == "resume"]
        for limit in self._helpful_limits():
            # What the search has found is checked through the file, whatever work it has left.
            self._trials.allow_one_more()
            for remedy in self._best("timeLimit", Settings(time_limit=limit)):
                yield remedy
                if total and all(remedy.start < start for start in resumed):
                    self._trials.allow_one_more()
                    yield from self._best("resume", Settings(time_limit=limit, total_time=total))

    def _total_time(self) -> int | None:
        """The `totalTime` that leaves the job the time which it has now. None if `resume` is not for it."""
        subject = self._subject
        if subject.submission or subject.spec.total_time or subject.time_limit is None:
            return None
        # Earlier attempts count against it although they saved nothing, and the trials of a matrix share it.
        records = (subject.decision.jobs[job_id].record for job_id in subject.family.keys() & subject.decision.jobs)
        used = (time_used(attempts_of_run(each)) for each in records if each and each.phase not in FINAL)
        return subject.time_limit + max(used, default=0)

    def _would_cut_others_short(self) -> bool:
        """Whether a job of the same document runs before this one. Ending that sooner is no remedy."""
        rows = (self._subject.decision.plan.jobs.get(job_id) for job_id in self._subject.family)
        return self._trials.has_sibling_ahead or any(row and row.phase not in (*FINAL, Phase.QUEUED) for row in rows)

    def _helpful_limits(self) -> list[int]:
        """The longest limit that helps at all and, if shorter ones help more, the longest that helps most."""
        above = self._subject.time_limit or LONGEST_LIMIT + MINUTE
        best = self._trials.with_limit(SHORTEST_LIMIT, self._to_beat) if above > SHORTEST_LIMIT else None
        if best is None:
            return []
        helps_most = self._longest(SHORTEST_LIMIT, above, best.attempt.start + 1)
        longer = helps_most + MINUTE
        if longer >= above or not self._trials.with_limit(longer, self._to_beat):
            return [helps_most]
        return [helps_most, self._longest(longer, above, self._to_beat)]

    def _longest(self, known: int, above: int, before: Instant) -> int:
        """The longest limit of whole minutes that starts the job before a time. It is from `known` to below `above`.

        If the work runs out, it is the longest that was found.
        """
        low, high = known // MINUTE, -(-above // MINUTE)
        while high - low > 1:
            middle = (low + high) // 2
            if self._trials.with_limit(middle * MINUTE, before):
                low = middle
            else:
                high = middle
        return low * MINUTE

    def _is_shared(self, change: str, value_of: Callable[[Job], object]) -> bool:
        """Whether the document's jobs agree on a field. If not, it comes from matrix values, which name the trials."""
        if len(set(map(value_of, self._subject.family.values()))) > 1:
            self.not_tried.append(f"{change}, since the trials of {document_of(self._subject.spec)} differ in that")
            return False
        return True

    def _best(self, kind: RemedyKind, *choices: Settings) -> list[Remedy]:
        """The remedy for the choice with the earliest start, and of equals the first. It is empty if none helps."""
        found: list[Remedy] = []
        for settings in choices:
            before = found[0].start if found else self._to_beat
            try:
                if before > self._context.now and (outcome := self._trials.with_settings(settings, before)):
                    found = [self._remedy(kind, settings, outcome)]
            except CannotEdit as error:
                self.not_tried.append(f"an edit of {error}")
        return found

    def _remedy(self, kind: RemedyKind, settings: Settings, outcome: Outcome) -> Remedy:
        attempt, subject = outcome.attempt, self._subject
        cluster = self._context.policy.queues[attempt.queue].cluster
        return Remedy(
            kind=kind,
            settings=settings,
            edits=self._editor.edits(settings),
            start=attempt.start,
            queue=attempt.queue,
            flavor=attempt.flavor,
            time_limit=None if attempt.end is None else attempt.end - attempt.start,
            new_id="" if attempt.id == subject.id else attempt.id,
            new_cluster="" if cluster == subject.queue.cluster else cluster,
            evicts=outcome.evicts,
            is_opportunistic=attempt.opportunistic,
            price=price_of(attempt, self._context),
        )


def _times_of(job: Job) -> tuple[int | None, int | None]:
    return job.time_limit, job.total_time
