"""All the clusters of a repository, as one. Members come, go and are rebuilt as the specs and credentials change."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.execute.executor import Applied, Cluster
from reconciler.cluster.leader.checkpoint import Checkpoint
from reconciler.cluster.multicluster.connection import ClusterConnection, Look
from reconciler.cluster.multicluster.names import cluster_of, localised, merged
from reconciler.model.clusters import Clusters, DeclaredCluster, called
from reconciler.model.errors import BadRecords, ReconcilerError, Unreachable
from reconciler.model.plan import Step
from reconciler.model.snapshot import OFFLINE, Outage, Snapshot, Workload

log = logging.getLogger(__name__)

_OTHER_CLUSTER = (
    "The records are of another cluster, where their jobs may still run. Check the context. If that cluster is gone "
    "for good, `reconciler apply --accept-loss` records its running jobs as Lost."
)


class Connector(Protocol):
    def connect(self, key: str, spec: DeclaredCluster) -> Cluster: ...

    def credentials(self) -> object:
        """Differs whenever connecting anew could give another result."""


class StatusHistory(Protocol):
    def contains(self, commit: str) -> bool: ...

    def noted_in(self, checkpoint: Checkpoint, commit: str | None) -> Checkpoint:
        """The checkpoint with what would stand in for the records of that commit, if they were lost."""


class Sight(NamedTuple):
    snapshot: Snapshot
    commits: frozenset[str]
    """The status commits that the clusters remember."""


class Behind(ReconcilerError):
    """A cluster remembers a status commit that the records in hand lack, or has just been told of another."""


class Fleet:
    def __init__(
        self, connector: Connector, clock: Callable[[], int], wake: Callable[[], None], patience: float | None
    ) -> None:
        """With several clusters, a pass waits `patience` seconds for each, and then goes on without it."""
        self._connector, self._clock, self._wake, self._patience = connector, clock, wake, patience
        self._members: dict[str, ClusterConnection] = {}
        self._made_with: dict[str, object] = {}
        self._reached: dict[str, ClusterConnection] = {}
        """Those that answered for the last snapshot. Only they are written to."""
        self._parted: dict[str, Snapshot | None] = {}
        """What was last seen of those that are declared and not served. It may hold starts that no record has."""
        self._unconfirmed_creates: dict[str, int] = {}
        """Those of the members that have left. A lost create outlives the connection that sent it."""
        self._reported: dict[str, str] = {}
        self._last = Snapshot()
        self._default: tuple[object, Cluster] | None = None
        """A connection to the default context, with the credentials that it was made with."""
        self._only_default = False

    def look(self, clusters: Clusters, identities: Mapping[str, str]) -> Sight:
        """`identities` are those that the records know. With one cluster, a failure is raised."""
        self._muster(clusters)
        self._only_default = all(key == "" and spec and spec.context is None for key, spec in clusters.items())
        answers = self._answers()
        for key, spec in clusters.items():
            if key not in answers:
                answers[key] = Outage(OFFLINE if spec else "its spec has an error", seen=spec is not None)
        looks = self._genuine(answers, identities)
        outages = {key: answer for key, answer in answers.items() if isinstance(answer, Outage)}
        self._reached = {key: self._members[key] for key in looks}
        # What was last seen of a cluster stays, so that its jobs stay charged and the stored snapshot stays put.
        stale = {key: self._members[key].last if key in self._members else self._parted.get(key) for key in outages}
        snapshots = {key: replace(last or Snapshot(), identities={}) for key, last in stale.items()}
        self._last = replace(merged(snapshots | {key: look.snapshot for key, look in looks.items()}), outages=outages)
        self._report(outages)
        return Sight(self._last, frozenset(look.commit for look in looks.values() if look.commit))

    def snapshot(self) -> Snapshot:
        """As of the last look."""
        return self._last

    def apply(self, steps: Sequence[Step]) -> Applied:
        """A slow cluster's writes go on after this returns. Their result comes with a later call."""
        if only := self._reached.get(""):
            return only.cluster.apply(steps)
        results = [member.end_apply() for member in self._members.values()]
        own: dict[str, list[Step]] = {key: [] for key in self._reached}
        for step in steps:
            own[cluster_of(step)].append(localised(step))
        self._wait(self._reached[key].begin_apply(each) for key, each in own.items())
        results += [member.end_apply() for member in self._reached.values()]
        done = [step for result in results if result for step in result.done]
        return Applied(done, {key: error for result in results if result for key, error in result.failures.items()})

    def publish(self, commit: str | None, history: StatusHistory, workloads: Sequence[Workload]) -> bool:
        """Let each cluster remember the commit, and only then release its workloads. Returns whether any were."""
        # A pass may replace the members meanwhile.
        reached = self._reached
        work = {
            key: partial(_publish, member.cluster, commit, history, [w for w in workloads if w.cluster == key])
            for key, member in reached.items()
        }
        if "" in work:
            return work[""]()
        futures = [future for key, each in work.items() if (future := reached[key].begin_publish(each))]
        self._wait(futures)
        return any([future.result() for future in futures if future.done()])  # noqa: C419 (each may raise)

    def commits(self) -> set[str]:
        """What the clusters that answered last remember now."""
        if only := self._reached.get(""):
            return set(filter(None, [only.cluster.checkpoint().commit]))
        return {member.commit for member in self._reached.values() if member.commit}

    def clusters(self) -> Mapping[str, Cluster]:
        """Those that answered for the last snapshot."""
        return {key: member.cluster for key, member in self._reached.items()}

    def only_default_context(self) -> bool:
        """Whether the last look was at a single cluster, which is the default context's and has answered."""
        return self._only_default and "" in self._reached

    def default_api(self) -> Api:
        """The cluster of the default context, which has the leader's lease. It need not be one of the fleet."""
        if self.only_default_context():
            return self._reached[""].cluster.api
        credentials = self._connector.credentials()
        if self._default is None or self._default[0] != credentials:
            self._close_default()
            self._default = credentials, self._connector.connect("", DeclaredCluster())
        return self._default[1].api

    def unconfirmed_creates(self) -> dict[str, int]:
        """Until when a create of each job that got no answer may still land."""
        # The members first: one that a pass is replacing meanwhile has handed its doubts over by the time it is gone.
        own = [member.unconfirmed_creates() for member in list(self._members.values())]
        return {
            job_id: until
            for each in (self._unconfirmed_creates, *own)
            for job_id, until in each.items()
            if until > self._clock()
        }

    def next_retry(self) -> float | None:
        """Seconds until a write that failed is due again."""
        waits = (cluster.retries.next_in() for cluster in self.clusters().values())
        return min((seconds for seconds in waits if seconds is not None), default=None)

    def expire(self) -> None:
        """Make the next snapshot no older than this call."""
        for member in self._members.values():
            member.expire()

    def close(self) -> None:
        self._muster({})
        self._close_default()

    def _close_default(self) -> None:
        if self._default:
            self._default[1].close()
        self._default = None

    def _muster(self, clusters: Clusters) -> None:
        credentials = self._connector.credentials()
        wanted = {key: spec for key, spec in clusters.items() if spec and spec.state == "online"}
        leaving = {
            key: member
            for key, member in self._members.items()
            if key not in wanted or (self._made_with[key] != (wanted[key].context, credentials) and member.is_idle())
        }
        self._reached = {key: member for key, member in self._reached.items() if key not in leaving}
        parted = self._parted | {key: member.last for key, member in leaving.items()}
        self._parted = {key: last for key, last in parted.items() if key in clusters and key not in wanted}
        for member in leaving.values():
            self._unconfirmed_creates = self.unconfirmed_creates() | member.unconfirmed_creates(leaving=True)
        closing = [self._members.pop(key).begin_close() for key in leaving]
        # With none left to serve, nobody is held up.
        wait(filter(None, closing), self._patience if wanted else None)
        for key in wanted.keys() - self._members.keys():
            self._members[key] = ClusterConnection(
                partial(self._connector.connect, key, wanted[key]), self._wake, self._clock
            )
            self._made_with[key] = wanted[key].context, credentials

    def _answers(self) -> dict[str, Look | Outage]:
        if only := self._members.get(""):
            return {"": only.look()}
        self._wait([member.begin_look() for member in self._members.values()])
        return {key: member.end_look() for key, member in self._members.items()}

    def _genuine(self, answers: dict[str, Look | Outage], recorded: Mapping[str, str]) -> dict[str, Look]:
        """A cluster that is not the one its name stood for, or is another's double, counts as unreachable."""
        looks: dict[str, Look] = {}
        for key, answer in sorted(answers.items(), key=lambda pair: (pair[0] not in recorded, pair[0])):
            if isinstance(answer, Outage):
                continue
            identity = answer.snapshot.identities[""]
            known = {recorded[key]} if key in recorded else set(recorded.values()) if key == "" else set()
            twin = next((name for name, look in looks.items() if look.snapshot.identities[""] == identity), None)
            if known and identity not in known and key == "":
                raise BadRecords(_OTHER_CLUSTER)
            if twin or (known and identity not in known):
                answers[key] = Outage(f"it is the same cluster as {twin}" if twin else _OTHER_CLUSTER, seen=False)
                self._members[key].last = None
            else:
                looks[key] = answer
        return looks

    def _report(self, outages: Mapping[str, Outage]) -> None:
        whys = {key: each.why for key, each in outages.items() if not each.busy and each.why != OFFLINE}
        for key, why in whys.items() - self._reported.items():
            log.warning("%s is out of reach: %s", called(key), why)
        for key in self._reported.keys() & self._reached.keys():
            log.info("%s answers again", called(key))
        self._reported = {key: why for key, why in (self._reported | whys).items() if key in outages}

    def _wait(self, futures: Iterable["Future[Any] | None"]) -> None:
        wait([future for future in futures if future], self._patience)


def _publish(cluster: Cluster, commit: str | None, history: StatusHistory, workloads: list[Workload]) -> bool:
    checkpoint = cluster.checkpoint()
    if checkpoint.commit and not history.contains(checkpoint.commit):
        raise Behind("the cluster remembers a later status commit")
    noted = history.noted_in(checkpoint, commit)
    if checkpoint.commit != commit or noted != checkpoint:
        try:
            cluster.move_checkpoint(noted, commit)
        except Rejected as rejection:
            if rejection.status == 409:
                raise Behind("another process has moved the checkpoint") from None
            raise Unreachable(f"cannot write the checkpoint: {rejection}") from None
    for job_id, failure in cluster.release(workloads).items():
        error = Unreachable(f"{job_id}: cannot release its finalizer: {failure}")
        error.retry_after = failure.retry_after if isinstance(failure, Unreachable) else 0
        raise error
    return bool(workloads)
