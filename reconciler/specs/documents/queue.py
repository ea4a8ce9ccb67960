"""The Queue document.

The docstrings and descriptions of the models here are published in the JSON Schema.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from reconciler.model.objects import SYSTEM_NAMESPACE
from reconciler.model.queues import Backend, Backfill
from reconciler.model.times import DAY, HOUR, MINUTE, Period
from reconciler.specs.accounts import Accounts
from reconciler.specs.amounts import Amounts, Hours
from reconciler.specs.documents.notify import NotifySpec
from reconciler.specs.documents.pods import PodPatch
from reconciler.specs.fields import (
    MAX_FLAVORS,
    ApiVersion,
    Duration,
    DurationOrNever,
    Priority,
    TimeLimit,
    refuse_repeated_flavors,
)
from reconciler.specs.globs import Glob
from reconciler.specs.names import Annotations, DnsLabel, Labels
from reconciler.specs.validation import Model

Privilege = Literal[
    "hostPath",
    "hostNamespaces",
    "hostPorts",
    "privileged",
    "capabilities",
    "inlineStorage",
    "externalServices",
    "priorityClassName",
]

RESERVED_NAMESPACES = (SYSTEM_NAMESPACE, "kube-system", "kube-public", "kube-node-lease")
"""A pod can use every Secret and ServiceAccount of its namespace, and these are the reconciler's or the cluster's."""


class KeepFinished(Model):
    succeeded: Duration = Field(default_factory=lambda: HOUR, description="Default: 1h.")
    failed: Duration = Field(default_factory=lambda: 3 * DAY, description="Default: 3d.")


class QueuePermissions(Model):
    paths: list[Glob] | None = Field(None, description="The files that may declare its jobs. Default: any.")
    max_priority: Priority | None = None
    allow: list[Privilege] = Field(default_factory=list, description="What a job may bring that is otherwise refused.")
    users: Accounts | None = Field(
        None, description="The accounts on the Git host whose pull requests may change its jobs. Default: any."
    )


class QueueBudget(Model):
    period: Period = Field("month", description="In UTC. Weeks start on Monday.")
    hours: Hours = Field(min_length=1, description="Resource-hours for each period. Memory is like 5000Gi.")


class QueuePerUser(Model):
    max: Amounts = Field(default_factory=dict, description="The most that one user's jobs may hold at once.")
    max_jobs: int | None = Field(None, ge=1, le=1_000_000, description="How many jobs of one user may run at once.")


class QueueFlavor(Model):
    name: DnsLabel
    min: Amounts = Field(default_factory=dict, description="The guarantee in this flavor.")
    max: Amounts = Field(default_factory=dict, description="The ceiling in this flavor, for the queues below too.")
    budget: QueueBudget | None = Field(None, description="It counts the jobs of this flavor alone.")


def _named_flavor(value: object) -> object:
    return value if isinstance(value, dict) else {"name": value}


def _each_flavor_once(flavors: list[QueueFlavor]) -> list[QueueFlavor]:
    refuse_repeated_flavors([each.name for each in flavors])
    return flavors


QueueFlavors = Annotated[
    list[Annotated[QueueFlavor, BeforeValidator(_named_flavor, DnsLabel | QueueFlavor)]],
    Field(max_length=MAX_FLAVORS),
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value, DnsLabel | list[DnsLabel | QueueFlavor]
    ),
    AfterValidator(_each_flavor_once),
]


class SortPolicy(Model):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


NamedPolicy = Annotated[
    SortPolicy, BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value, str | SortPolicy)
]


class QueueSpec(Model):
    """From `cluster` on, a field that is left out comes from the nearest ancestor that has it."""

    namespace: DnsLabel | None = Field(None, description="Default: the queue's name. Fixed once jobs have run.")
    parent: DnsLabel | None = Field(None, description="Only queues with no children take jobs.")
    min: Amounts = Field(default_factory=dict, description="The guarantee. Only the resources named are compared.")
    max: Amounts = Field(default_factory=dict, description="The ceiling. Only the resources named are compared.")
    budget: QueueBudget | None = Field(None, description="It covers the queues below it too.")
    per_user: QueuePerUser | None = Field(None, description="It counts over this queue and all below it.")
    flavors: QueueFlavors = Field(
        default_factory=list,
        description="In order of preference. Default: those of the nearest ancestor that has some.",
    )
    weight: float = Field(1, gt=0, le=1_000_000, description="Its part of what is idle, beside its siblings.")
    priority: int = Field(0, ge=-1_000_000, le=1_000_000, description="Between queues, higher goes first.")
    state: Literal["open", "held", "closed"] = Field("open", description="held: jobs wait. closed: no new jobs.")
    cluster: DnsLabel = Field("", description="It may be left out when there is at most one Cluster.")
    node_selector: Labels = Field(default_factory=dict, description="The nodes that its jobs are confined to.")
    sort_policies: list[NamedPolicy] = Field(
        default_factory=lambda: [SortPolicy(name="priority"), SortPolicy(name="fifo")],
        description="Default: [priority, fifo].",
    )
    backfill: Backfill = Field(
        "safe",
        description="safe: delay no reserved start. opportunistic: also start what could, and evict it if it would. "
        "none: strict order. any: what fits.",
    )
    reserve_after: DurationOrNever = Field(
        default_factory=lambda: 2 * HOUR,
        description="How long a job that borrows waits before it holds nodes against other queues too. Default: 2h.",
    )
    preempt_lower_priority: bool = Field(False, description="Whether a job may evict lower priorities in this queue.")
    block_drains: bool = Field(False, description="Whether jobs with preemptible: false get a PodDisruptionBudget.")
    min_runtime: Duration = Field(default_factory=lambda: 0, description="Its jobs are not evicted before this.")
    max_grace_period: Duration = Field(
        default_factory=lambda: HOUR, description="The longest grace period that a job may state. Default: 1h."
    )
    default_time_limit: TimeLimit | None = Field(None, description="Default: maxTimeLimit.")
    max_time_limit: TimeLimit | None = None
    start_timeout: TimeLimit = Field(default_factory=lambda: 30 * MINUTE, description="For all pods. Default: 30m.")
    node_loss_timeout: DurationOrNever = Field(
        default_factory=lambda: None,
        description="How long a node may be down before its jobs start again, though they may still run there. "
        "Default: never.",
    )
    on_remove: Literal["finish", "stop"] = Field("finish", description="For a running job whose file is removed.")
    keep_finished: KeepFinished = Field(default_factory=KeepFinished)
    keep_logs: Duration = Field(
        default_factory=lambda: 7 * DAY, description="How long the end of each log is kept. Default: 7d. 0s keeps none."
    )
    notify: NotifySpec = Field(default_factory=lambda: NotifySpec.model_validate({}))
    permissions: QueuePermissions = Field(default_factory=lambda: QueuePermissions.model_validate({}))
    backend: Backend = Field("none", description="A gang scheduler to mirror the queue to.")
    pod_defaults: PodPatch = Field(default_factory=dict, description="A pod template that is merged under every pod.")


class PlatformMetadata(Model):
    name: DnsLabel
    labels: Labels = Field(default_factory=dict)
    annotations: Annotations = Field(default_factory=dict)


class PlatformDocument(Model):
    """What the documents of a Queue, a Size, a Volume and a Cluster have in common."""

    api_version: ApiVersion
    kind: str
    metadata: PlatformMetadata


class QueueDocument(PlatformDocument):
    """A quota, a namespace and the rules for the jobs that use them."""

    kind: Literal["Queue"]
    spec: QueueSpec = Field(default_factory=lambda: QueueSpec.model_validate({}))
