"""Reads the PodDisruptionBudgets of `blockDrains`, and the labels by which one can select a workload's pods."""

from dataclasses import replace

from reconciler.model.disruption_budgets import PodSelector, job_named_in
from reconciler.model.objects import DISRUPTION_BUDGET, JOB_LABEL, OWNER_LABEL, POD, Manifest, dig, ref_of
from reconciler.model.snapshot import ManagedObject
from reconciler.model.stamps import Stamp
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.launch import attempt_selector
from reconciler.workloads.live import instant, mapping, maps


def is_our_budget(owner: str, manifest: Manifest) -> bool:
    """True if this installation made the budget. Labels alone do not tell, as an operator may copy a workload's."""
    job, labels = job_named_in(manifest["metadata"]["name"]), mapping(manifest["metadata"].get("labels"))
    return (labels.get(OWNER_LABEL), labels.get(JOB_LABEL)) == (owner, job)


def budget_view(owner: str, manifest: Manifest) -> ManagedObject | None:
    """Returns the view of a budget that is ours or has a name that we may want. Its status is left out."""
    metadata = manifest["metadata"]
    if not job_named_in(metadata["name"]):
        return None
    ref = replace(ref_of(DISRUPTION_BUDGET, manifest), version="")
    if not is_our_budget(owner, manifest):
        return ManagedObject(ref, ours=False)
    settings = {
        "workload": next((each.get("uid") for each in maps(metadata.get("ownerReferences"))), ""),
        "selector": mapping(dig(manifest, "spec", "selector", "matchLabels")),
    }
    return ManagedObject(ref, settings=settings, deleted=instant(metadata.get("deletionTimestamp")))


def pod_selectors(owner: str, adapter: Adapter, manifest: Manifest, stamp: Stamp) -> tuple[PodSelector, ...]:
    """Returns the selectors that together find each of a workload's pods once.

    Where the templates lack our labels, the operator's own are preferred, as a pod has those from its creation.
    """
    is_made_by_us = not stamp.admitted and stamp.adopted is None
    if adapter.kind == POD or (is_made_by_us and adapter.labels_its_pods(manifest)):
        return (attempt_selector(stamp, {OWNER_LABEL: owner}),)
    by_its_controller = tuple((tag,) for tag in adapter.pod_tags(manifest))
    return by_its_controller or (((JOB_LABEL, manifest["metadata"]["name"]),),)
