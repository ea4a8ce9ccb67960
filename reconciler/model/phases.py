"""The vocabulary of a job's life. Users see these words, and the status branch stores them."""

from enum import StrEnum


class Phase(StrEnum):
    """Where a job stands in its life."""

    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    TERMINATED = "Terminated"
    SKIPPED = "Skipped"
    LOST = "Lost"


FINAL = frozenset({Phase.SUCCEEDED, Phase.FAILED, Phase.TERMINATED, Phase.SKIPPED, Phase.LOST})
"""The phases in which a run has ended."""


class Reason(StrEnum):
    """Why a job waits."""

    QUEUE_HELD = "QueueHeld"
    JOB_HELD = "JobHeld"
    JOB_PAUSED = "JobPaused"
    NOT_BEFORE = "NotBefore"
    DEPENDENCY = "Dependency"
    QUOTA_EXCEEDED = "QuotaExceeded"
    BUDGET_EXCEEDED = "BudgetExceeded"
    NO_CAPACITY = "NoCapacity"
    FRAGMENTED = "Fragmented"
    RESERVED = "Reserved"
    AWAITING_EVICTION = "AwaitingEviction"
    BACKOFF = "Backoff"
    UNSCHEDULABLE = "Unschedulable"
    CLUSTER_UNAVAILABLE = "ClusterUnavailable"
    NODE_UNREACHABLE = "NodeUnreachable"
    KIND_NOT_SERVED = "KindNotServed"
    RUNTIME_UNKNOWN = "RuntimeUnknown"
    UNCOUNTED_CLAIM = "UncountedClaim"
    NAME_CONFLICT = "NameConflict"
    AWAITING_ADOPTION = "AwaitingAdoption"
    ADOPTION_REFUSED = "AdoptionRefused"
    AWAITING_DRY_RUN = "AwaitingDryRun"
    REFUSED = "Refused"
    INVALID_SPEC = "InvalidSpec"
    SPEC_CHANGED = "SpecChanged"
    INTERNAL_ERROR = "InternalError"
    UNATTENDED = "Unattended"


class Cause(StrEnum):
    """Why an attempt ended, where that was not the workload's own doing."""

    STOPPED = "Stopped"
    PAUSED = "Paused"
    REMOVED = "Removed"
    REPLACED = "Replaced"
    DELETED = "Deleted"
    VANISHED = "Vanished"
    ADOPTED = "Adopted"
    DUPLICATE = "Duplicate"
    INCOMPLETE = "Incomplete"
    PODS_REFUSED = "PodsRefused"
    EVICTED = "Evicted"
    DISRUPTED = "Disrupted"
    TIME_LIMIT = "TimeLimit"
    YIELDED = "Yielded"
    START_TIMEOUT = "StartTimeout"
    UNSCHEDULABLE = "Unschedulable"
    CUT_OFF = "CutOff"
    ROLE_FAILED = "RoleFailed"
    POD_DELETED = "PodDeleted"
    MISSED = "Missed"
    OVERLAP = "Overlap"
    SESSION_ENDED = "SessionEnded"
    ABANDONED = "Abandoned"


class PodReason(StrEnum):
    """The reasons that stand in for a kubelet's `Evicted`, which is this product's word for a preemption."""

    STORAGE_LIMIT = "StorageLimitExceeded"
    NODE_PRESSURE = "NodePressure"


class NodeFault(StrEnum):
    """What a node did to a pod, or may have done."""

    REFUSED = "Refused"
    """Its kubelet turned the pod away because of the node's own state."""
    UNSUPPORTED = "Unsupported"
    """Its kubelet turned the pod away for something in the pod's spec, which another node may allow."""
    PRESSURE = "Pressure"
    """Its kubelet evicted the pod because the node was short of memory, disk or process ids."""
    RESTARTED = "Restarted"
    LOST = "Lost"
    NO_START = "NoStart"
    """The pod did not start there in time."""
    CRASH = "Crash"
    """The pod failed there, which may as well be its program's fault."""


class Action(StrEnum):
    """What a plan does with a job."""

    START = "start"
    ADOPT = "adopt"
    WAIT = "wait"
    EVICT = "evict"
    STOP = "stop"
    UPDATE = "update"
    NONE = "none"


EXIT_CODES_OF_A_KILL = (137, 143)
"""The exit codes for SIGKILL and SIGTERM, which a container gets when it is stopped from outside."""
ASKS_TO_RESUME = 75
"""The exit code by which a program asks to be queued again. It is EX_TEMPFAIL of sysexits.h."""
