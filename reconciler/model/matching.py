"""Whether a pod's rules let it onto a node, as kube-scheduler's filters decide it."""

import re
from collections.abc import Iterable, Mapping

from reconciler.model.pods import NodeLimit, NodeRules, Requirement, Toleration
from reconciler.model.snapshot import Node, Taint

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def admits(node: Node, rules: NodeRules) -> bool:
    """Whether the node meets the pod's selector and required affinity, and has no taint that keeps it out.

    Free resources, readiness and cordons are the caller's to check.
    """
    return (
        all(node.labels.get(key) == value for key, value in rules.selector)
        and (not rules.affinity or any(_meets_term(node, term) for term in rules.affinity))
        and not untolerated(node, rules)
        and (not rules.limits or is_within(node, rules.limits))
    )


def is_within(node: Node, limits: Iterable[NodeLimit]) -> bool:
    """Whether the node meets the affinity of each of these limits."""
    return all(any(_meets_term(node, term) for term in limit.affinity) for limit in limits)


def could_match(labels: Mapping[str, str], rules: NodeRules) -> bool:
    """Whether a node that has these labels, and any others, could meet the pod's selector and required affinity."""
    node = Node("", {}, labels)
    terms = ([each for each in term if each.key in labels and not each.on_field] for term in rules.affinity)
    if rules.affinity and not any(all(_meets(node, each) for each in term) for term in terms):
        return False
    selector = rules.selector if rules.step_selector is None else rules.step_selector
    return all(labels.get(key, value) == value for key, value in selector)


def untolerated(node: Node, rules: NodeRules) -> list[Taint]:
    """The node's taints that keep out a pod with these rules."""
    barring = (taint for taint in node.taints if taint.effect in ("NoSchedule", "NoExecute"))
    return [taint for taint in barring if not any(_tolerates(toleration, taint) for toleration in rules.tolerations)]


def _meets_term(node: Node, term: tuple[Requirement, ...]) -> bool:
    return bool(term) and all(_meets(node, requirement) for requirement in term)


def _meets(node: Node, requirement: Requirement) -> bool:
    value = ({"metadata.name": node.name} if requirement.on_field else node.labels).get(requirement.key)
    match requirement.operator, requirement.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case "Exists", _:
            return value is not None
        case "DoesNotExist", _:
            return value is None
        case ("Gt" | "Lt") as operator, (bound,) if value and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
            return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    return False


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )
