"""The scheduler's input and its result.

The scheduler knows nothing of workload kinds, spec files or true run times. It sees only these values.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from reconciler.model.phases import Reason
from reconciler.model.pods import Amounts, Demand, NodeRules, whole_cost
from reconciler.model.quantities import Resources, times, total
from reconciler.model.records import PastUse
from reconciler.model.reservations import Window
from reconciler.model.snapshot import SentStart
from reconciler.model.stamps import Nomination, Placement, Stamp
from reconciler.model.times import Instant
from reconciler.model.topology import Level, Topology
from reconciler.scheduling.levels import domain_rules, level_of

if TYPE_CHECKING:
    from reconciler.scheduling.placement.capacity import Capacity
    from reconciler.scheduling.quota import QuotaTree


UNKNOWN = 2**50
"""Times from here on stand for the ends of jobs with no time limit: after all others, one by one, oldest first."""


class NamespaceUse(NamedTuple):
    """What a job counts for in its namespace's ResourceQuotas, by `ResourceQuota.key`."""

    pods: Resources
    """What its pods take until they end, whether or not they exist yet."""
    objects: Resources
    """The objects that it has yet to create. Those that exist are in the quota's own count."""


NO_USE = NamespaceUse({}, {})
"""The use of a job that no ResourceQuota counts."""


class Gang:
    """Pods that start together or not at all.

    Gangs are compared by identity, and results are cached for each. Equal jobs should share one, to save that work.
    """

    __slots__ = (
        "avoidance",
        "demands",
        "domain_rules",
        "is_exclusive",
        "levels",
        "namespace_use",
        "requests",
        "topology",
    )

    def __init__(
        self,
        demands: tuple[Demand, ...],
        topology: Topology | None = None,
        use: NamespaceUse = NO_USE,
        levels: Level = (),
    ) -> None:
        """`topology` is what the job asks for all its pods. `levels` are those of its flavor, the finest first."""
        self.demands, self.topology, self.namespace_use, self.levels = demands, topology, use, levels
        self.domain_rules = domain_rules(demands, topology, levels)
        self.requests: Resources = whole_cost(demands)
        self.avoidance: Avoidance | None = None
        self.is_exclusive = any(demand.rules.exclusive for demand in demands)

    def with_demands(self, demands: tuple[Demand, ...]) -> "Gang":
        """A gang of the same pods under other node rules, and with no avoidance."""
        gang = copy(self)
        gang.demands, gang.avoidance = demands, None
        gang.domain_rules = domain_rules(demands, self.topology, self.levels)
        return gang

    def level_of(self, label: str) -> Level:
        """A label with those of the levels above it."""
        return level_of(label, self.levels, self.topology)


class Avoidance(NamedTuple):
    """The nodes that a gang should stay off, because attempts have failed on them."""

    gang: Gang
    """The gang as it is without this."""
    avoided: frozenset[str]
    """The nodes that it takes only if it does not fit on the others."""
    worst: frozenset[str] = frozenset()
    """Those of them that it takes last."""
    barred: frozenset[str] = frozenset()
    """Those of them that it does not take even then."""
    until: Instant = 0
    """When it gives up waiting for other nodes than the barred ones."""

    def applied(self) -> Gang:
        """A new gang that is placed with this avoidance."""
        gang = copy(self.gang)
        gang.avoidance = self
        return gang


class NodeAssignment(NamedTuple):
    """A number of equal pods on one node."""

    node: str
    cost: Amounts
    """What one of the pods requests."""
    pods: int
    role: str = ""
    rules: NodeRules | None = None
    """The pods' node rules, if they are known. They tell on which other nodes such pods could run."""


Line = tuple[str, str]
"""A queue and a flavor, or "" for none. Jobs wait behind each other only within one line."""


class Option(NamedTuple):
    """A job as it would run in one of its queues, and in one of its flavors there."""

    queue: str
    gang: Gang
    time_limit: int | None = None
    grace: int = 0
    """How many seconds its pods may take to stop, if they state that."""
    flavor: str = ""
    """The flavor that it would run in, if any."""
    resumes: bool = False
    """It carries on from what it has saved, so it may be given less time than its limit."""
    roams: bool = False
    """Its pods cannot be kept off a node by name. It is set only while there is a drain."""

    @property
    def line(self) -> Line:
        return self.queue, self.flavor

    @property
    def requests(self) -> Resources:
        return self.gang.requests


class PendingJob(NamedTuple):
    """A job that waits to be admitted."""

    id: str
    options: tuple[Option, ...]
    """One option for each queue and flavor that the job may run in, best first. A queue's options are adjacent."""
    priority: int
    first_seen: Instant
    """Since when it is in line. That is later than its record says after a `notBefore`, or a turn that it has had."""
    preemptible: bool = True
    may_preempt: bool = True
    has_preempted: bool = False
    """True if it has preempted other jobs and not started since. It is then nominated for what they free."""
    parent: str = ""
    """The id of the matrix that it is a trial of, if any."""
    max_parallel: int | None = None
    """How many trials of that matrix may run at once."""
    recovers_until: Instant = 0
    """Until this time it goes before queues with lower shares, because it lost a pod through no fault of its own."""
    has_objects: bool = False
    """True if a start adds no objects: it replaces those of its last attempt, or releases a submitted workload."""
    nomination: Nomination | None = None
    """The places that were chosen for it when it preempted, if those are known."""
    user: str = ""
    """Whose job it is, if that is known."""
    safe_only: bool = False
    """True if it must not start opportunistically, although it may be preemptible."""

    @property
    def insists_until(self) -> Instant | None:
        """Until when it bars nodes that it could run on, or None if it bars none."""
        return next(
            (o.gang.avoidance.until for o in self.options if o.gang.avoidance and o.gang.avoidance.barred), None
        )

    def no_longer_insisting(self) -> "PendingJob":
        """The job as it is from that time on."""
        options = list(self.options)
        for index, option in enumerate(options):
            if avoidance := option.gang.avoidance:
                options[index] = option._replace(gang=avoidance._replace(barred=frozenset()).applied())
        return self._replace(options=tuple(options))


class Awaited(NamedTuple):
    """The jobs that one name in `after` stands for, and that have yet to end.

    All who wait for that name share one of these, so a matrix after a matrix costs their sum and not their product.
    """

    first: str
    """The least of the ids."""
    ids: frozenset[str]


class Upcoming(NamedTuple):
    """A job that the scheduler may not consider before a time, or before other jobs have ended."""

    job: PendingJob
    not_before: int = 0
    after: tuple[Awaited, ...] = ()


class Allocation(NamedTuple):
    """What one job holds of the nodes, of its queue's quota and of the gates' limits.

    Build it with one of the `of_` constructors. No field has a default, since one that is left out would let a job
    past a limit.
    """

    id: str
    queue: str
    requests: Resources
    assignments: tuple[NodeAssignment, ...]
    priority: int
    start: Instant
    end: Instant | None
    """When it reaches its time limit. If it is terminating, when its pods were told to stop, or will be."""
    grace: int
    """How many seconds its pods may take to stop, if they state that."""
    preemptible: bool
    resumes: bool
    """True if it carries on from what it has saved, so that an eviction loses none of its work."""
    terminating: bool
    """True if it has been told to stop. It holds its resources until its pods are gone."""
    parent: str
    """The id of the matrix that it is a trial of, if any."""
    namespace_use: NamespaceUse
    flavor: str
    """The flavor that it is charged to, if any."""
    user: str
    """Whose job it is, if that is known."""
    reservation: str = ""
    """The name of the reservation that guarantees it. Each cycle works that out for itself."""
    elsewhere: tuple[tuple[str, Amounts], ...] = ()
    """Each other flavor on whose nodes it holds accelerators, with those. It was started in no flavor."""
    opportunistic: bool = False
    """True if it started although it could delay a backfill reservation. Nothing then protects it from eviction."""
    uses_no_min: bool = False
    """It is opportunistic, but cannot be evicted for now. Each cycle sets this in place of `opportunistic`."""

    def by_flavor(self) -> list["Allocation"]:
        """The job as one part for each flavor in which it holds something. Its own has all that is in no other."""
        parts = [self._replace(flavor=name, requests=dict(held), elsewhere=()) for name, held in self.elsewhere]
        rest = total((self.requests, *(times(part.requests, -1) for part in parts)))
        return [self._replace(requests=rest, elsewhere=()), *parts]

    @classmethod
    def of_workload(
        cls,
        stamp: Stamp,
        *,
        queue: str,
        requests: Resources,
        assignments: tuple[NodeAssignment, ...],
        start: Instant,
        namespace_use: NamespaceUse = NO_USE,
    ) -> "Allocation":
        """The allocation of a workload that runs in a cluster. `queue` is the queue that is charged for it."""
        return cls(
            id=stamp.id,
            queue=queue,
            requests=requests,
            assignments=assignments,
            priority=stamp.priority,
            start=start,
            end=None if stamp.time_limit is None else start + stamp.time_limit,
            grace=stamp.grace,
            preemptible=stamp.preemptible,
            resumes=stamp.total_time is not None,
            terminating=False,
            parent=stamp.parent,
            namespace_use=namespace_use,
            flavor=stamp.flavor,
            user=stamp.user,
            opportunistic=stamp.opportunistic,
        )

    @classmethod
    def of_unreachable(cls, sent: SentStart, queue: str) -> "Allocation":
        """The allocation of an attempt in an unreachable cluster. It counts for quota and gates, but holds no node."""
        return cls(
            id=sent.id,
            queue=queue,
            requests=sent.requests,
            assignments=(),
            priority=0,
            start=sent.at,
            end=None if sent.time_limit is None else sent.at + sent.time_limit,
            grace=0,
            preemptible=False,
            resumes=False,
            terminating=False,
            parent=sent.parent,
            namespace_use=NO_USE,
            flavor=sent.flavor,
            user=sent.user,
        )

    @classmethod
    def of_pending(
        cls, job: PendingJob, option: Option, assignments: tuple[NodeAssignment, ...], start: Instant
    ) -> "Allocation":
        """The allocation that a pending job would have if it started on these nodes at this time."""
        return cls(
            id=job.id,
            queue=option.queue,
            requests=option.gang.requests,
            assignments=assignments,
            priority=job.priority,
            start=start,
            end=None if option.time_limit is None else start + option.time_limit,
            grace=option.grace,
            preemptible=job.preemptible,
            resumes=option.resumes,
            terminating=False,
            parent=job.parent,
            namespace_use=option.gang.namespace_use,
            flavor=option.flavor,
            user=job.user,
        )

    @classmethod
    def of_unexplained(cls, use: Resources, now: Instant) -> "Allocation":
        """What ResourceQuotas still count for pods that have just ended, as a job that is about to be gone."""
        return cls(
            id="",
            queue="",
            requests={},
            assignments=(),
            priority=0,
            start=now,
            end=now,
            grace=0,
            preemptible=False,
            resumes=False,
            terminating=True,
            parent="",
            namespace_use=NamespaceUse(use, {}),
            flavor="",
            user="",
        )

    def gone_by(self, now: int) -> Instant | None:
        """The latest time at which its pods still hold their resources, or None if that is not known."""
        if self.terminating and self.end is None:
            return now + self.grace
        return None if self.end is None else max(now, self.end + self.grace)

    def stopped(self, at: int) -> "Allocation":
        """The same allocation, terminating, with its pods told to stop at the given time."""
        return self._replace(terminating=True, end=at)


@dataclass(frozen=True, slots=True)
class SchedulerInput:
    """All that the scheduler decides from, apart from the time."""

    tree: "QuotaTree"
    capacity: "Capacity"
    allocations: Sequence[Allocation]
    pending: Sequence[PendingJob]
    past: Mapping[str, PastUse] = field(default_factory=dict)
    """What the ended attempts of each queue have used, for fair share and budgets."""
    windows: Sequence[Window] = ()
    """The reservations that are not over."""
    evictions: Mapping[str, Instant] = field(default_factory=dict)
    """When each job that is in the way of one of those is to be evicted, by its id."""


class Steering(NamedTuple):
    """What a job's pods are told beside their nodes, so that kube-scheduler keeps to the plan."""

    fills: tuple[str, ...] = ()
    """The assigned nodes to fill first. As a rule they are those that cannot take one more of the job's pods."""
    interchangeable: tuple[str, ...] = ()
    """The roles that may use each other's nodes."""
    reserved: frozenset[str] = frozenset()
    """The nodes that are reserved for other jobs at some time within its time limit."""
    closed: frozenset[str] = frozenset()
    """The nodes that a Reservation takes from it at some time within its time limit."""


class Admission(NamedTuple):
    """The decision to start a job in one of its queues, on these nodes."""

    job: PendingJob
    option: Option
    assignments: tuple[NodeAssignment, ...]
    steering: Steering = Steering()
    could_delay: str = ""
    """If the start is opportunistic, the id of a job whose backfill reservation it could delay."""

    @property
    def reserved(self) -> frozenset[str]:
        return self.steering.reserved

    @property
    def placement(self) -> Placement:
        """The assignments in the form that a stamp stores."""
        placement: dict[str, dict[str, int]] = {}
        for assignment in self.assignments:
            placement.setdefault(assignment.role, {})[assignment.node] = assignment.pods
        return placement

    def allocation(self, now: int) -> Allocation:
        """What the job holds once it has started at `now`."""
        allocation = Allocation.of_pending(self.job, self.option, self.assignments, now)
        return allocation._replace(opportunistic=True) if self.could_delay else allocation


class Preemption(NamedTuple):
    """The decision to stop some jobs so that another can start."""

    admission: Admission
    """Where the preemptor will start once its victims are gone."""
    victims: tuple[Allocation, ...]


class Wait(NamedTuple):
    """Why a job does not start."""

    reason: Reason
    message: str
    behind: str = ""
    """The id of the job that holds it back, by being ahead in its queue or by a reservation."""


Refusal = Callable[[], Wait]
"""A "no" from a gate or from quota. Calling it gives the wait, so a message is formatted only if someone reads it."""


@dataclass(slots=True)
class Schedule:
    """The scheduler's result. Each pending job has either an admission or a wait."""

    admissions: list[Admission] = field(default_factory=list)
    preemptions: list[Preemption] = field(default_factory=list)
    nominated: list[PendingJob] = field(default_factory=list)
    """The jobs that wait for their victims, each as the next cycle is to be given it: with the places kept for it."""
    waits: dict[str, Wait] = field(default_factory=dict)
    wake_at: Instant | None = None
    """The next time at which the clock alone may change the result."""
    awaited_jobs: Callable[[], dict[str, tuple[str, ...]]] = field(default=dict, compare=False, repr=False)
    """Returns, for each job whose reservation has no known time, the jobs with no time limit that it waits for.

    It is a function because it may have to search for reservations that the schedule itself did not need.
    """
