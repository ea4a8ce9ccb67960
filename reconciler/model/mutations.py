"""What a cluster's admission webhooks and policies make of pods, as a difference from what was predicted.

The prediction is the pod's own spec with its LimitRange defaults and its RuntimeClass. A difference holds only amounts
and rules for nodes, so nothing else that a webhook injects can be stored or shown.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from reconciler.model.pods import Amounts, NodeRules, PodSet, Requirement, amounts
from reconciler.model.quantities import add_into

Affinity = tuple[tuple[Requirement, ...], ...]


@dataclass(frozen=True, slots=True)
class PodMutation:
    """How the pods of one role are changed when they are created. It is stored in the snapshot and in the stamp."""

    role: str
    requests: Amounts = ()
    """What each pod requests beyond the prediction. An amount is negative where it requests less."""
    limits: Amounts = ()
    """The same for its limits."""
    rules: NodeRules = field(default_factory=NodeRules)
    """The rules for nodes that it gets as well as its own."""
    replaces_rules: bool = False
    """`rules` take the place of its own, because one of those is changed or removed."""
    priority_class: str = ""
    """The PriorityClass that it gets in place of its own."""


@dataclass(frozen=True, slots=True)
class PodVerdict:
    """What the API server does with the pods of one shape in one namespace. It is stored in the snapshot."""

    mutations: tuple[PodMutation, ...] = ()
    refusal: str = ""
    """Why it refuses them, if it does."""
    is_certain: bool = False
    """The refusal is known to hold for every job of this shape. A webhook's may be for an env value or an argument."""
    awaited: str = ""
    """Why it is not known yet what becomes of them, if their jobs have to wait for that."""
    pilot: str = ""
    """The id of the job that starts ahead of the others so that its pods tell, where no dry run does."""

    @property
    def is_accepted(self) -> bool:
        """Whether the pods are neither refused nor still to be tried."""
        return not (self.refusal or self.awaited)


@lru_cache(maxsize=8192)
def mutated(pod_sets: tuple[PodSet, ...], mutations: tuple[PodMutation, ...]) -> tuple[PodSet, ...]:
    """The pod sets as the mutations leave them."""
    by_role = {mutation.role: mutation for mutation in mutations}
    return tuple(_mutated(each, by_role[each.role]) if each.role in by_role else each for each in pod_sets)


def _mutated(pod_set: PodSet, mutation: PodMutation) -> PodSet:
    own, added = pod_set.shape.rules, mutation.rules
    if mutation.replaces_rules:
        rules = replace(added, exclusive=own.exclusive)
    else:
        affinity, tolerations = both_affinities(own.affinity, added.affinity), own.tolerations + added.tolerations
        rules = NodeRules(own.selector + added.selector, affinity, tolerations, own.exclusive)
    shape = replace(
        pod_set.shape,
        rules=rules,
        added_requests=mutation.requests,
        added_limits=mutation.limits,
        priority_class=mutation.priority_class or pod_set.shape.priority_class,
    )
    return replace(pod_set, shape=shape)


def amounts_beyond(predicted: Amounts, actual: Amounts) -> Amounts:
    """How much more of each resource the actual amounts are."""
    difference = dict(actual)
    add_into(difference, dict(predicted), -1)
    return amounts({name: amount for name, amount in difference.items() if amount})


def rules_beyond(predicted: NodeRules, actual: NodeRules) -> NodeRules | None:
    """The rules that make the actual ones of the predicted ones, or None if that takes more than adding some."""
    stated = {requirement for term in predicted.affinity for requirement in term}
    terms = (tuple(each for each in term if each not in stated) for term in actual.affinity)
    affinity = tuple(dict.fromkeys(filter(None, terms)))
    if (
        not set(predicted.selector) <= set(actual.selector)
        or not set(predicted.tolerations) <= set(actual.tolerations)
        or set(map(frozenset, both_affinities(predicted.affinity, affinity))) != set(map(frozenset, actual.affinity))
    ):
        return None
    return NodeRules(
        selector=tuple(each for each in actual.selector if each not in predicted.selector),
        affinity=affinity,
        tolerations=tuple(each for each in actual.tolerations if each not in predicted.tolerations),
    )


def in_common(verdicts: Sequence[PodVerdict]) -> PodMutation | None:
    """What all of these accepted shapes are given alike, with no role. It is the best guess for a further shape."""
    if not verdicts or not all(each.mutations for each in verdicts):
        return None
    mutations = [mutation for verdict in verdicts for mutation in verdict.mutations]
    if any(each.replaces_rules for each in mutations):
        mutations = [replace(each, rules=NodeRules()) for each in mutations]
    first = mutations[0]
    is_one_affinity = all(each.rules.affinity == first.rules.affinity for each in mutations)
    rules = NodeRules(
        selector=tuple(pair for pair in first.rules.selector if all(pair in m.rules.selector for m in mutations)),
        affinity=first.rules.affinity if is_one_affinity else (),
        tolerations=tuple(one for one in first.rules.tolerations if all(one in m.rules.tolerations for m in mutations)),
    )
    common = PodMutation("", _least([m.requests for m in mutations]), _least([m.limits for m in mutations]), rules)
    return None if common == PodMutation("") else common


def _least(all_amounts: Sequence[Amounts]) -> Amounts:
    """The smallest amount of each resource, where all of them add some."""
    least = {name: min(dict(each).get(name, 0) for each in all_amounts) for name, _ in all_amounts[0]}
    return amounts({name: amount for name, amount in least.items() if amount > 0})


def both_affinities(first: Affinity, second: Affinity) -> Affinity:
    """The affinity that a node meets if it meets both of these."""
    if not (first and second):
        return first or second
    return tuple(one + other for one in first for other in second)
