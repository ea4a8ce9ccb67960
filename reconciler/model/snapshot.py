"""What was observed of a cluster. It holds no env value, no argument, and no name of a pod that is not ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.model.objects import Manifest, Ref
from reconciler.model.phases import Phase, Reason
from reconciler.model.pods import Amounts, PodSet, RuntimeClass
from reconciler.model.quantities import Resources
from reconciler.model.stamps import Halted, Mark, Stamp
from reconciler.model.times import Duration, Instant


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    effect: str
    value: str = ""


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    allocatable: Resources
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    usable: bool = True
    """Ready, and not cordoned."""


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    role: str = ""
    node: str = ""
    phase: str = "Pending"
    reason: str = ""
    exit_code: int | None = None
    cost: Amounts = ()
    interrupted: bool = False
    """It was deleted, drained or preempted before it ended, so its phase says nothing about its work."""
    disrupted: bool = False
    """The interruption was the cluster's doing: a drain, a lost node or a preemption."""
    unschedulable: Instant | None = None
    """Since when it has found no node."""
    orphaned: bool = False
    """It has no owner, so deleting the workload does not stop it."""
    initializing: bool = False
    """One of its init containers runs now. A sidecar does not count."""
    initialized: Instant | None = None
    """When the latest of its init containers succeeded."""
    has_run: bool = False
    """One of its init containers has run, although its phase is still Pending."""
    ended: Instant | None = None
    """When its last container ended."""

    @property
    def live(self) -> bool:
        return self.phase not in ("Succeeded", "Failed")


@dataclass(frozen=True, slots=True)
class Progress:
    """A workload's status, as its own controller reports it."""

    phase: Phase = Phase.STARTING
    word: str = ""
    """The kind's own word for it."""
    ended: Instant | None = None
    """When its outcome was decided."""
    freed: Instant | None = None
    """When its last pod had gone, if that was later and the kind tells."""
    succeeding: bool = False
    """Its work has succeeded, and its controller tidies up before it gives the final phase."""


@dataclass(frozen=True, slots=True)
class Workload:
    """One attempt of a job, in the cluster."""

    stamp: Stamp
    ref: Ref
    """Its UID is empty while its create has been sent but not answered."""
    created: Instant
    pod_sets: tuple[PodSet, ...] = ()
    cluster: str = ""
    progress: Progress = Progress()
    pods: tuple[Pod, ...] = ()
    pods_to_start: int = 0
    """How many pods must run for it to count as started. With 0, its controller's word is taken."""
    pods_to_succeed: int | None = None
    """How many pods must succeed for the whole to, where the kind is that simple."""
    deciding_role: str = ""
    """The role whose pods those are, if the other roles do not count."""
    server_roles: tuple[str, ...] = ()
    """The roles that only serve the others and never end by themselves, as parameter servers do."""
    leaves_pods: bool = False
    """Its controller lets the pods that still run go on once the outcome is decided."""
    fragile: bool = False
    """One lost pod fails the whole."""
    lost_node: bool = False
    """A node chosen for it is gone, cordoned or not ready."""
    suspended: bool = False
    incomplete: bool = False
    """Some of the objects that it owns have yet to be created."""
    lacking: bool = False
    """A workload is among those."""
    broken: bool = False
    """One of the workloads that it owns was deleted before it had succeeded."""
    unfinished: tuple[Ref, ...] = ()
    """Those of its workloads that go on although the outcome is settled, as parameter servers do."""
    unfinished_servers: tuple[Ref, ...] = ()
    """Those among them that run nothing but servers."""
    working_roles: tuple[str, ...] = ()
    """The roles, other than servers, that go on although the outcome is settled."""
    failed_roles: tuple[str, ...] = ()
    """The roles, other than servers, that have failed although the deciding role has succeeded."""
    parts_ended: Instant | None = None
    """When the last of the workloads that it owns ended."""
    halted: Halted | None = None
    mark: Mark | None = None
    held: bool = True
    """Our finalizer is on it, or it has to be treated as if it were because its outcome is not pushed yet."""
    lacks_finalizer: bool = False
    deleted: Instant | None = None
    """When it, or its namespace, was asked to go."""
    collecting: bool = False
    """The garbage collector is at work on its pods."""
    expires: bool = False
    """The cluster deletes it by itself once it has ended."""
    trouble: str = ""
    """Why its controller cannot create pods."""

    @property
    def pods_have_succeeded(self) -> bool:
        """Whether the pods that decide its outcome have done their work, whatever its controller says so far."""
        if self.pods_to_succeed is None:
            return False
        deciding = [pod for pod in self.pods if self.deciding_role in ("", pod.role)]
        succeeded = sum(pod.phase == "Succeeded" and not pod.interrupted for pod in deciding)
        return succeeded >= self.pods_to_succeed and not any(pod.live for pod in deciding)


@dataclass(frozen=True, slots=True)
class Refusal:
    """The API server's definite no to a job's objects."""

    reason: Reason
    message: str
    objects: str
    """A hash of the objects refused. Other objects are tried at once."""
    until: Instant


@dataclass(frozen=True, slots=True)
class Submission:
    """A workload from outside Git that names a queue, and carries no stamp of its own."""

    ref: Ref
    queue: str
    created: Instant
    pod_sets: tuple[PodSet, ...]
    suspended: bool
    annotated: bool
    priority: int
    time_limit: Duration | None = None
    preemptible: bool = True
    trouble: str = ""
    """Why it cannot be taken up."""
    deadline: Duration | None = None
    blank: bool = False
    """Its kind shows its state in conditions, and it has none."""
    cluster: str = ""
    grace: Duration = 0
    labels: Mapping[str, str] = field(default_factory=dict)
    """Its owner's own, for `usage`."""
    progress: Progress = Progress()
    started: Instant | None = None
    """When it last began to run, if its status tells."""
    pods: tuple[Pod, ...] = ()
    """Its failed pods, once it has ended."""
    copied: bool = False
    """It is a copy of a job from Git, with that job's labels."""


@dataclass(frozen=True, slots=True)
class ManagedObject:
    """An object that outlives jobs and is kept as Git says: a back-end queue, a claim or a QueueUnit."""

    ref: Ref
    ours: bool = True
    settings: Manifest = field(default_factory=dict)
    """The fields that this product sets, or for a volume its name and `onRemove`."""
    state: str = ""
    deleted: Instant | None = None
    cluster: str = ""


def newest(first: Workload | None, second: Workload) -> Workload:
    """Of two workloads of one job, the one that counts."""
    return max((first or second, second), key=lambda each: (each.stamp.run, each.stamp.attempt, bool(each.ref.uid)))


OFFLINE = "it is offline"


@dataclass(frozen=True, slots=True)
class Outage:
    why: str
    seen: bool
    """Every start that was sent to the cluster is known of."""
    busy: bool = False
    """It is only slow, as far as anyone knows yet."""


@dataclass(frozen=True, slots=True)
class SentStart:
    """An attempt that was sent to a cluster, with what it is charged while that cluster cannot be asked."""

    id: str
    run: int
    attempt: int
    queue: str
    cluster: str
    """The cluster's identity."""
    at: Instant
    requests: Resources = field(default_factory=dict)
    time_limit: Duration | None = None
    parent: str = ""


@dataclass(frozen=True, slots=True)
class Snapshot:
    owner: str = ""
    """The installation whose workloads these are."""
    identities: Mapping[str, str] = field(default_factory=dict)
    """The UID of the kube-system namespace of each cluster that answered, by key. It tells clusters apart."""
    outages: Mapping[str, Outage] = field(default_factory=dict)
    """The other clusters. What the snapshot holds of them is what was last seen."""
    unrecorded_starts: tuple[SentStart, ...] = ()
    """The attempts that were sent to clusters that do not answer, and that no pushed record tells of."""
    unaccounted_clusters: tuple[str, ...] = ()
    """The keys of the clusters that do not answer, and may have had further such starts that nothing tells of."""
    nodes: tuple[Node, ...] = ()
    foreign: Mapping[str, Resources] = field(default_factory=dict)
    """What pods that belong to none of `workloads` take, by node, pod slots included."""
    workloads: Mapping[str, Workload] = field(default_factory=dict)
    submissions: Mapping[str, Submission] = field(default_factory=dict)
    """By job id. Of several kinds with one name, all but the oldest have their UID appended."""
    default_requests: Mapping[str, Amounts] = field(default_factory=dict)
    """The LimitRange defaults for a container, by namespace."""
    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    taken: frozenset[str] = frozenset()
    """The names in use by workloads that are not ours, as `APIVERSION KIND NAMESPACE/NAME`."""
    unserved: frozenset[str] = frozenset()
    """The kinds whose CRD is missing."""
    fixtures: tuple[ManagedObject, ...] = ()
    refusals: Mapping[str, Refusal] = field(default_factory=dict)
