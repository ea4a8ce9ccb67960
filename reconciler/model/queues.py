"""A queue, with every default and inherited setting applied."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from reconciler.model.notifications import DEFAULT_EVENTS, Event, Notify, completed
from reconciler.model.quantities import Resources, total
from reconciler.model.times import DAY, HOUR, MINUTE, Duration, Period


@dataclass(frozen=True, slots=True)
class Permissions:
    """What a queue's jobs may do, and who may declare them. It is stored with the queue."""

    paths: tuple[str, ...] | None = None
    """Globs for the files that may declare its jobs. None means any file."""
    max_priority: int | None = None
    """The highest priority that a job may have."""
    allow: tuple[str, ...] = ()
    """The privileges that its pods are granted, such as `hostPath`."""
    users: tuple[str, ...] | None = None
    """The accounts on the Git host whose pull requests may change its jobs. None means anyone's, and () nobody's."""


@dataclass(frozen=True, slots=True)
class PolicyChoice:
    """One entry of a queue's `sortPolicies`: a policy's name, and its arguments. It is stored with the queue."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Budget:
    """How much a queue may use in each calendar period. It is stored with the queue."""

    period: Period
    hours: Resources
    """Thousandths of resource-hours, by resource."""


@dataclass(frozen=True, slots=True)
class FlavorQuota:
    """One entry of a queue's `flavors`: a flavor that its jobs may use, and how much. It is stored with the queue."""

    name: str
    min: Resources = field(default_factory=dict)
    max: Resources = field(default_factory=dict)
    budget: Budget | None = None
    """These three are as the queue's own, and count only the jobs of this flavor."""


@dataclass(frozen=True, slots=True)
class PerUser:
    """The most that one user may have at once, in a queue and all below it. It is stored with the queue."""

    max: Resources = field(default_factory=dict)
    max_jobs: int | None = None


KEPT_LOG_BYTES = 16 * 2**20
"""The room that each queue has for the logs that it keeps, as they are stored."""

USER_SHARE = "user-share"
"""The name of the sort policy that puts the user with less recent use first."""

Backend = Literal["none", "volcano", "elastic-quota"]
Backfill = Literal["safe", "opportunistic", "none", "any"]


@dataclass(frozen=True, slots=True)
class Queue:
    """A declared queue. It is stored in its `QueueRecord`, but for `line` and `pod_defaults`."""

    name: str
    namespace: str
    """The namespace that its jobs run in."""
    file: str = ""
    """The file that declares it, at `line`."""
    line: Annotated[int, Field(exclude=True)] = field(default=1, compare=False)
    parent: str | None = None
    """The name of the queue above it."""
    min: Resources = field(default_factory=dict)
    """What it is guaranteed. The unused part is lent to other queues."""
    max: Resources = field(default_factory=dict)
    """The most that it may use. A resource that is not named has no bound."""
    budget: Budget | None = None
    flavors: tuple[FlavorQuota, ...] = ()
    """The flavors that it states, in order of preference. With none, it has those of the nearest queue above it."""
    per_user: PerUser | None = None
    weight: float = 1
    """Its share of idle resources, beside its siblings."""
    priority: int = 0
    """Between queues that take jobs, the higher goes first."""
    state: Literal["open", "held", "closed"] = "open"
    """In a held queue jobs wait, and a closed one refuses new jobs. Both apply to the queues below too."""
    cluster: str = ""
    """The key of its cluster."""
    node_selector: Mapping[str, str] = field(default_factory=dict)
    """The labels of the nodes that its jobs may use."""
    sort_policies: tuple[PolicyChoice, ...] = (PolicyChoice("priority"), PolicyChoice("fifo"))
    """The order of its waiting jobs. Each policy breaks the ties of the one before."""
    backfill: Backfill = "safe"
    """Which jobs may pass one that does not fit: those that do not delay it (`safe`), `none`, or `any`."""
    reserve_after: Duration | None = 2 * HOUR
    """How long a job that borrows waits before it holds nodes against other queues too, if its start is unknown.

    None means never.
    """
    preempt_lower_priority: bool = False
    """Whether a job may evict jobs of lower priority in this queue."""
    block_drains: bool = False
    """Whether each of its jobs that is not preemptible gets a PodDisruptionBudget."""
    min_runtime: Duration = 0
    """How long its jobs run before they may be evicted."""
    max_grace_period: Duration = HOUR
    """The longest grace period that a preemptible job may state."""
    default_time_limit: Duration | None = None
    """The time limit of a job that states none."""
    max_time_limit: Duration | None = None
    """The longest time limit that a job may state."""
    start_timeout: Duration = 30 * MINUTE
    """How long an attempt's pods have to start, image pulls included."""
    node_loss_timeout: Duration | None = None
    """How long a node may be down before a job that had a pod on it starts again with no proof that the pod has ended.

    None means never.
    """
    on_remove: Literal["finish", "stop"] = "finish"
    """What happens to a running job whose file is removed."""
    keep_succeeded: Duration = HOUR
    """How long the objects of a job that succeeded stay in the cluster."""
    keep_failed: Duration = 3 * DAY
    """How long the objects of a job that failed stay in the cluster."""
    keep_logs: Duration = 7 * DAY
    """How long the end of each container's log is kept after its pod has ended. With 0, none is kept."""
    notify_events: tuple[Event, ...] = DEFAULT_EVENTS
    """The events that are told of a job which names none."""
    notify_to: tuple[str, ...] = ()
    """The receivers that its jobs may name, and that are told of one which names none."""
    permissions: Permissions = Permissions()
    backend: Backend = "none"
    """The gang scheduler that gets a queue of its own for this one."""
    has_pod_defaults: bool = False
    """Whether `pod_defaults` was declared, which a recorded queue could not otherwise tell."""
    pod_defaults: Annotated[bytes, Field(exclude=True)] = field(default=b"", repr=False, compare=False)
    """A pod template as JSON. It may hold env values, so it is never stored: a recorded queue comes back without it."""

    def notify_of(self, own: Notify | None) -> Notify | None:
        """Who is told what about a job in this queue, given its own `notify`."""
        return completed(own, self.notify_events, self.notify_to)

    @property
    def tells_users_apart(self) -> bool:
        """Whether it limits its users, or orders its jobs by them."""
        return self.per_user is not None or any(choice.name == USER_SHARE for choice in self.sort_policies)


def flavors_to_show(chain: Sequence[Queue], in_use: Iterable[str]) -> list[FlavorQuota]:
    """The flavors that a report lists for the first queue of a chain: those that it may use, and then others in use.

    Only those that it states itself have limits, since an ancestor's are shown with that ancestor.
    """
    stated = {quota.name: quota for quota in chain[0].flavors}
    offered = next((queue.flavors for queue in chain if queue.flavors), ())
    names = dict.fromkeys((*(quota.name for quota in offered), *sorted(in_use)))
    return [stated.get(name) or FlavorQuota(name) for name in names]


def whole_guarantee(queue: Queue) -> dict[str, int]:
    """The most that a queue can hold at once under its guarantees, in all flavors together."""
    by_flavor = total(quota.min for quota in queue.flavors)
    whole = dict(queue.min)
    for resource, amount in by_flavor.items():
        whole[resource] = max(whole.get(resource, 0), min(amount, queue.max.get(resource, amount)))
    return whole
