"""Which pods a flavor binds, and what it adds to their node rules."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from reconciler.model.flavors import Flavor
from reconciler.model.matching import could_match
from reconciler.model.pods import Demand, NodeRules, PodSet
from reconciler.model.quantities import is_accelerator


def rules_of(flavor: Flavor) -> NodeRules:
    """The selector and the tolerations that a flavor gives to the pods that it binds."""
    return NodeRules(tuple(sorted(flavor.node_selector.items())), tolerations=flavor.tolerations)


def bound_roles(demands: Sequence[Demand]) -> tuple[str, ...]:
    """The roles that a job's flavor binds: those that ask for an accelerator, or all if none does."""
    asking = [
        each for each in demands if any(is_accelerator(name) for name, _ in (*each.cost, *each.pooled, *each.shared))
    ]
    return tuple(each.role for each in asking or demands)


def bound_to(flavor: Flavor, pod_sets: tuple[PodSet, ...], roles: Collection[str]) -> tuple[PodSet, ...]:
    """The pod sets, with the flavor's rules added to those of these roles."""
    added = rules_of(flavor)

    def bound(pod_set: PodSet) -> PodSet:
        own = pod_set.shape.rules
        rules = replace(own, selector=own.selector + added.selector, tolerations=own.tolerations + added.tolerations)
        return replace(pod_set, shape=replace(pod_set.shape, rules=rules))

    return tuple(bound(each) if each.role in roles else each for each in pod_sets)


def contradicts(flavor: Flavor, demands: Sequence[Demand]) -> bool:
    """Whether the selector or the affinity of a pod that the flavor would bind rules out every node of the flavor."""
    roles = bound_roles(demands)
    return not all(could_match(flavor.node_selector, each.rules) for each in demands if each.role in roles)
