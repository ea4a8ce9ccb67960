"""The topology domains of an attempt: as the plan names them, and as its stamp keeps its later pods in them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from reconciler.model.pods import Demand
from reconciler.model.snapshot import Node
from reconciler.model.stamps import MAX_NAME_BYTES, LabelValues, Placement, Stamp
from reconciler.model.topology import Domain, Level, domain_at, named_level
from reconciler.planning.accounts.costs import demands
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.policy import Policy
from reconciler.scheduling.levels import DomainRule
from reconciler.scheduling.types import Gang

_QUOTES_AND_COMMA = 3
_EXPRESSION = 40
"""How many bytes an expression of a node affinity has beside its label and its values."""


def domains_of(gang: Gang, placement: Placement, nodes: Mapping[str, Node]) -> tuple[Domain, ...]:
    """The domains that these places are in, at the finest levels above single nodes that the gang asks for."""
    asked = [(_named_level(rule), rule.demands) for rule in gang.domain_rules if not rule.is_implied]
    asked += [(gang.level_of(each.rules.exclusive.label), (each,)) for each in gang.demands if each.rules.exclusive]
    found = (domain_at(level, node.labels) for level, roles in asked for node in _nodes_of(roles, placement, nodes))
    return tuple(map(dict, sorted({tuple(domain.items()) for domain in found if domain})))


def domains_in_use(decision: JobDecision, policy: Policy, nodes: Mapping[str, Node]) -> tuple[Domain, ...]:
    """The domains that the pods of a job with a topology are in now."""
    spec, workload = decision.job.spec, decision.job.observed.workload
    if workload is None:
        return ()
    topology, flavor = spec.topology if spec else None, policy.flavors.get(workload.stamp.flavor)
    gang = Gang(demands(workload.pod_sets), topology, levels=flavor.topology_levels if flavor else ())
    bound = [pod for pod in workload.pods if pod.live and pod.node]
    # The pods of a workload from outside Git may not say which role is theirs.
    placement = {each.role: Counter(pod.node for pod in bound if pod.role in (each.role, "")) for each in gang.demands}
    return domains_of(gang, placement, nodes)


def with_domains(stamp: Stamp, gang: Gang, placement: Placement, nodes: Mapping[str, Node]) -> Stamp:
    """The stamp of an attempt that is not pinned, with the domains that its roles must stay in and should stay in."""
    required: dict[str, dict[str, tuple[str, ...]]] = {}
    preferred: dict[str, tuple[LabelValues, ...]] = {}
    for rule in gang.domain_rules:
        chosen, level = _nodes_of(rule.demands, placement, nodes), _named_level(rule)
        for demand in rule.demands:
            if rule.required:
                required.setdefault(demand.role, {}).update(*_terms(rule.required, chosen))
            if level != rule.required and not rule.is_implied and (terms := _terms(level, chosen)):
                preferred[demand.role] = terms
    return replace(stamp, domains=required, preferred_domains=_if_small(preferred))


def with_exclusive_domains(stamp: Stamp, gang: Gang, placement: Placement, nodes: Mapping[str, Node]) -> Stamp:
    """The stamp with the domains of its exclusive groups, to lead each group to one that has room.

    JobSet itself keeps the groups apart, so the domains are left out if there are too many to name.
    """
    terms = {
        demand.role: _terms(gang.level_of(demand.rules.exclusive.label), _nodes_of([demand], placement, nodes))
        for demand in gang.demands
        if demand.rules.exclusive
    }
    return replace(stamp, exclusive_domains=_if_small(terms)) if terms else stamp


def _named_level(rule: DomainRule) -> Level:
    return named_level([level for level in (*rule.preferred, rule.required) if level])


def _nodes_of(roles: Iterable[Demand], placement: Placement, nodes: Mapping[str, Node]) -> list[Node]:
    return [nodes[name] for demand in roles for name in placement.get(demand.role, ()) if name in nodes]


def _terms(level: Level, nodes: Sequence[Node]) -> tuple[LabelValues, ...]:
    """Terms for the domains that these nodes are in. The racks of one block share a term.

    A label that the nodes lack is left out. To require its absence would strand the job once they are given it.
    """
    label, *coarser = level
    by_path: dict[tuple[tuple[str, str], ...], set[str]] = {}
    for node in nodes:
        if label in node.labels:
            path = tuple((key, node.labels[key]) for key in coarser if key in node.labels)
            by_path.setdefault(path, set()).add(node.labels[label])
    return tuple(
        {label: tuple(sorted(by_path[path])), **{key: (value,) for key, value in path}} for path in sorted(by_path)
    )


def _if_small(by_role: Mapping[str, tuple[LabelValues, ...]]) -> Mapping[str, tuple[LabelValues, ...]]:
    """The terms, or none if they would add too much to the stamp and to each pod."""
    size = sum(
        _EXPRESSION + len(label) + sum(len(value) + _QUOTES_AND_COMMA for value in values)
        for terms in by_role.values()
        for term in terms
        for label, values in term.items()
    )
    return by_role if size <= MAX_NAME_BYTES else {}
