"""The PodDisruptionBudgets that keep a drain from evicting a job's pods, under a queue's `blockDrains`."""

import re

from reconciler.model.features import missing_rule
from reconciler.model.jobs import name_of, namespace_of
from reconciler.model.objects import DISRUPTION_BUDGET, JOB_LABEL, Manifest

PodSelector = tuple[tuple[str, str], ...]
"""Labels with their values, all of which a pod must have."""

DRAINS_NOT_BLOCKED = "blockDrains has no effect"
"""The `effect` of the missing rights for these budgets."""
MISSING_RIGHTS = missing_rule(DISRUPTION_BUDGET, "list", "watch", "get", "create", "delete")

_MORE_THAN_ANY_JOB_HAS = 2**31 - 1
_SUFFIX = "-blocks-drains"
_NAME = re.compile(rf"(.+){_SUFFIX}(-\d+)?")


def budget_for(job_id: str, selector: PodSelector, index: int = 0) -> Manifest:
    """The budget that lets no running pod with these labels be evicted. `index` counts a job's budgets from 0.

    Kubernetes works out `maxUnavailable` and percentages from a scale subresource, which jobs and bare Pods lack. A
    `minAvailable` of the job's size would let a pod go once the job has one more, and an unready one once the others
    are enough. So it asks for more pods than there can ever be.
    """
    name = name_of(job_id) + _SUFFIX + (f"-{index + 1}" if index else "")
    return {
        "apiVersion": DISRUPTION_BUDGET.api_version,
        "kind": DISRUPTION_BUDGET.kind,
        "metadata": {"name": name, "namespace": namespace_of(job_id), "labels": {JOB_LABEL: name_of(job_id)}},
        "spec": {"minAvailable": _MORE_THAN_ANY_JOB_HAS, "selector": {"matchLabels": dict(selector)}},
    }


def job_named_in(budget_name: str) -> str:
    """The name of the job whose budget would have this name, or "" if it is no such name."""
    match = _NAME.fullmatch(budget_name)
    return match[1] if match else ""
