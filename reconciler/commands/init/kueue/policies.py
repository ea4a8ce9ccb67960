"""Kueue's policies as the settings of a Queue, with a line for each that a Queue cannot keep."""

from reconciler.commands.init.imported import Imported
from reconciler.commands.init.kueue.objects import PRIORITY_CLASSES, Objects
from reconciler.commands.init.kueue.quota import Holder
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import PRIORITIES
from reconciler.model.objects import Manifest, dig
from reconciler.model.quantities import parse_quantity
from reconciler.specs.documents.native import PRIORITY_ANNOTATION

HOLDS = ("Hold", "HoldAndDrain")
"""The values of `stopPolicy` under which nothing is admitted."""
_KNOWN = (
    *("resourceGroups", "cohort", "cohortName", "parent", "parentName", "queueingStrategy", "namespaceSelector"),
    *("preemption", "stopPolicy", "fairSharing", "flavorFungibility"),
    *("admissionChecks", "admissionChecksStrategy", "admissionScope"),
)
_FUNGIBILITY = {
    "whenCanBorrow": ("MayStopSearch", "Borrow"),
    "whenCanPreempt": ("TryNextFlavor",),
    "preference": (),
}
"""The values of `flavorFungibility` that say what happens here. They are Kueue's defaults, in each spelling."""


def settings_of(holder: Holder, into: Imported) -> Manifest:
    """The settings that a ClusterQueue and a cohort can both have."""
    into.leave_others(holder.origin, holder.spec, _KNOWN)
    settings: Manifest = {}
    if holder.lending_limits and holder.parent:
        into.leave(
            holder.origin,
            "lendingLimit lowers the max of each other queue in the cohort, but together they may borrow more than it",
        )
    if holder.in_a_circle:
        into.leave(holder.origin, "its parents form a circle, so Kueue admits nothing in it. Its queue is held")
        settings["state"] = "held"
    into.leave_others(holder.origin, holder.spec.get("fairSharing") or {}, ("weight",))
    weight = dig(holder.spec, "fairSharing", "weight")
    if weight is not None:
        settings |= into.weight(holder.origin, parse_quantity(weight) / parse_quantity(1))
    return settings


def rules_of(queue: Holder, into: Imported) -> Manifest:
    """A queue's backfill, preemption and state, from the ClusterQueue's policies."""
    origin, spec = queue.origin, queue.spec
    rules: Manifest = {"backfill": "none" if spec.get("queueingStrategy") == "StrictFIFO" else "any"}
    if rules["backfill"] == "none" and any(len(group.flavors) > 1 for group in queue.groups):
        into.leave(origin, "StrictFIFO holds for each flavor apart here, so a job may pass one that waits for another")
    rules |= _preemption(queue, into) | state_of(origin, spec, into)
    for key, value in (spec.get("flavorFungibility") or {}).items():
        if value and value not in _FUNGIBILITY.get(key, ()):
            order = "a job takes the first flavor in which it starts without evicting, also if it borrows there"
            into.leave(origin, f"flavorFungibility.{key} is {value}, but here {order}")
    _leave_admission(origin, spec, into)
    return rules


def state_of(origin: str, spec: Manifest, into: Imported) -> Manifest:
    """The `state` for the `stopPolicy` of a ClusterQueue or a LocalQueue."""
    if spec.get("stopPolicy") == "HoldAndDrain":
        into.leave(origin, "stopPolicy is HoldAndDrain, but a held queue lets running jobs finish")
    return {"state": "held"} if spec.get("stopPolicy") in HOLDS else {}


def _preemption(queue: Holder, into: Imported) -> Manifest:
    origin, policies = queue.origin, queue.spec.get("preemption") or {}
    into.leave_others(origin, policies, ("withinClusterQueue", "reclaimWithinCohort", "borrowWithinCohort"))
    within, reclaim = (policies.get(key) or "Never" for key in ("withinClusterQueue", "reclaimWithinCohort"))
    if within not in ("Never", "LowerPriority"):
        into.leave(origin, f"withinClusterQueue is {within}, but here only lower priorities are evicted")
    if queue.parent and reclaim != "Any":
        into.leave(origin, f"reclaimWithinCohort is {reclaim}, but here a guaranteed job may evict any borrower")
    if dig(policies, "borrowWithinCohort", "policy") not in (None, "Never"):
        into.leave(origin, "borrowWithinCohort has no counterpart: a job that borrows evicts none of another queue")
    return {} if within == "Never" else {"preemptLowerPriority": True}


def _leave_admission(origin: str, spec: Manifest, into: Imported) -> None:
    """Note the rules on who is admitted, other than quota."""
    checks = [each["name"] for each in dig(spec, "admissionChecksStrategy", "admissionChecks") or []]
    for key, names in (("admissionChecks", spec.get("admissionChecks")), ("admissionChecksStrategy", checks)):
        if names:
            into.leave(origin, f"{key} has no counterpart, so its jobs start without {', '.join(names)}")
    if spec.get("namespaceSelector") is None:
        into.leave(origin, "it has no namespaceSelector, so Kueue admits no job to it. Its queue takes jobs")
    elif spec["namespaceSelector"]:
        into.leave(origin, "namespaceSelector has no counterpart. Limit who may submit with permissions.paths")
    if dig(spec, "admissionScope", "admissionMode") not in (None, "NoAdmissionFairSharing"):
        advice = "Queues for several namespaces share by past use, and the sort policy user-share does that for users"
        into.leave(origin, f"admissionScope orders its LocalQueues by their use. {advice}")


def leave_priorities(objects: Objects, into: Imported) -> None:
    """Note the priority that stands for each class. Here each job states the number itself."""
    kind = PRIORITY_CLASSES[0].kind
    try:
        classes = sorted(objects.all(PRIORITY_CLASSES), key=lambda each: -each["value"])
    except ReconcilerError as error:
        into.leave(kind, f"none is listed here. {str(error).rstrip('.')}")
        return
    for each in classes:
        advice = f"Give its jobs `priority: {each['value']}`, or that number in the annotation {PRIORITY_ANNOTATION}"
        into.leave(f"{kind} {each['metadata']['name']}", f"priorities have no classes here. {advice}")
    if classes:
        into.leave(kind, f"a job that states no priority has {PRIORITIES['normal']} here, where Kueue gives it 0")
