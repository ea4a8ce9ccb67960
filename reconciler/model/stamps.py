"""The annotations that the reconciler writes on a workload, so that a job's record can be rebuilt from the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.model.money import PriceList
from reconciler.model.mutations import PodMutation
from reconciler.model.node_health import Blame
from reconciler.model.notifications import Notify
from reconciler.model.phases import Phase
from reconciler.model.pods import NodeRules
from reconciler.model.quantities import Resources
from reconciler.model.times import Duration, Instant

Placement = Mapping[str, Mapping[str, int]]
"""How many pods of each role go on each node."""

LabelValues = Mapping[str, tuple[str, ...]]
"""A term of a node affinity: for each of some labels, the values of which a node must have one."""

MAX_NAME_BYTES = 16_000
"""How much a list of nodes may add to an annotation and to each pod. It holds about 300 names of 50 characters."""
FEW_NODES = 16
"""Up to this many nodes are pinned by name, with a term for each. More share one term on the hostname label."""


@dataclass(frozen=True, slots=True)
class Stamp:
    """Which attempt of which job a workload is, and what it was started as.

    It is stored in an annotation of the workload, and a lost record is rebuilt from it. A field with no comment is a
    copy of the one with the same name in the `Job`, its `RenderedJob` or its `Record`.
    """

    id: str
    run: int
    attempt: int
    """Its place among the attempts of its run, from 1."""
    queue: str
    first_seen: Instant
    priority: int
    name: str = ""
    """The workload's own name. A copy that someone makes under another name is not ours."""
    file: str = ""
    commit: str = ""
    author: str = ""
    revision: str = ""
    """The commit of the specs that it was rendered from."""
    digest: str = ""
    admitted: Instant | None = None
    """When it was released, if it was submitted outside Git."""
    uid: str = ""
    """The UID of the object that was released or adopted. A copy of that object is another job."""
    adopted: Instant | None = None
    """Since when it is charged, if it was adopted. Its pods lack our labels, and only a limit of its own ends it."""
    limit_offset: Duration = 0
    """For how long it had been charged when it was adopted. `time_limit` includes this, as its own counts from then."""
    follows_adoption: bool = False
    """An earlier attempt was adopted, so the job's companions may exist without being ours."""
    skipped_line: bool = False
    """It came from outside Git and ran without being admitted. It is charged and recorded, and never stopped."""
    session: bool = False
    annotated: bool = False
    """It was held back by kube-queue's annotation."""
    parent: str = ""
    trial: str = ""
    time_of: str = ""
    grace: Duration = 0
    """The longest grace period that one of its pods states."""
    preemptible: bool = True
    opportunistic: bool = False
    """It started although it could delay a backfill reservation, so nothing protects it from eviction."""
    gave_way: bool = False
    """An earlier attempt of its run was opportunistic, and was evicted for another job."""
    retries: int = 0
    free_attempts: int = 0
    """How many earlier attempts of its run used no retry."""
    min_available: int | None = None
    first_queue: str = ""
    """The name of the queue that admitted it, once that was renamed. Its PodGroup is still under that name."""
    parts: int = 0
    """How many further objects it owns that run pods."""
    volumes: tuple[str, ...] = ()
    time_limit: Duration | None = None
    """The time limit that is enforced."""
    own_time_limit: Duration | None = None
    """The time limit that the job's spec states.

    Only a change of this moves the limit, so a queue's new default ends no running job.
    """
    limit_ends: Instant | None = None
    """When its time limit was to end as it was admitted. Its pods are told this."""
    total_time: Duration | None = None
    """If it resumes, what the attempts of its run may add up to."""
    time_used: Duration = 0
    """If it resumes, what the earlier ones count for."""
    deadline: Duration | None = None
    """For a job from outside Git, the limit that its manifest gave itself, so that an edit of that can be seen."""
    requests: Resources = field(default_factory=dict)
    """What the whole attempt is charged."""
    mutations: tuple[PodMutation, ...] = ()
    """How webhooks and policies were expected to change its pods. `requests` includes that."""
    devices: Mapping[str, Resources] = field(default_factory=dict)
    """What the claims of each pod were counted as, for each role that has claims. `requests` includes that."""
    placement: Placement = field(default_factory=dict)
    """The nodes that the scheduler chose for it. A role that has too many to name has none here."""
    fills: tuple[str, ...] = ()
    """The nodes of the placement that its pods go to first, as a rule those with no room for another of them."""
    interchangeable: tuple[str, ...] = ()
    """The roles that may use each other's nodes, because one of them could otherwise take another's only place."""
    hostnames: Mapping[str, str] = field(default_factory=dict)
    """The hostname label of each node of the placement on which it is not the node's name. Empty if a node lacks it.

    The names here never carry their cluster's key.
    """
    pinned: bool = True
    """Its pods must go to the nodes of the placement.

    If not, they prefer those nodes and may go to others.
    """
    domains: Mapping[str, LabelValues] = field(default_factory=dict)
    """For each role that is not pinned, the values that its nodes must have of each label of its topology."""
    exclusive_domains: Mapping[str, tuple[LabelValues, ...]] = field(default_factory=dict)
    """For such a role whose groups have domains to themselves, the terms of which its nodes must also meet one."""
    preferred_domains: Mapping[str, tuple[LabelValues, ...]] = field(default_factory=dict)
    """For such a role, the terms for the domains that its pods should stay in."""
    kept_off: tuple[str, ...] = ()
    """The values of the hostname label of the nodes that its pods must stay off, where they are not pinned."""
    flavor: str = ""
    """The flavor that it was started in, if any."""
    flavor_rules: NodeRules | None = None
    """That flavor's node selector and tolerations, as they were at the start."""
    flavor_roles: tuple[str, ...] = ()
    """The roles whose pods are given those."""
    prices: PriceList | None = None
    """The prices that were in force when it started, if there were any."""
    added_rules: Mapping[str, NodeRules] = field(default_factory=dict)
    """For a job from outside Git, what its release added to the pods of each role, so that it can be taken back."""
    user: str = ""
    notify: Notify | None = None
    """As it was at the start, with its queue's defaults. An edit goes to the record alone."""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    """A hash of each of the user's annotations, which is enough to see a change and is safe to store."""

    def domain_terms(self, role: str) -> list[LabelValues]:
        """The terms of which a node must meet one to be in a role's domains. An empty term stands for all nodes."""
        return [{**self.domains.get(role, {}), **term} for term in self.exclusive_domains.get(role) or ({},)]

    def nodes_for(self, role: str) -> list[str]:
        """The nodes of the placement that a role's pods are meant to go to, sorted."""
        roles = self.interchangeable if role in self.interchangeable else (role,)
        return sorted({node for each in roles for node in self.placement.get(each, ())})


@dataclass(frozen=True, slots=True)
class Nomination:
    """Where a job that has evicted others is to start. It is stored in its record, and in the marks of its victims."""

    queue: str
    placement: Placement
    """With several clusters, the names of its nodes carry their cluster's key wherever it is stored."""
    flavor: str = ""


@dataclass(frozen=True, slots=True)
class Mark:
    """How an attempt ends when the reconciler stops it.

    It is stored in an annotation of the workload before the stop, and outranks any later status.
    """

    phase: Phase
    """The phase that the job goes to. It is Queued if the job is to start again."""
    reason: str
    """A `Cause`."""
    message: str = ""
    by: str = ""
    """The id of the job that evicts it."""
    nomination: Nomination | None = None
    """Where that job is to start, in case a crash keeps this from its record. None if there are too many nodes."""
    unstarted: bool = False
    """None of its pods had run when it was stopped."""
    blame: Blame | None = None


@dataclass(frozen=True, slots=True)
class Halted:
    """When the pods that outlived a job's outcome were told to stop.

    It is stored in an annotation of the workload before they are.
    """

    at: Instant
    cut_off: tuple[str, ...] = ()
    """The roles that were still at work then. Servers do not count."""
