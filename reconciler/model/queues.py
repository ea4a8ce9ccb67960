"""A queue, with every default and inherited setting applied."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from reconciler.model.periods import Period
from reconciler.model.quantities import Resources
from reconciler.model.times import DAY, HOUR, MINUTE, Duration


@dataclass(frozen=True, slots=True)
class Permissions:
    paths: tuple[str, ...] | None = None
    """Globs for the files that may declare its jobs. None: any file."""
    max_priority: int | None = None
    allow: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class PolicyChoice:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Budget:
    period: Period
    hours: Resources


Backend = Literal["none", "volcano", "elastic-quota"]
Backfill = Literal["safe", "none", "any"]


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    namespace: str
    file: str = ""
    line: Annotated[int, Field(exclude=True)] = field(default=1, compare=False)
    parent: str | None = None
    min: Resources = field(default_factory=dict)
    max: Resources = field(default_factory=dict)
    budget: Budget | None = None
    weight: float = 1
    priority: int = 0
    state: Literal["open", "held", "closed"] = "open"
    cluster: str = ""
    """The key of its cluster."""
    node_selector: Mapping[str, str] = field(default_factory=dict)
    sort_policies: tuple[PolicyChoice, ...] = (PolicyChoice("priority"), PolicyChoice("fifo"))
    backfill: Backfill = "safe"
    reserve_after: Duration | None = 2 * HOUR
    """How long a borrower waits before its reservation with no known time binds other queues too. None: never."""
    preempt_lower_priority: bool = False
    min_runtime: Duration = 0
    max_grace_period: Duration = HOUR
    default_time_limit: Duration | None = None
    max_time_limit: Duration | None = None
    start_timeout: Duration = 30 * MINUTE
    on_remove: Literal["finish", "stop"] = "finish"
    keep_succeeded: Duration = HOUR
    keep_failed: Duration = 3 * DAY
    permissions: Permissions = Permissions()
    backend: Backend = "none"
    has_pod_defaults: bool = False
    pod_defaults: Annotated[bytes, Field(exclude=True)] = field(default=b"", repr=False, compare=False)
    """A pod template as JSON. It may hold env values, so it is never stored: a recorded queue comes back without it."""
