"""Kubernetes' ResourceQuotas: the limits that a namespace sets, and what a pod or an object counts for in them.

Amounts are named as in a quota's `hard`, such as `requests.cpu` or `count/jobs.batch`. Where the amounts of several
quotas are in one map, each is under a key that `ResourceQuota.key` gives.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from reconciler.model.claims import DEVICES_OF_CLASS
from reconciler.model.clusters import qualified
from reconciler.model.objects import Kind
from reconciler.model.pods import Amounts, PodShape, Requirement, pod_limits
from reconciler.model.quantities import UNIT, Resources, add_into, is_extended

RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
POD_COUNT = "count/pods"
"""The count of all pods. Unlike `pods`, it includes those that have ended."""

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_SHORT_COUNTS = ("configmaps", "persistentvolumeclaims", "secrets", "services")
"""The counts of objects that a quota may also name without `count/`."""


@dataclass(frozen=True, slots=True)
class ResourceQuota:
    """One ResourceQuota, with what it counts apart from the running pods of jobs. It is stored in the snapshot."""

    namespace: str
    name: str
    hard: Resources
    scopes: tuple[Requirement, ...] = ()
    """What a pod must meet to count. Each key is the name of a scope."""
    others: Resources = field(default_factory=dict)
    """What the pods of no job take. For a count of objects, it is all that exist."""
    unexplained: Resources = field(default_factory=dict)
    """What its status counts beyond the pods that are seen. Most often those have just ended."""
    default_limits: Amounts = ()
    """The limits that its namespace's LimitRanges give to a container which states none."""
    default_priority_class: str = ""
    """The PriorityClass of a pod that names none, if one of its scopes depends on that."""
    cluster: str = ""
    """The key of its cluster."""

    def key(self, resource: str) -> str:
        """The key of one of its limits, which no limit of another quota has."""
        return f"{qualified(self.cluster, self.namespace)}/{self.name} {resource}"

    def terms(self) -> "ResourceQuota":
        """The quota without its use. That is all which a job's cost depends on, and it seldom changes."""
        return replace(self, others={}, unexplained={})

    def selects(self, shape: PodShape, cost: Amounts) -> bool:
        """Whether a pod of this shape, and with these requests, is in all of its scopes."""
        return all(self._is_in_scope(scope, shape, cost) for scope in self.scopes)

    def pod_use(self, shape: PodShape, cost: Amounts, overhead: Amounts = ()) -> dict[str, int]:
        """What one pod that has not ended counts for. `cost` is its requests, and `overhead` its RuntimeClass's."""
        if not self.selects(shape, cost):
            return {}
        requests, limits = dict(cost), dict(pod_limits(shape, self.default_limits, overhead))
        use = {"pods": UNIT, POD_COUNT: UNIT}
        # What a pod's claims take is not among its requests, and counts by DeviceClass in a quota with no scopes.
        add_into(requests, dict(shape.devices or ()), -1)
        use |= {} if self.scopes else dict(shape.quota_devices)
        use |= {f"requests.{name}": amount for name, amount in requests.items()}
        use |= {name: amount for name, amount in requests.items() if not is_extended(name)}
        use |= {f"limits.{name}": amount for name, amount in limits.items() if name in _COMPUTE}
        return {name: amount for name, amount in use.items() if amount > 0 and name in self.hard}

    def object_use(self, kinds: Iterable[tuple[Kind, int]]) -> dict[str, int]:
        """What these numbers of objects, other than pods, count for. A quota with scopes counts none of them."""
        use: dict[str, int] = {}
        for kind, number in kinds:
            group = kind.api_version.rpartition("/")[0]
            resource = f"{kind.plural}.{group}" if group else kind.plural
            add_into(use, {f"count/{resource}": UNIT, resource: UNIT}, number)
        return {} if self.scopes else {name: amount for name, amount in use.items() if amount and name in self.hard}

    def _is_in_scope(self, scope: Requirement, shape: PodShape, cost: Amounts) -> bool:
        match scope.key:
            case "Terminating" | "NotTerminating":
                return shape.has_deadline == (scope.key == "Terminating")
            case "BestEffort" | "NotBestEffort":
                asks = any(name in ("cpu", "memory") for name, _ in (*cost, *pod_limits(shape, self.default_limits)))
                return asks == (scope.key == "NotBestEffort")
            case "CrossNamespacePodAffinity":
                return shape.crosses_namespaces
            case "PriorityClass":
                name = shape.priority_class or self.default_priority_class
                is_met = name in scope.values if scope.operator in ("In", "NotIn") else bool(name)
                return is_met == (scope.operator in ("In", "Exists"))
        return False


def counts_objects(resource: str) -> bool:
    """Whether a limit counts objects, which stay when their job ends, and not what running pods take."""
    return resource.startswith("count/") or resource in _SHORT_COUNTS


def counts_running_pods(resource: str) -> bool:
    """Whether a limit counts what pods take for as long as they have not ended."""
    name = plain_name(resource)
    is_device = (resource.startswith("requests.") and is_extended(name)) or resource.endswith(DEVICES_OF_CLASS)
    return is_device or resource == "pods" or name in _COMPUTE or name.startswith("hugepages-")


def plain_name(resource: str) -> str:
    """The resource that a limit is about, which says how its amounts are written: `memory` for `limits.memory`."""
    return resource.removeprefix("requests.").removeprefix("limits.")
