"""Observes ResourceQuotas, and tells apart in their use what is whose.

A quota's `status.used` is only a sum, and is watched apart from the pods, so it may be ahead of them or behind. The
pods are therefore counted here. The status only adds what they do not explain.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from reconciler.cluster.api import Query
from reconciler.cluster.observe.informer import Informer, Key
from reconciler.cluster.observe.pods.pod_views import PodView
from reconciler.model.containment import contain
from reconciler.model.objects import Manifest, dig
from reconciler.model.pods import Amounts, Requirement
from reconciler.model.quantities import Resources, parse_resources
from reconciler.model.resource_quotas import (
    POD_COUNT,
    PRIORITY_CLASS,
    RESOURCE_QUOTA,
    ResourceQuota,
    counts_objects,
    counts_running_pods,
)
from reconciler.model.snapshot import Workload

SETTLES_IN = 30
"""For how many seconds after a job's pods have come or gone a quota's status may still be catching up with them."""

_Use = tuple[tuple[tuple[str, str], int], ...]
"""What one pod counts for, by the name of the quota and the resource."""
_Sum = Counter[tuple[str, str]]


class QuotaView(NamedTuple):
    """What the cache keeps of one ResourceQuota."""

    terms: ResourceQuota
    used: Resources
    """Its `status.used`."""


def quota_view(manifest: Manifest) -> QuotaView | None:
    """Returns a quota with the limits that concern jobs, or None if it has none.

    The API server enforces `status.hard`, which follows `spec.hard` a moment later. So the lower of the two counts.
    """
    stated, enforced = (parse_resources(dig(manifest, part, "hard")) for part in ("spec", "status"))
    names = sorted(name for name in stated | enforced if counts_running_pods(name) or counts_objects(name))
    hard = {name: min(each[name] for each in (stated, enforced) if name in each) for name in names}
    scopes = [Requirement(name, "Exists") for name in dig(manifest, "spec", "scopes") or ()]
    for each in dig(manifest, "spec", "scopeSelector", "matchExpressions") or ():
        scopes.append(Requirement(each["scopeName"], each["operator"], tuple(each.get("values") or ())))
    metadata = manifest["metadata"]
    terms = ResourceQuota(metadata["namespace"], metadata["name"], hard, tuple(scopes))
    return QuotaView(terms, parse_resources(dig(manifest, "status", "used"))) if hard else None


class QuotaObserver:
    """Holds the informer of ResourceQuotas, and joins them with the pods of their namespaces."""

    def __init__(self, add_informer: Callable[[Query, Callable[[Manifest], Any], str], Informer[Any]]) -> None:
        self._add_informer = add_informer
        self._quotas: Informer[QuotaView] = add_informer(
            Query(RESOURCE_QUOTA), quota_view, "jobs are not checked against ResourceQuotas"
        )
        self._default_classes: Informer[int] | None = None
        """The value of each PriorityClass that is a default. It is read only once a quota's scope depends on that."""
        self._terms: dict[str, list[ResourceQuota]] = {}
        """The quotas of each namespace as of the last snapshot, without their use."""
        self._pod_uses: dict[Key, tuple[PodView, _Use]] = {}
        """What each pod in those namespaces counts for, with the view that it was worked out from."""
        self._joined: dict[str, tuple[Workload, Workload]] = {}
        """Each workload with its use, after the workload that it was made from, by job id."""
        self._changes: dict[str, tuple[_Sum, int]] = {}
        """What the pods of jobs counted for in each namespace, and when this process last saw that change."""

    def limits(self, namespace: str) -> set[str]:
        """Returns the resources that a namespace's quotas limit."""
        return {name for quota in self._terms.get(namespace, ()) for name in quota.hard}

    def note_write(self, namespace: str) -> None:
        """Has the quotas listed again if they count objects there. Only their status tells how many there are."""
        if any(map(counts_objects, self.limits(namespace))):
            self._quotas.expire()

    def observe(
        self,
        pods: Mapping[Key, PodView],
        workloads: dict[str, Workload],
        default_limits: Mapping[str, Amounts],
        now: int,
        of_claims: Mapping[Key, Resources],
    ) -> tuple[tuple[ResourceQuota, ...], dict[str, Workload]]:
        """Returns the quotas, and the workloads with what their pods count for in them, `of_claims` included."""
        views = [view for _, view in sorted(self._quotas.values().items())]
        self._note_terms(views)
        if not views:
            return (), workloads
        others = self._count_pods(pods)
        for key in of_claims.keys() & others.keys():
            others[key] += _use_of_claims(of_claims[key], self._terms[key[0]])
        ours: dict[str, _Sum] = {namespace: Counter() for namespace in self._terms}
        joined, active = {}, set()
        for job_id, workload in workloads.items():
            namespace = workload.ref.namespace
            if namespace in ours:
                present = (pod for pod in workload.pods if not pod.terminating or now <= pod.terminating.grace_ends)
                use = _sum(others.pop((namespace, pod.name), ()) for pod in present)
                ours[namespace].update(use)
                joined[job_id] = workload, self._with_use(workload, use)
                if now < _last_change(workload) + SETTLES_IN:
                    active.add(namespace)
        self._joined = joined
        active |= self._changed_lately(ours, now)
        foreign: dict[str, list[_Use]] = {namespace: [] for namespace in self._terms}
        for key, pod_use in others.items():
            # A pod stops counting when its grace period is over, even if it stays. So the status has to tell.
            if not pods[key].deleted:
                foreign[key[0]].append(pod_use)
        sums = {namespace: _sum(uses) for namespace, uses in foreign.items()}
        quotas = []
        for view in views:
            namespace = view.terms.namespace
            quota = _with_shares(view, ours[namespace], sums[namespace], is_settled=namespace not in active)
            limits, default_class = default_limits.get(namespace, ()), self._default_class(quota, now)
            quotas.append(replace(quota, default_limits=limits, default_priority_class=default_class))
        return tuple(quotas), workloads | {job_id: workload for job_id, (_, workload) in joined.items()}

    def _note_terms(self, views: Iterable[QuotaView]) -> None:
        """Takes the quotas' present terms, and forgets what pods counted for under other ones."""
        terms: dict[str, list[ResourceQuota]] = {}
        for view in views:
            terms.setdefault(view.terms.namespace, []).append(view.terms)
        if terms != self._terms:
            self._terms, self._pod_uses, self._joined, self._changes = terms, {}, {}, {}

    def _count_pods(self, pods: Mapping[Key, PodView]) -> dict[Key, _Use]:
        """Returns what each pod counts for that has not ended, and is in a namespace with quotas."""
        uses = {}
        for key, view in pods.items():
            if key[0] in self._terms and view.pod.live:
                known = self._pod_uses.get(key)
                uses[key] = known if known and known[0] is view else (view, _use_of(view, self._terms[key[0]]))
        self._pod_uses = uses
        return {key: use for key, (_, use) in uses.items()}

    def _with_use(self, workload: Workload, use: _Sum) -> Workload:
        """Returns the workload with its `quota_use`. An unchanged one is the same object as in the last snapshot."""
        by_quota: dict[str, dict[str, int]] = {}
        for (name, resource), amount in sorted(use.items()):
            by_quota.setdefault(name, {})[resource] = amount
        last = self._joined.get(workload.stamp.id)
        if last and last[0] is workload and last[1].quota_use == by_quota:
            return last[1]
        return replace(workload, quota_use=by_quota) if by_quota else workload

    def _changed_lately(self, ours: Mapping[str, _Sum], now: int) -> set[str]:
        """Notes what the pods of jobs count for, and returns the namespaces in which that has just changed."""
        for namespace, use in ours.items():
            if self._changes.setdefault(namespace, (use, now - SETTLES_IN))[0] != use:
                self._changes[namespace] = use, now
        return {namespace for namespace, (_, time) in self._changes.items() if now < time + SETTLES_IN}

    def _default_class(self, quota: ResourceQuota, now: int) -> str:
        """Returns the PriorityClass that a pod gets if it names none, where that matters to the quota."""
        if all(scope.key != "PriorityClass" for scope in quota.scopes):
            return ""
        if self._default_classes is None:
            effect = "the default PriorityClass is not matched with the scopes of ResourceQuotas"
            self._default_classes = self._add_informer(Query(PRIORITY_CLASS), _value_if_default, effect)
            self._default_classes.refresh(now)
        defaults = self._default_classes.values()
        return min(defaults, key=defaults.__getitem__)[1] if defaults else ""


def _value_if_default(manifest: Manifest) -> int | None:
    return int(manifest.get("value") or 0) if manifest.get("globalDefault") else None


def _use_of(view: PodView, quotas: Iterable[ResourceQuota]) -> _Use:
    """Returns what a pod counts for. If that cannot be told, it is among what only the quotas' status explains."""
    try:
        uses = [(quota.name, quota.pod_use(view.shape, view.pod.cost)) for quota in quotas]
    except Exception as error:
        contain(error, "a pod's use of its ResourceQuotas")
        return ()
    return tuple(((name, resource), amount) for name, use in uses for resource, amount in use.items())


def _use_of_claims(devices: Resources, quotas: Iterable[ResourceQuota]) -> _Use:
    counting = (quota for quota in quotas if not quota.scopes)
    return tuple(((quota.name, name), n) for quota in counting for name, n in devices.items() if name in quota.hard)


def _sum(uses: Iterable[_Use]) -> _Sum:
    total: _Sum = Counter()
    for use, pods in Counter(uses).items():
        for key, amount in use:
            total[key] += amount * pods
    return total


def _last_change(workload: Workload) -> int:
    """Returns the latest time at which the cluster says that the workload's pods came or went."""
    return max(workload.created, workload.deleted or 0, *(pod.ended or 0 for pod in workload.pods))


def _with_shares(view: QuotaView, ours: _Sum, foreign: _Sum, *, is_settled: bool) -> ResourceQuota:
    """Returns the quota with what others use of it.

    What its status has beyond the pods that are seen is taken to be others' too, unless it may be catching up.
    """
    others, unexplained = {}, {}
    for resource in view.terms.hard:
        key, used = (view.terms.name, resource), view.used.get(resource, 0)
        rest = max(0, used - ours[key] - foreign[key])
        if counts_objects(resource):
            others[resource] = max(used, ours[key] + foreign[key]) if resource == POD_COUNT else used
        elif is_settled:
            others[resource] = foreign[key] + rest
        else:
            others[resource], unexplained[resource] = foreign[key], rest
    return replace(view.terms, others=_nonzero(others), unexplained=_nonzero(unexplained))


def _nonzero(amounts: Resources) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if amount}
