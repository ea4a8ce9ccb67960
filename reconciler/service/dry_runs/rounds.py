"""Decides, tries the pods of the jobs that the decision would start, and decides again until it rests on no guess."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

from reconciler.cluster.background import PATIENCE, Background
from reconciler.cluster.execute.executor import ClusterExecutor
from reconciler.cluster.execute.pod_probe import Answer, Outcome, Subject
from reconciler.model.phases import Reason
from reconciler.model.snapshot import Snapshot
from reconciler.planning.decide import Decision
from reconciler.service.dry_runs.answers import KEPT_FOR, Answers
from reconciler.service.dry_runs.pilots import choose_pilots, follow_pilots
from reconciler.service.dry_runs.subjects import Key, Subjects, starts_of, was_refused, without_pods

Clusters = Mapping[str, ClusterExecutor]

_UNANSWERED = "the dry run of its pods has had no answer yet"
_ROUNDS = 3
"""After how many decisions a pass stops finding further jobs to try, and has all that are untried wait."""
_WAITING_SHAPES_PER_PASS = 200
_SURVEY_EVERY = 10
"""How often, in seconds, all waiting jobs are looked through if no commit or object has changed."""
_LONGEST_WAIT = 40.0
"""For how many seconds in all a single command waits for late answers. The API server gives a webhook 30."""


class _Survey(NamedTuple):
    """What the waiting shapes were last found for, and until when that holds."""

    version: int = 0
    bases: object = None
    until: int = 0


class PodDryRuns:
    """Makes the dry runs of one reconciler, and puts what they show in its snapshots."""

    def __init__(self, clock: Callable[[], int], background: Background, *, writes: bool) -> None:
        """Only one that `writes` makes namespaces, and warns that it may not create pods."""
        self._clock, self._background, self._writes = clock, background, writes
        self._subjects, self.answers = Subjects(), Answers()
        self._asking: dict[Key, tuple[str, Future[Answer]]] = {}
        """The questions that have had no answer, each with its lane."""
        self._held: set[Key] = set()
        """Those of them that a job was to start on. Their jobs wait until the answer comes."""
        self._waiting: Collection[Key] = ()
        self._surveyed = _Survey()
        self._waited = 0.0

    def settled(
        self,
        snapshot: Snapshot,
        reached: Clusters,
        untried: Collection[str],
        decide: Callable[[Snapshot], Decision],
    ) -> tuple[Decision, Snapshot]:
        """A decision that starts no job on a guess, and the snapshot with all that was learnt on the way.

        `reached` are the clusters that may be asked, and `untried` the keys of those in which dry runs are turned off.
        """
        clusters = {key: cluster for key, cluster in reached.items() if key not in untried}
        for key, cluster in reached.items():
            cluster.creates.pods_are_tried = key in clusters
        now = self._clock()
        self._collect()
        self.answers.forget(untried)
        decision = decide(self._with_answers(snapshot, clusters, {}, now))
        self._subjects.update(decision)
        follow_pilots(self.answers.known, decision)
        self._held.intersection_update(self._asking)
        surveyed = self._survey(decision, clusters)
        due = [*self._outdated(without_pods(decision), clusters), *surveyed, *self._outdated(self._failing(), clusters)]
        due = [key for key in due if key not in self._asking][:_WAITING_SHAPES_PER_PASS]
        behind_pilots: dict[Key, str] = {}
        for number in count(1):
            needed = self._needed(decision, clusters)
            if number <= _ROUNDS:
                self._ask(needed, due, decision, clusters)
                needed, due = self._needed(decision, clusters), []
            else:
                needed += self._outdated(self._waiting, clusters)
            self._held.update(key for key in needed if not self._may_stand_in(key, clusters))
            starts = [(key, start) for key, start in starts_of(decision) if self._needs_a_pilot(key, clusters)]
            behind_pilots |= choose_pilots(self.answers.known, starts, decision)
            learnt = self._with_answers(snapshot, clusters, behind_pilots, now)
            if not _tells_more(learnt, decision):
                break
            decision = decide(learnt)
        return decision._replace(plan=replace(decision.plan, wake_at=self._wake_at(decision, clusters))), learnt

    def await_answers(self) -> bool:
        """Waits for an answer that is late, and returns whether that calls for another pass.

        It is for a single command, which has no later pass to wake.
        """
        if not (self._held or self._asking):
            self._waited = 0.0
            return False
        if self._waited >= _LONGEST_WAIT:
            return False
        began, futures = time.monotonic(), [future for _, future in self._asking.values()]
        wait(futures, _LONGEST_WAIT - self._waited, FIRST_COMPLETED)
        wait(futures, PATIENCE / 4)
        self._waited += max(time.monotonic() - began, _LONGEST_WAIT / 200)
        return True

    def _needed(self, decision: Decision, clusters: Clusters) -> list[Key]:
        """The keys that the decision's starts rest on, and that have no fresh answer."""
        keys: dict[Key, None] = {}
        tried_alone = {key.job for key in self.answers.known if key.job}
        for key, start in starts_of(decision):
            keys[key] = None
            if start.stamp.id in tried_alone or was_refused(start, decision):
                keys[key.alone(Subject(start.stamp, start.rendered))] = None
        return [key for key in keys if key.cluster in clusters and not self._is_fresh(key, clusters, to_start=True)]

    def _survey(self, decision: Decision, clusters: Clusters) -> list[Key]:
        """Finds the waiting shapes anew if that is due, and then returns those whose answer is missing or old.

        Shapes that were mutated are returned even if no job of theirs waits, since plans presume on them.
        """
        now, known = self._clock(), self.answers.known
        places = {(queue.cluster, queue.namespace) for queue in decision.context.policy.queues.values()}
        bases = {place: clusters[place[0]].pods.basis(place[1]) for place in places if place[0] in clusters}
        last = self._surveyed
        if (last.version, last.bases) == (self._subjects.version, bases) and now < last.until:
            return []
        if last.version != self._subjects.version:
            self.answers.doubt_denials(now)
        self._surveyed = _Survey(self._subjects.version, bases, now + _SURVEY_EVERY)
        self._waiting = set(self._subjects.waiting_shapes(decision))
        self.answers.keep_only(self._waiting, now)
        mutated = (key for key, each in known.items() if each.verdict and each.verdict.mutations and not key.job)
        old = self._outdated({*self._waiting, *mutated}, clusters)
        return sorted(old, key=lambda key: (key not in self._waiting, key in known, key))

    def _failing(self) -> list[Key]:
        """The waiting shapes whose last dry run was refused or has failed, and that are not being tried again."""
        failing = (key for key, each in self.answers.known.items() if each.failures)
        return [key for key in failing if key in self._waiting and key not in self._asking]

    def _outdated(self, keys: Iterable[Key], clusters: Clusters) -> list[Key]:
        return [key for key in keys if key.cluster in clusters and not self._is_fresh(key, clusters)]

    def _is_fresh(self, key: Key, clusters: Clusters, *, to_start: bool = False) -> bool:
        known = self.answers.known.get(key)
        if known is None or known.basis != clusters[key.cluster].pods.basis(key.namespace):
            return False
        if to_start and self._writes and known.outcome is Outcome.NO_NAMESPACE:
            # The namespace is made only for a job that starts, and its pods cannot be tried before.
            return False
        is_settled = known.is_accepted and not (to_start or key.job or known.failures)
        return self._clock() < (known.at + KEPT_FOR if is_settled else known.fresh_until)

    def _may_stand_in(self, key: Key, clusters: Clusters) -> bool:
        """Whether an old answer may serve while the new one is late. Otherwise a slow webhook could starve its jobs."""
        known = self.answers.known.get(key)
        if known is None or not known.is_accepted or known.outcome is Outcome.NO_NAMESPACE:
            return False
        return self._is_fresh(key, clusters)

    def _needs_a_pilot(self, key: Key, clusters: Clusters) -> bool:
        cluster = clusters.get(key.cluster)
        if cluster is None or key in self._held or cluster.cache.namespaces.get("", key.namespace) is None:
            return False
        return cluster.pods.may_mutate()

    def _ask(self, needed: list[Key], due: list[Key], decision: Decision, clusters: Clusters) -> None:
        """Sends the questions that are not under way yet, and waits a moment for their answers."""
        asked, urgent = [], set(needed)
        for key in dict.fromkeys((*needed, *due)):
            subjects = [] if key in self._asking else self._subjects.of(key, decision)
            if not subjects:
                continue
            cluster = clusters[key.cluster]
            # A job that fits no node may fit once a webhook has changed its pods, which takes the namespace to tell.
            rows = (decision.plan.jobs.get(each.stamp.id) for each in subjects)
            needs_it = key in urgent or any(row and row.reason == Reason.UNSCHEDULABLE for row in rows)
            make = cluster.creates.make_namespace if self._writes and needs_it else None
            question = partial(cluster.pods.ask, key.namespace, subjects, make, is_for_a_start=key in urgent)
            lane = subjects[0].rendered.queue
            self._asking[key] = lane, self._background.submit(lane, question, is_urgent=key in urgent)
            asked.append(self._asking[key])
        self._background.wait_a_moment(asked)
        self._collect()

    def _collect(self) -> None:
        for key in [key for key, (_, future) in self._asking.items() if future.done()]:
            self._held.discard(key)
            self.answers.add(key, self._asking.pop(key)[1].result(), self._clock())
            known = self.answers.known[key]
            if self._writes and known.outcome is Outcome.NO_RIGHT and not known.is_accepted:
                # Nothing would ever lift it.
                known.verdict = None

    def _with_answers(
        self, snapshot: Snapshot, clusters: Clusters, behind_pilots: Mapping[Key, str], now: int
    ) -> Snapshot:
        held = dict.fromkeys(self._held, _UNANSWERED) | dict(behind_pilots)
        snapshot = self.answers.added_to(snapshot, held, now)
        if not self._writes:
            return snapshot
        off = [replace(each, cluster=key) for key, cluster in clusters.items() for each in cluster.pods.disabled()]
        return replace(snapshot, disabled=(*snapshot.disabled, *off)) if off else snapshot

    def _wake_at(self, decision: Decision, clusters: Clusters) -> int | None:
        """The plan's own time for the next pass, or an earlier one at which a question is due again."""
        now, known = self._clock(), self.answers.known
        times = [known[key].fresh_until for key in self._failing() if key.cluster in clusters]
        if not self._held <= self._asking.keys():
            times.append(now + 1)
        return min(filter(None, [decision.plan.wake_at, *(max(time, now + 1) for time in times)]), default=None)


def _tells_more(learnt: Snapshot, decision: Decision) -> bool:
    """Whether the snapshot could lead to another decision. A namespace whose pods are as predicted is not in it."""
    given = decision.context.given
    return any(getattr(learnt, name) != getattr(given, name) for name in ("pod_verdicts", "refusals", "disabled"))
