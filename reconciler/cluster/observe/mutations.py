"""Reduces the pod that a dry run returns to its difference from what was predicted.

All else is dropped here, since a webhook may inject secrets into env values, arguments and annotations.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.limit_ranges import LimitRange
from reconciler.model.mutations import PodMutation, amounts_beyond, rules_beyond
from reconciler.model.objects import Manifest
from reconciler.model.pods import NodeRules, RuntimeClass, Toleration, pod_cost, pod_limits, toleration_for
from reconciler.workloads.samples import Sample
from reconciler.workloads.shapes import shape_of

_FOR_EVERY_POD = {
    Toleration(f"node.kubernetes.io/{condition}", "Exists", "", "NoExecute")
    for condition in ("not-ready", "unreachable")
}
"""The tolerations that Kubernetes gives to every pod. They open no node that is ready."""


class PodDefaults(NamedTuple):
    """All from which the pods of a namespace are predicted without a dry run."""

    limit_range: LimitRange
    runtime_classes: Mapping[str, RuntimeClass]
    tolerated: Mapping[str, bool | None]
    """As `Snapshot.added_tolerations`. A resource that it lacks taints no node, so its toleration does not matter."""


def mutation_of(sample: Sample, made: Manifest, defaults: PodDefaults) -> PodMutation | None:
    """Returns how a sample was changed beyond the prediction, or None if it was not."""
    limit_range, runtime_classes, tolerated = defaults
    sent, actual = shape_of(sample.pod["spec"]), shape_of(made["spec"])
    runtime = runtime_classes.get(sent.runtime_class or "", RuntimeClass())
    requests = pod_cost(sent, limit_range.requests, runtime.overhead)
    limits = pod_limits(sent, limit_range.limits, runtime.overhead)
    foreseen = _FOR_EVERY_POD | {toleration_for(name) for name, _ in requests if tolerated.get(name, True)}
    selector, tolerations = sent.rules.selector + runtime.rules.selector, sent.rules.tolerations
    predicted = _without(NodeRules(selector, sent.rules.affinity, tolerations + runtime.rules.tolerations), foreseen)
    rules = rules_beyond(predicted, _without(actual.rules, foreseen))
    mutation = PodMutation(
        role=sample.role,
        requests=amounts_beyond(requests, pod_cost(actual)),
        limits=amounts_beyond(limits, pod_limits(actual)),
        rules=rules or actual.rules,
        replaces_rules=rules is None,
        priority_class="" if actual.priority_class == sent.priority_class else actual.priority_class,
    )
    return None if mutation == PodMutation(sample.role) else mutation


def _without(rules: NodeRules, tolerations: set[Toleration]) -> NodeRules:
    return replace(rules, tolerations=tuple(each for each in rules.tolerations if each not in tolerations))
