"""One pass of the controller, and the publishing of its results.

A pass reads the specs, the records and the clusters, calls `decide`, and applies the plan's steps. Publishing pushes
the records to the status branch. `plan`, `apply`, `run` and `demo` are all made of these two.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from reconciler.cluster.api import Rejected
from reconciler.cluster.execute.executor import Applied
from reconciler.cluster.execute.set_aside_jobs import SetAsideJobs
from reconciler.cluster.leader.election import Leadership
from reconciler.cluster.multicluster.fleet import Behind, Fleet
from reconciler.cluster.observe.adoptables import Wanted, wanted_by
from reconciler.model.clusters import Clusters, by_key, qualified
from reconciler.model.containment import Culprits
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.mutations import PodVerdict
from reconciler.model.phases import Action
from reconciler.model.plan import JobPlan, Plan, Step, job_of
from reconciler.model.queues import Queue
from reconciler.model.records import Changes, Records, Summary
from reconciler.model.snapshot import Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.planning.decide import Decision, decide
from reconciler.planning.lifecycle.attempts.observe import is_recorded
from reconciler.planning.reuse import Reuse
from reconciler.service.dry_runs.rounds import PodDryRuns
from reconciler.service.dry_runs.stored import stored_summary, with_stored_tolerations
from reconciler.service.kept_logs import KeptLogs
from reconciler.service.publishing.dashboard import PassInputs
from reconciler.service.records.journal_keeper import JournalKeeper
from reconciler.service.records.store import RecordStore

BRANCH_KEEPS_CHANGING = "Another process keeps changing the status branch. Is `reconciler run` at work on it?"

_IDLE_ACTIONS = (Action.WAIT, Action.NONE)
_TRIES = 5
"""How often a pass fetches the status branch and decides again before it gives up."""
_RETRY_UNWRITABLE_AFTER = 600
"""The seconds until a job whose record could not be written is tried again. Each failure lists the clusters anew."""


class SpecSource(Protocol):
    """Where a pass gets its specs. `Source` reads them from Git or a folder, and a simulation keeps them in memory."""

    @property
    def outage(self) -> ReconcilerError | None:
        """The failure because of which the specs may not be the newest, if there is one."""

    def specs(self, records: Records, generation: int = 0) -> Specs:
        """The compiled specs. `generation` is the record store's, so that caches notice replaced records."""

    def identity(self, recorded: Summary) -> Summary:
        """The recorded summary, completed with the installation's name and the branch and folder that are read."""


class Pass(NamedTuple):
    """What one pass saw, decided and did."""

    plan: Plan
    applied: Applied
    snapshot: Snapshot
    """The clusters as they were before the steps."""
    records_before: Records
    records: Records
    """The records with the plan's changes made."""

    def acted_on(self, row: JobPlan) -> bool:
        """Whether the row has an action that did not fail. An eviction fails under the id of the job that asks."""
        return row.action not in _IDLE_ACTIONS and (row.other or row.id) not in self.applied.failures


class Reconciler:
    """The controller of one installation. One thread may call `reconcile` while another calls `publish`."""

    def __init__(
        self,
        source: SpecSource,
        store: RecordStore,
        fleet: Fleet,
        clock: Callable[[], int],
        leadership: Leadership | None = None,
    ) -> None:
        """`leadership` is None where no lease is needed: for a plan, an observer or a simulation."""
        self.source, self.store, self.fleet, self.clock = source, store, fleet, clock
        self.leadership, self.journal = leadership, JournalKeeper(fleet)
        self.observing = False
        """Whether to write status only, and change nothing in the cluster."""
        self.dry_runs: PodDryRuns | None = None
        """What tries jobs' pods in real clusters. A simulated one holds no surprise."""
        self.logs: KeptLogs | None = None
        """What keeps the ends of jobs' logs, where this process acts on real clusters."""
        self.pod_verdicts: Mapping[str, Mapping[str, PodVerdict]] = {}
        """What a simulation takes over from the real clusters instead."""
        self._stored_for: int | None = None
        """The generation of the records whose stored snapshot `dry_runs` has been given."""
        self._term = 0
        """The term of the lease in which this process last made a pass."""
        self._takeover_unrecorded = False
        """Whether this process has deposed a leader, and has yet to say so in the records."""
        self._snapshot = Snapshot()
        self._set_aside: Collection[str] = ()
        """The jobs that the last pass left as they are."""
        self._unwritable = SetAsideJobs(clock)
        self._generation = store.generation
        self._reuse: Reuse | None = None
        self._wanted: tuple[object, Wanted] = None, {}
        """The jobs of the last pass, and the live objects that their manifests stand for."""

    def reconcile(self) -> Pass:
        """Make one pass: decide, record the changes in memory, and apply the steps.

        Nothing is done while a cluster's status anchor names a commit that the records lack, because a job that has
        finished could then run again.
        """
        self.check_lease()
        for _ in range(_TRIES):
            with self.store.lock:
                decision, anchor_commits = self._decide()
                if self.store.contains(*anchor_commits):
                    return self._act_on(decision)
            self.store.sync(anchor_commits)
        raise Unreachable(BRANCH_KEEPS_CHANGING)

    def decision(self) -> Decision:
        """What a pass would do. This writes nothing, to the cluster or to the remote."""
        for _ in range(_TRIES):
            decision, anchor_commits = self._decide()
            while self.await_dry_runs():
                decision, anchor_commits = self._decide()
            if self.store.contains(*anchor_commits):
                return decision
            self.store.sync(anchor_commits, restore=False)
        raise Unreachable(BRANCH_KEEPS_CHANGING)

    def await_dry_runs(self) -> bool:
        """Wait for a dry run that was too slow for the last pass. Returns whether that calls for another pass."""
        return self.dry_runs is not None and self.dry_runs.await_answers()

    def publish(self, snapshot_delay: int = 0) -> bool:
        """Push the records, move the status anchors, and only then release the finalizers of recorded workloads.

        Returns whether that changed what the next pass sees. The argument is passed on to `RecordStore.push`.
        """
        if self.leadership:
            self.leadership.lease.check()
            if self._term != self.leadership.lease.term:
                # What is unpushed is from an earlier term, and the next pass drops it.
                return True
        if self._push(snapshot_delay):
            if self.observing:
                return False
            pushed = self.store.pushed()
            try:
                return self.fleet.publish(pushed.commit, self.store, self._releasable(pushed.records))
            except Behind:
                pass
        # Another process has moved the branch or a status anchor.
        self.sync()
        return True

    def _push(self, snapshot_delay: int) -> bool:
        try:
            return self.store.push(self.clock(), snapshot_delay)
        except Culprits as unwritable:
            for job_id, cause in unwritable.causes.items():
                self._unwritable.add(job_id, cause, _RETRY_UNWRITABLE_AFTER)
            return False

    def sync(self) -> None:
        """Fetch what others have pushed to the status branch. Only the leader restores commits that it has lost."""
        self.store.sync(self.fleet.commits(), restore=self.leads())

    def leads(self) -> bool:
        """Whether this process may write: it holds the lease, or needs none."""
        return self.leadership is None or self.leadership.lease.is_held()

    def resign(self) -> None:
        """Store the logs that have been read, close the connections and free the leases, in that order."""
        if self.logs:
            self.logs.close()
        self.fleet.close()
        if self.leadership:
            self.leadership.close()

    def check_lease(self) -> None:
        """Raise NotLeader unless this process may write, and start afresh if it was elected since the last call."""
        if self.leadership:
            lease = self.leadership.lease
            lease.check()
            if self._term != lease.term:
                self._on_elected(lease.term, deposed_another=lease.deposed_another)

    def _on_elected(self, term: int, *, deposed_another: bool) -> None:
        """Drop the connections and all that is unpushed, since another leader may have written in the meantime."""
        with self.store.lock:
            self.fleet.close()
            self.journal.forget()
            self.store.drop_unpushed()
            self._snapshot, self._term, self._takeover_unrecorded = Snapshot(), term, deposed_another

    def _decide(self) -> tuple[Decision, frozenset[str]]:
        """The decision, and the commits that the status anchors name. The records must contain those to act on it."""
        if self._generation != self.store.generation:
            # Records from another process may tell of workloads that our watches have yet to show.
            self._generation, self._reuse = self.store.generation, None
            self.fleet.expire()
            self.journal.forget()
        records = self.store.records()
        records = replace(records, summary=self.source.identity(records.summary))
        specs = self.source.specs(records, self._generation)
        if self.source.outage:
            specs = replace(specs, stale=True)
        clusters, summary = by_key(specs.shared.clusters), records.summary
        if self._wanted[0] is not specs.jobs:
            self._wanted = specs.jobs, wanted_by(specs.jobs.values())
        snapshot, anchor_commits = self.fleet.observe(clusters, summary.clusters, self._wanted[1])
        snapshot = with_stored_tolerations(snapshot, self.store.branch, self.store.pushed().commit)
        snapshot = self.journal.add_to(snapshot, summary.installation, clusters, summary.clusters)
        snapshot = self._unwritable.added_to(snapshot)
        snapshot = _held_until_pushed(snapshot, self.store.pushed().records)
        snapshot = self._with_missing_namespaces(snapshot, specs.queues.values())
        if self.logs and not self.observing:
            snapshot = self.logs.observe(snapshot, self.fleet.clusters(), specs, records)

        def decide_on(seen: Snapshot) -> Decision:
            decision = decide(specs, seen, records, self.clock(), observing=self.observing, reuse=self._reuse)
            self._reuse, self._set_aside = decision.reuse, decision.context.set_aside
            return decision

        if self.dry_runs and self.store.contains(*anchor_commits):
            decision, self._snapshot = self._with_dry_runs(self.dry_runs, snapshot, clusters, decide_on)
        else:
            self._snapshot = replace(snapshot, pod_verdicts=self.pod_verdicts)
            decision = decide_on(self._snapshot)
        return decision, anchor_commits

    def _with_dry_runs(
        self, dry_runs: PodDryRuns, snapshot: Snapshot, declared: Clusters, decide_on: Callable[[Snapshot], Decision]
    ) -> tuple[Decision, Snapshot]:
        """The decision once the pods of its starts have been tried, and the snapshot with what that has shown."""
        if self._stored_for != self._generation:
            self._stored_for = self._generation
            dry_runs.answers.add_stored(stored_summary(self.store.branch, self.store.pushed().commit))
        untried = {key for key, spec in declared.items() if spec and not spec.pod_dry_runs}
        # An observer starts nothing, and sends a cluster nothing but reads.
        return dry_runs.settled(snapshot, {} if self.observing else self.fleet.clusters(), untried, decide_on)

    def _with_missing_namespaces(self, snapshot: Snapshot, queues: Iterable[Queue]) -> Snapshot:
        """The snapshot, with those namespaces of the queues that are gone or going."""
        clusters = self.fleet.clusters()
        found = {
            qualified(queue.cluster, queue.namespace): clusters[queue.cluster].cache.namespaces.get("", queue.namespace)
            for queue in queues
            if queue.cluster in clusters
        }
        missing = tuple(sorted(name for name, view in found.items() if view is None or view.deleted))
        terminating = tuple(name for name in missing if found[name])
        return replace(snapshot, missing_namespaces=missing, terminating_namespaces=terminating)

    def _act_on(self, decision: Decision) -> Pass:
        """Record the decision's changes, and apply its steps. The caller holds the records' lock."""
        plan, before = decision.plan, self.store.records()
        self.store.record(plan.changes, PassInputs(decision.context.specs, self._snapshot, decision.context.now))
        if plan.steps and self.store.place and not self.fleet.is_anchored and not self.observing:
            self._write_place()
        if self._takeover_unrecorded:
            # Any commit will do: a deposed leader's late push then no longer fits on the branch.
            summary, self._takeover_unrecorded = self.store.records().summary, False
            self.store.record(Changes(summary=replace(summary, takeovers=summary.takeovers + 1)))
        # A workload can be released once no create of its job can land any more, so that time calls for a pass.
        wake_times = [plan.wake_at, *self.fleet.unconfirmed_creates().values()]
        plan = replace(plan, wake_at=min(filter(None, wake_times), default=None))
        applied = Applied([], {}) if self.observing else self._apply(plan.steps)
        return Pass(plan, applied, self._snapshot, records_before=before, records=self.store.records())

    def _apply(self, steps: Sequence[Step]) -> Applied:
        """Apply the steps, except for the starts that could not be written to the journal first."""
        held_back = self.journal.write_ahead(steps, self._snapshot, self.store.pushed().records, self.clock())
        if self.logs:
            self.logs.before(steps)
        applied = self.fleet.apply([step for step in steps if job_of(step) not in held_back])
        return Applied(applied.done, applied.failures | held_back)

    def _write_place(self) -> None:
        """Write to each status anchor which repository it belongs to, before the first step is applied.

        Until an anchor names a commit, nothing else leads back to the workloads if the history is rewritten.
        """
        for cluster in self.fleet.clusters().values():
            anchor = cluster.anchor()
            if not anchor.place:
                try:
                    cluster.move_anchor(anchor._replace(place=self.store.place), anchor.commit)
                except Rejected as rejection:
                    raise Unreachable(f"cannot write the status anchor: {rejection}") from None

    def _releasable(self, pushed: Records) -> list[Workload]:
        """The workloads whose finalizer may go: the outcome is pushed, and no late create could reuse the name.

        One with a pod that is still terminating is kept. That pod may be stranded on a lost node, and without its
        workload nothing would keep the job from starting again beside it.
        """
        workloads, unconfirmed_creates = self._snapshot.workloads, self.fleet.unconfirmed_creates()
        return [
            workload
            for workload in workloads.values()
            if workload.held
            and workload.stamp.id not in self._set_aside
            and not any(pod.terminating for pod in workload.pods)
            and (self.leadership is None or self.leadership.may_release(workload.cluster))
            and workload.stamp.id not in unconfirmed_creates
            and is_recorded(pushed.find(workload.stamp.id), workload)
        ]


def _held_until_pushed(snapshot: Snapshot, pushed: Records) -> Snapshot:
    """The snapshot, with every workload whose outcome is not pushed yet shown as having its finalizer.

    Someone may have taken a finalizer off by hand. This keeps a pass from deleting the only trace of that outcome.
    """
    unprotected = {
        job_id: replace(workload, held=True)
        for job_id, workload in snapshot.workloads.items()
        if not workload.held and not is_recorded(pushed.find(job_id), workload)
    }
    return replace(snapshot, workloads={**snapshot.workloads, **unprotected}) if unprotected else snapshot
