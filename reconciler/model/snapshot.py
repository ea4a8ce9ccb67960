"""What was observed of the clusters.

A snapshot is stored on the status branch with all its parts, so that commands can answer from Git alone. That is why it
holds no env value, no argument, and no name of a pod that is not ours.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from reconciler.model.containment import SetAside
from reconciler.model.devices import ClusterDevices, Held
from reconciler.model.disruption_budgets import PodSelector
from reconciler.model.features import DisabledFeature
from reconciler.model.limit_ranges import LimitRange
from reconciler.model.mutations import PodVerdict
from reconciler.model.notifications import Notify
from reconciler.model.objects import Manifest, Ref
from reconciler.model.phases import NodeFault, Phase, Reason
from reconciler.model.pod_traits import Labels, PodTraits
from reconciler.model.pods import Amounts, PodSet, RuntimeClass
from reconciler.model.quantities import Resources
from reconciler.model.resource_quotas import ResourceQuota
from reconciler.model.stamps import Halted, Mark, Stamp
from reconciler.model.times import Duration, Instant
from reconciler.model.topology import BrokenRule, Topology
from reconciler.model.volume_nodes import VolumeNodes


@dataclass(frozen=True, slots=True)
class Taint:
    """A node's taint, with Kubernetes' own fields. It is stored with the node."""

    key: str
    effect: str
    value: str = ""


@dataclass(frozen=True, slots=True)
class Node:
    """A node, with what the scheduler needs to know of it. It is stored in the snapshot."""

    name: str
    """Its name, qualified with its cluster's key."""
    allocatable: Resources
    """What it offers to pods, pod slots included."""
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    usable: bool = True
    """It is ready, and not cordoned."""
    down_since: Instant | None = None
    """Since when it has not been ready, or None if it is. Its pods may then run on without anybody being told."""
    devices: Resources = field(default_factory=dict)
    """How many it has of each extended resource of which it offers fewer for now, as while a plug-in restarts."""
    published: Mapping[str, int] = field(default_factory=dict)
    """How many DRA devices it has of each profile in `ClusterDevices.profiles`."""
    withheld: Mapping[str, int] = field(default_factory=dict)
    """The same for those that no claim can have for now, because they are tainted or their pool is not whole."""
    through_dra: tuple[str, ...] = ()
    """The resources in `allocatable` that it has only as DRA devices. Only planning adds those, and sets this."""
    quarantined_until: Instant = 0
    """Until when it gets no new jobs. Only planning sets this, from the records."""


@dataclass(frozen=True, slots=True)
class Termination:
    """The deletion of a pod that has not ended yet. It is stored with the pod."""

    grace_ends: Instant
    uid: str
    """The pod's UID, since a controller may give its name to the pod that replaces it."""
    forced: bool = False
    """It was deleted by force, and only a finalizer keeps it."""


@dataclass(frozen=True, slots=True)
class NodeLoss:
    """What is known of a pod's node when that is down or deleted. It is stored with the pod."""

    since: Instant
    """When the node went down. It is 0 if that is not known."""
    is_off: bool = False
    """There is proof that the node runs nothing: it was deleted, or has the out-of-service taint."""


@dataclass(frozen=True, slots=True)
class Pod:
    """One pod of a workload. It is stored with the workload."""

    name: str
    role: str = ""
    node: str = ""
    """The node that it is bound to. It is empty until then."""
    phase: str = "Pending"
    """Kubernetes' own phase of the pod."""
    reason: str = ""
    """Why it waits or failed, such as `OOMKilled`."""
    exit_code: int | None = None
    cost: Amounts = ()
    """What it takes on its node."""
    interrupted: bool = False
    """It was deleted, drained or preempted before it ended, so its phase says nothing about its work."""
    disrupted: bool = False
    """The interruption was the cluster's doing: a drain, a preemption, or a node that refused it, restarted or is lost.
    """
    node_fault: NodeFault | None = None
    """What its node did to it, if the cluster reports the disruption as the node's fault."""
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
    detail: str = ""
    """What is wrong with it, in fixed wording."""
    main_exit_code: int | None = None
    """The exit code of its main container, if that has ended for good while another ordinary container runs on."""
    terminating: Termination | None = None
    node_loss: NodeLoss | None = None
    """Set while it has not ended and its node is down or deleted."""
    awaits_removal: str = ""
    """Its UID, if it was deleted and has ended, and its node went down before the kubelet could remove it."""
    devices: tuple[Held, ...] = ()
    """The DRA devices that its claims hold. Those of a shared claim count for the first pod of its workload."""
    result: tuple[tuple[str, int | float], ...] = ()
    """The numbers that its containers reported as they ended."""
    result_note: str = ""
    """Why something that they reported is left out, in fixed wording."""
    written_off: bool = False
    """It has been stranded for so long that it no longer counts as holding anything. Only planning sets this."""

    @property
    def live(self) -> bool:
        """Whether it has yet to end, and still holds its resources."""
        return self.phase not in ("Succeeded", "Failed") and not self.written_off

    @property
    def stranded(self) -> bool:
        """Whether it was told to stop, and its node is not there to do that or to say that it has."""
        return self.terminating is not None and self.node_loss is not None


@dataclass(frozen=True, slots=True)
class Progress:
    """A workload's status, as its own controller reports it. It is stored with the workload."""

    phase: Phase = Phase.STARTING
    word: str = ""
    """The word that the workload's kind has for that phase."""
    ended: Instant | None = None
    """When its outcome was decided."""
    freed: Instant | None = None
    """When its last pod had gone, if that was later and the kind tells."""
    succeeding: bool = False
    """Its work has succeeded, and its controller tidies up before it gives the final phase."""
    stopping_pods: bool = False
    """It has failed, and its controller says that some of its pods have yet to end."""
    by_policy: bool = False
    """It has succeeded under a success policy, so its controller may have stopped pods that were not needed."""


@dataclass(frozen=True, slots=True)
class EditedOptions:
    """What a released submission now states, where its stamp says otherwise. It is stored with the workload.

    The fields are as in `Submission`.
    """

    priority: int
    time_limit: Duration | None = None
    deadline: Duration | None = None
    preemptible: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)
    trouble: str = ""
    """What is wrong with one of its annotations, in which case the other fields do not count."""
    user: str = ""


@dataclass(frozen=True, slots=True)
class Workload:
    """One attempt of a job as it is in the cluster: its main object, with its pods.

    It is stored in the snapshot. A job may have further objects, which the main one owns. Those of them that run pods
    are its parts.
    """

    stamp: Stamp
    """Which attempt it is, and what it was started as."""
    ref: Ref
    """The main object. Its UID is empty while its create has been sent but not answered."""
    created: Instant
    pod_sets: tuple[PodSet, ...] = ()
    """The pods that it is meant to have, by role."""
    cluster: str = ""
    """The key of its cluster."""
    progress: Progress = Progress()
    pods: tuple[Pod, ...] = ()
    """The pods that it has."""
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
    """It fails on pod loss: if one pod is lost, the whole workload fails."""
    vital_roles: tuple[str, ...] = ()
    """The roles without which the others can do no work, even if it does not fail."""
    replaces_at_once: bool = False
    """Its controller replaces a pod that is terminating, without waiting for it to end."""
    lost_node: bool = False
    """A node chosen for it is gone, cordoned or not ready."""
    suspended: bool = False
    """It is suspended, so its controller runs no pods for it."""
    suspended_at: Instant | None = None
    """Since when, if its status tells."""
    suspended_by_kueue: bool = False
    """It or one of its parts is suspended, and Kueue did that."""
    incomplete: bool = False
    """Some of the objects that it owns have yet to be created."""
    lacking: bool = False
    """A part is missing: one of the objects that have yet to be created runs pods."""
    broken: bool = False
    """A part was deleted before it had succeeded."""
    unfinished: tuple[Ref, ...] = ()
    """The main object and the parts that go on although the outcome is settled, as parameter servers do."""
    unfinished_servers: tuple[Ref, ...] = ()
    """Those of `unfinished` that run nothing but servers."""
    working_roles: tuple[str, ...] = ()
    """The roles, other than servers, that go on although the outcome is settled."""
    failed_roles: tuple[str, ...] = ()
    """The roles, other than servers, that have failed although the deciding role has succeeded."""
    parts_ended: Instant | None = None
    """When the last of its parts ended."""
    halted: Halted | None = None
    """The note that the pods which outlived its outcome were told to stop, if they were."""
    mark: Mark | None = None
    """How the attempt ends, if the reconciler has decided to stop it."""
    held: bool = True
    """It has the finalizer, or has to be treated as if it had because its outcome is not pushed yet."""
    lacks_finalizer: bool = False
    """The object really has no finalizer of ours, whatever `held` says."""
    deleted: Instant | None = None
    """When it, or its namespace, was asked to be deleted."""
    collecting: bool = False
    """The garbage collector is at work on its pods."""
    expires: bool = False
    """The cluster deletes it by itself once it has ended."""
    trouble: str = ""
    """Why its controller cannot create pods."""
    past_pods: tuple[Pod, ...] = ()
    """The first of its pods that were seen to fail or to be deleted, and after a pause those that had succeeded.

    They may be gone, and only explain its outcome.
    """
    restarts_in_place: bool = False
    """It has failed, and its containers are restarted in their pods, which may be why."""
    quota_use: Mapping[str, Resources] = field(default_factory=dict)
    """What the pods that it has count for in each ResourceQuota of its namespace, by the quota's name."""
    pods_left: Mapping[str, int] = field(default_factory=dict)
    """The most pods that may yet run at once, for each role of which its controller's status tells that."""
    run_once_roles: tuple[str, ...] = ()
    """The roles in which a pod that has succeeded is neither replaced nor followed by another."""
    edited: EditedOptions | None = None
    """For a job from outside Git, the options that its owner has changed since its release."""
    heartbeat: Instant | None = None
    """For a session that is not kept, when its client was last there."""
    traits: tuple[PodTraits, ...] = ()
    """As in `RenderedJob`."""
    pod_selectors: tuple[PodSelector, ...] = ()
    """What finds its pods, for its PodDisruptionBudgets. It is empty for a job that may be evicted."""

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
    """The API server's definite refusal of a job's objects. It is stored in the snapshot."""

    reason: Reason
    message: str
    objects: str
    """The `RenderedJob.fingerprint` of the objects refused. Changed objects are tried at once."""
    until: Instant
    """When the same objects are tried again."""
    of_pods: bool = False
    """It is a dry run of the job's pods that was refused."""


@dataclass(frozen=True, slots=True)
class Submission:
    """A workload from outside Git that names a queue, and carries no stamp of its own. It is stored in the snapshot."""

    ref: Ref
    queue: str
    created: Instant
    pod_sets: tuple[PodSet, ...]
    suspended: bool
    """It runs no pods until it is released."""
    annotated: bool
    """It has kube-queue's suspend annotation."""
    priority: int
    time_limit: Duration | None = None
    """The time limit that its annotation states."""
    preemptible: bool = True
    trouble: str = ""
    """Why it cannot be admitted, if it cannot."""
    deadline: Duration | None = None
    """The limit that its manifest gives itself."""
    blank: bool = False
    """Its kind shows its state in conditions, and it has none yet."""
    cluster: str = ""
    """The key of its cluster."""
    grace: Duration = 0
    """The longest grace period that one of its pods states."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Its submitter's own labels, for `usage`."""
    user: str = ""
    """The user that its annotation states."""
    flavors: tuple[str, ...] = ()
    """The flavors that its annotation names."""
    notify: Notify | None = None
    """What its annotations say of notifications."""
    progress: Progress = Progress()
    started: Instant | None = None
    """When it last began to run, if its status tells."""
    pods: tuple[Pod, ...] = ()
    """Its failed pods, once it has ended."""
    topology: Topology | None = None
    """What its annotations ask for all its pods."""
    broken_rules: tuple[BrokenRule, ...] = ()
    """The rules of topology that it states and that cannot be kept."""
    session: bool = False
    """It is an interactive session."""
    heartbeat: Instant | None = None
    """As in `Workload`."""
    copied: bool = False
    """It is a copy of a job from Git, with that job's labels."""
    pod_key: str = ""
    traits: tuple[PodTraits, ...] = ()
    """These two are as in `RenderedJob`."""

    @property
    def job_id(self) -> str:
        return f"{self.ref.namespace}/{self.ref.name}"


@dataclass(frozen=True, slots=True)
class Adoptable:
    """A live object that a manifest stands for, and that is no job from Git yet. It is stored in the snapshot."""

    ref: Ref
    workload: Workload | None = None
    """The object with its pods, as it would be seen once it is stamped. None if there is an obstacle."""
    grace: Duration = 0
    """The longest grace period that one of its pods states."""
    obstacle: str = ""
    """Why it cannot be adopted, if it cannot."""
    cluster: str = ""
    """The key of its cluster."""
    presumed: bool = False
    """It was not observed. A plan from a stored snapshot takes the manifest's word for it."""
    queue: str = ""
    """The queue that its own label names."""

    @property
    def job_id(self) -> str:
        return f"{self.ref.namespace}/{self.ref.name}"


def by_job_id(submissions: Iterable[Submission]) -> dict[str, Submission]:
    """The submissions as a snapshot holds them. Of several with one id, all but the first have their UID appended."""
    found: dict[str, Submission] = {}
    for each in submissions:
        found[f"{each.job_id} {each.ref.uid}" if each.job_id in found else each.job_id] = each
    return found


@dataclass(frozen=True, slots=True)
class ManagedObject:
    """An object that outlives jobs: a back-end queue, a PersistentVolume or its claim, or a QueueUnit.

    A job's PodDisruptionBudget is one too, as it comes and goes while the job runs. The reconciler keeps each as Git
    says. It is stored in the snapshot.
    """

    ref: Ref
    ours: bool = True
    """It has this installation's owner label."""
    settings: Manifest = field(default_factory=dict)
    """The fields that this product sets, or for a volume its name and `onRemove`."""
    state: str = ""
    """The state that its own controller reports. For a claim that is being deleted, whether pods still use it."""
    deleted: Instant | None = None
    """When it was asked to be deleted."""
    cluster: str = ""
    """The key of its cluster."""


OFFLINE = "it is offline"
"""The `Outage.why` of a cluster that is declared offline."""


@dataclass(frozen=True, slots=True)
class Outage:
    """Why a cluster cannot be asked now. It is stored in the snapshot."""

    why: str
    seen: bool
    """Every start that was sent to the cluster is known."""
    busy: bool = False
    """The cluster is only slow, as far as anyone knows yet."""


@dataclass(frozen=True, slots=True)
class SentStart:
    """An attempt that was sent to a cluster, with what it is charged while that cluster is unreachable.

    It is stored in the journal of starts, and in the snapshot.
    """

    id: str
    """The id of its job."""
    run: int
    attempt: int
    queue: str
    cluster: str
    """The cluster's identity."""
    at: Instant
    """When it was sent."""
    requests: Resources = field(default_factory=dict)
    time_limit: Duration | None = None
    parent: str = ""
    """The id of the matrix that its job is a trial of."""
    flavor: str = ""
    user: str = ""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All clusters as they were observed at one time.

    It is stored on the status branch. With several clusters, the names of nodes, namespaces and kinds are `qualified`
    with their cluster's key.
    """

    owner: str = ""
    """The installation whose workloads these are."""
    identities: Mapping[str, str] = field(default_factory=dict)
    """The UID of the kube-system namespace of each cluster that answered, by key. It tells clusters apart."""
    outages: Mapping[str, Outage] = field(default_factory=dict)
    """The clusters that did not answer, by key. What the snapshot holds of them is what was last seen."""
    unrecorded_starts: tuple[SentStart, ...] = ()
    """The attempts that were sent to clusters that do not answer, and that no pushed record tells of."""
    unaccounted_clusters: tuple[str, ...] = ()
    """The keys of the clusters that do not answer, and may have had further such starts that nothing tells of."""
    nodes: tuple[Node, ...] = ()
    foreign: Mapping[str, Resources] = field(default_factory=dict)
    """What pods that belong to none of `workloads` take, by node, pod slots included."""
    foreign_pods: Mapping[str, tuple[PodTraits, ...]] = field(default_factory=dict)
    """The traits of those pods, by node. Only those that may concern a job are stored."""
    namespace_labels: Mapping[str, Labels] = field(default_factory=dict)
    """The labels of each namespace that has any beside its name, for the `namespaceSelector` of an anti-affinity."""
    volume_nodes: Mapping[str, VolumeNodes] = field(default_factory=dict)
    """Each claim, as `NAMESPACE/NAME`, that has no volume yet or whose volume only some nodes can reach."""
    workloads: Mapping[str, Workload] = field(default_factory=dict)
    """The newest workload of each job, by job id."""
    submissions: Mapping[str, Submission] = field(default_factory=dict)
    """The workloads from outside Git, by job id.

    Of several kinds with one name, all but the oldest have their UID appended.
    """
    default_requests: Mapping[str, Amounts] = field(default_factory=dict)
    """The LimitRange defaults for a container, by namespace."""
    limit_ranges: Mapping[str, LimitRange] = field(default_factory=dict)
    """The LimitRanges of each namespace, as one. Earlier releases stored only `default_requests` of them."""
    pod_verdicts: Mapping[str, Mapping[str, PodVerdict]] = field(default_factory=dict)
    """What dry runs have shown of pods, by namespace and `RenderedJob.pod_key`.

    A namespace in which all pods come out as predicted is left out.
    """
    missing_namespaces: tuple[str, ...] = ()
    """The namespaces of queues that do not exist, or are being deleted."""
    terminating_namespaces: tuple[str, ...] = ()
    """Those of them that are being deleted."""
    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    """The RuntimeClasses, by name."""
    resource_quotas: tuple[ResourceQuota, ...] = ()
    devices: Mapping[str, ClusterDevices] = field(default_factory=dict)
    """What each cluster tells of DRA devices and claims, by key. One that has none is left out."""
    added_tolerations: Mapping[str, bool | None] = field(default_factory=dict)
    """Whether the API server adds a toleration to pods that ask for an extended resource, or None if it did not tell.

    It has the resources that some node is tainted with.
    """
    disabled: tuple[DisabledFeature, ...] = ()
    """The features that are off because a cluster refuses what they need."""
    taken: frozenset[str] = frozenset()
    """The names in use by workloads that are not ours, as `APIVERSION KIND NAMESPACE/NAME`."""
    adoptable: Mapping[str, Adoptable | None] = field(default_factory=dict)
    """Each object that a manifest stands for, by its name as `taken` spells it.

    None says that there is none to adopt. A name that is missing has not been looked up.
    """
    unserved: frozenset[str] = frozenset()
    """The kinds whose CRD is missing."""
    unlisted: frozenset[str] = frozenset()
    """The kinds that may not be listed, so that nothing is known of their objects."""
    runtimes: Mapping[str, str] = field(default_factory=dict)
    """The outline of each Trainer runtime as JSON, by `RuntimeRef.key`. It has no env value, command or argument."""
    trainer_releases: Mapping[str, str] = field(default_factory=dict)
    """The release of Trainer whose patches each cluster takes, by the cluster's key, where its CRD tells."""
    fixtures: tuple[ManagedObject, ...] = ()
    """The managed objects that exist: back-end queues, storage, QueueUnits and disruption budgets, ours or not."""
    refusals: Mapping[str, Refusal] = field(default_factory=dict)
    """The refusals that still hold, by job id."""
    set_aside: tuple[SetAside, ...] = ()
    """The objects that could not be read, and the jobs whose step or record has raised an exception."""
