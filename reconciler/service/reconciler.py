"""One pass, and the publishing of what it found. `plan`, `apply`, `run` and `demo` are all made of these two."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from reconciler.cluster.api import Rejected
from reconciler.cluster.execute.executor import Applied
from reconciler.cluster.leader.election import Leadership
from reconciler.cluster.multicluster.fleet import Behind, Fleet
from reconciler.model.clusters import by_key
from reconciler.model.errors import BadRecords, ReconcilerError, Unreachable
from reconciler.model.phases import Action
from reconciler.model.plan import JobPlan, Plan, Step, job_of
from reconciler.model.records import Changes, Records, Summary
from reconciler.model.snapshot import Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.planning.decide import Decision, decide
from reconciler.planning.memo import Memo
from reconciler.planning.recording import is_recorded
from reconciler.service.records.journal_keeper import JournalKeeper
from reconciler.service.records.lost_records import replacements
from reconciler.service.records.store import Observation, RecordStore

_TRIES = 5


class SpecSource(Protocol):
    @property
    def outage(self) -> ReconcilerError | None:
        """Why the specs may not be the newest."""

    def specs(self, records: Records, generation: int = 0) -> Specs: ...

    def identity(self, recorded: Summary) -> Summary: ...


class Pass(NamedTuple):
    plan: Plan
    applied: Applied

    def acted_on(self, row: JobPlan) -> bool:
        """An eviction is a step of the job that asks for it."""
        return row.action not in (Action.WAIT, Action.NONE) and (row.other or row.id) not in self.applied.failures


class Reconciler:
    def __init__(
        self,
        source: SpecSource,
        store: RecordStore,
        fleet: Fleet,
        clock: Callable[[], int],
        leadership: Leadership | None = None,
    ) -> None:
        self.source, self.store, self.fleet, self.clock = source, store, fleet, clock
        self.leadership = leadership
        self._term, self._fences_git = 0, False
        self.observing = False
        """Whether to write status only, and change nothing in the cluster."""
        self._snapshot = Snapshot()
        self._journal = JournalKeeper(fleet)
        self._generation, self._memo = store.generation, Memo()

    def decision(self) -> Decision:
        """What a pass would do. Writes nothing, to the cluster or to the remote."""
        for _ in range(_TRIES):
            decision, commits = self._decide()
            if self._has_all(commits):
                return decision
            self.store.sync(commits, restore=False)
        raise _busy()

    def leads(self) -> bool:
        return self.leadership is None or self.leadership.lease.is_held()

    def reconcile(self) -> Pass:
        self._take_office()
        for _ in range(_TRIES):
            with self.store.lock:
                decision, commits = self._decide()
                plan = decision.plan
                if self._has_all(commits):
                    self.store.record(
                        plan.changes, Observation(decision.draft.specs, self._snapshot, decision.draft.now)
                    )
                    if plan.steps and self.store.place and not commits and not self.observing:
                        self._note_place()
                    if self._fences_git:
                        # Any commit will do: a deposed leader's late push then no longer fits on the branch.
                        summary, self._fences_git = self.store.records().summary, False
                        self.store.record(Changes(summary=replace(summary, takeovers=summary.takeovers + 1)))
                    if unconfirmed_creates := self.fleet.unconfirmed_creates().values():
                        plan = replace(
                            plan, wake_at=min(*unconfirmed_creates, plan.wake_at or max(unconfirmed_creates))
                        )
                    return Pass(plan, Applied([], {}) if self.observing else self._apply(plan.steps))
            self.store.sync(commits)
        raise _busy()

    def publish(self, patience: int = 0) -> bool:
        """Push the records, let the clusters remember that, and only then let go of the workloads that they cover.

        Returns whether that changed what the next pass sees. `patience` is as for `RecordStore.push`.
        """
        if self.leadership:
            self.leadership.lease.check()
            if self._term != self.leadership.lease.term:
                return True
        if not self.store.push(self.clock(), patience):
            self.sync()
            return True
        if self.observing:
            return False
        pushed = self.store.pushed()
        held = (
            workload for workload in self._snapshot.workloads.values() if workload.held and self._may_release(workload)
        )
        unconfirmed_creates = self.fleet.unconfirmed_creates()
        safe = [
            w for w in held if w.stamp.id not in unconfirmed_creates and is_recorded(pushed.records.find(w.stamp.id), w)
        ]
        try:
            return self.fleet.publish(pushed.commit, self.store, safe)
        except Behind:
            self.sync()
            return True

    def sync(self) -> None:
        """Take in what others have pushed. Only the leader mends a branch that has lost commits."""
        self.store.sync(self.fleet.commits(), restore=self.leads())

    def accept_loss(self) -> None:
        """Go on from the records as they are, and with the clusters that the specs now lead to."""
        self._take_office()
        specs = self.source.specs(self.store.records(), self.store.generation)
        snapshot, commits = self.fleet.look(by_key(specs.shared.clusters), {})
        try:
            self.store.sync(commits)
        except BadRecords:
            if self._has_all(commits):
                raise
            self._replace_lost_records(specs, snapshot)
        summary = self.store.records().summary
        if snapshot.outages or set(summary.clusters.values()) - set(snapshot.identities.values()):
            self._journal.accept_loss(snapshot, self.source.identity(summary).installation, summary.clusters)
        # A cluster that is declared and merely silent is not given up. One under a new name could be any of them.
        unknown = snapshot.outages.keys() - summary.clusters.keys()
        kept = {key: identity for key, identity in summary.clusters.items() if key in snapshot.outages or unknown}
        gone = {*summary.gone, *summary.clusters.values()} - {*kept.values(), *snapshot.identities.values()}
        self.store.record(Changes(summary=replace(summary, clusters=kept, gone=tuple(sorted(gone)))))

    def _replace_lost_records(self, specs: Specs, snapshot: Snapshot) -> None:
        """The checkpoints stop every pass until what stands in for the lost records is pushed."""
        store, now = self.store, self.clock()
        checkpoints = {cluster: cluster.checkpoint() for cluster in self.fleet.clusters().values()}
        lost = [each for each in checkpoints.values() if not store.contains(each.commit)]
        jobs = replacements(lost, specs, snapshot, store.records(), now)
        store.record(Changes(jobs, summary=self.source.identity(store.records().summary)))
        if not store.push(now):
            raise _busy()
        commit = store.pushed().commit
        for cluster, checkpoint in checkpoints.items():
            cluster.move_checkpoint(store.noted_in(checkpoint, commit), commit)

    def _apply(self, steps: Sequence[Step]) -> Applied:
        """Take the steps, but for the starts that could not be written to the journal first."""
        held_back = self._journal.write_ahead(steps, self._snapshot, self.store.pushed().records, self.clock())
        if not held_back:
            return self.fleet.apply(steps)
        applied = self.fleet.apply([step for step in steps if job_of(step) not in held_back])
        return Applied(applied.done, applied.failures | held_back)

    def _note_place(self) -> None:
        """Until there is a checkpoint, nothing else leads back to the workloads if the history is rewritten."""
        for cluster in self.fleet.clusters().values():
            checkpoint = cluster.checkpoint()
            if not checkpoint.place:
                try:
                    cluster.move_checkpoint(checkpoint._replace(place=self.store.place), checkpoint.commit)
                except Rejected as rejection:
                    raise Unreachable(f"cannot write the checkpoint: {rejection}") from None

    def _take_office(self) -> None:
        """Another process may have written since this one last did, so nothing that this one remembers counts."""
        if self.leadership is None:
            return
        lease = self.leadership.lease
        lease.check()
        if self._term == (term := lease.term):
            return
        with self.store.lock:
            self.fleet.close()
            self._journal.forget()
            self.store.drop_unpushed()
            self._snapshot, self._term, self._fences_git = Snapshot(), term, lease.deposed_another

    def _may_release(self, workload: Workload) -> bool:
        return self.leadership is None or self.leadership.may_release(workload.cluster)

    def _has_all(self, commits: Iterable[str]) -> bool:
        return all(map(self.store.contains, commits))

    def _decide(self) -> tuple[Decision, frozenset[str]]:
        """The decision, and the status commits that the records must contain for it to be acted on."""
        if self._generation != self.store.generation:
            # Records from someone else may tell of workloads that our watches have yet to show.
            self._generation = self.store.generation
            self._memo = Memo()
            self.fleet.expire()
            self._journal.forget()
        records = self.store.records()
        records = replace(records, summary=self.source.identity(records.summary))
        specs = self.source.specs(records, self._generation)
        specs = replace(specs, stale=True) if self.source.outage else specs
        clusters, summary = by_key(specs.shared.clusters), records.summary
        snapshot, commits = self.fleet.look(clusters, summary.clusters)
        snapshot = self._journal.completed(snapshot, summary.installation, clusters, summary.clusters)
        self._snapshot = snapshot = self._held_until_pushed(snapshot)
        return decide(specs, snapshot, records, self.clock(), observing=self.observing, memo=self._memo), commits

    def _held_until_pushed(self, snapshot: Snapshot) -> Snapshot:
        """Someone may have taken a finalizer off by hand. We at least must not delete the only trace of an outcome."""
        pushed = self.store.pushed().records
        bare = {
            job_id: replace(workload, held=True)
            for job_id, workload in snapshot.workloads.items()
            if not workload.held and not is_recorded(pushed.find(job_id), workload)
        }
        return replace(snapshot, workloads={**snapshot.workloads, **bare}) if bare else snapshot


def _busy() -> ReconcilerError:
    return Unreachable("Another process keeps changing the status branch. Is `reconciler run` at work on it?")
