"""The node affinity that takes an attempt's pods to the places that were chosen for them."""

from collections.abc import Sequence

from reconciler.model.objects import HOSTNAME_LABEL, Manifest, dig
from reconciler.model.stamps import FEW_NODES, LabelValues, Stamp
from reconciler.workloads.live import maps
from reconciler.workloads.merging import within
from reconciler.workloads.shapes import REQUIRED_AFFINITY

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_HIGHEST_WEIGHT = 100
_DOMAIN_WEIGHT = 99
"""It differs from the weight that people tend to write, so that a term of their own is not taken for ours."""


def add_affinity(spec: Manifest, stamp: Stamp, role: str, *, pooled: bool) -> None:
    """Add the stamp's rules to the pod spec of a role. `pooled` is true for a role that was placed on no node.

    A preference alone is lost in a large cluster, where kube-scheduler scores only a sample of the nodes. A requirement
    alone lets it spread the pods evenly over the set, which undoes the packing. So pinned pods get both.
    """
    nodes = [] if pooled else stamp.nodes_for(role)
    fills = sorted(set(stamp.fills).intersection(nodes))
    is_pinned = stamp.pinned and bool(nodes)
    if is_pinned:
        _require(spec, _pinned_terms(nodes, stamp))
    else:
        off = [_rule(HOSTNAME_LABEL, "NotIn", stamp.kept_off)] if stamp.kept_off else []
        terms = [[*_rules(term), *off] for term in stamp.domain_terms(role)]
        if all(terms):
            _require(spec, [{"matchExpressions": rules} for rules in terms])
        add_preferred_domains(spec, stamp, role)
        _prefer(spec, _terms_by_label(nodes, stamp))
    if 0 < len(fills) < len(nodes):
        _prefer(spec, _pinned_terms(fills, stamp) if is_pinned else _terms_by_label(fills, stamp))


def add_preferred_domains(spec: Manifest, stamp: Stamp, role: str) -> None:
    """Have a role's pods prefer the domains that were chosen for them, also when their own nodes are full or gone."""
    _prefer(spec, _preferred_domains(stamp, role), _DOMAIN_WEIGHT)


def remove_preferred_domains(spec: Manifest, stamp: Stamp, role: str) -> None:
    """Take from a pod spec what `add_preferred_domains` has added to it."""
    ours = [{"weight": _DOMAIN_WEIGHT, "preference": term} for term in _preferred_domains(stamp, role)]
    if ours and (stated := maps(dig(spec, "affinity", "nodeAffinity", _PREFERRED))):
        spec["affinity"]["nodeAffinity"][_PREFERRED] = [each for each in stated if each not in ours]


def add_kept_off(spec: Manifest, stamp: Stamp) -> None:
    """Keep the pods of a workload from outside Git off the nodes that its stamp excludes."""
    if stamp.kept_off:
        _require(spec, [{"matchExpressions": [_rule(HOSTNAME_LABEL, "NotIn", stamp.kept_off)]}])


def remove_kept_off(spec: Manifest, stamp: Stamp) -> None:
    """Take from a pod spec what `add_kept_off` has added to it."""
    ours, terms = _rule(HOSTNAME_LABEL, "NotIn", stamp.kept_off), maps(dig(spec, *REQUIRED_AFFINITY))
    if not any(ours in maps(term.get("matchExpressions")) for term in terms):
        return
    for term in terms:
        term["matchExpressions"] = [each for each in maps(term.get("matchExpressions")) if each != ours]
    affinity, required = spec["affinity"]["nodeAffinity"], REQUIRED_AFFINITY[-2]
    if own := [{part: rules for part, rules in term.items() if rules} for term in terms if any(term.values())]:
        affinity[required]["nodeSelectorTerms"] = own
    else:
        del affinity[required]


def _preferred_domains(stamp: Stamp, role: str) -> list[Manifest]:
    return [{"matchExpressions": _rules(term)} for term in stamp.preferred_domains.get(role, ())]


def _rules(term: LabelValues) -> list[Manifest]:
    return [_rule(label, "In", values) for label, values in term.items()]


def _pinned_terms(nodes: Sequence[str], stamp: Stamp) -> list[Manifest]:
    """Terms for exactly these nodes. A few go by name, which kube-scheduler looks up without a search."""
    return list(map(_term_by_name, nodes)) if len(nodes) <= FEW_NODES else _terms_by_label(nodes, stamp)


def _terms_by_label(nodes: Sequence[str], stamp: Stamp) -> list[Manifest]:
    """One term for the nodes that have a hostname label, and one for each other node.

    That is the shorter form, and Karpenter makes no node for a pod that has `matchFields`.
    """
    hostnames = {node: stamp.hostnames.get(node, node) for node in nodes}
    values = sorted(set(hostnames.values()) - {""})
    terms = [{"matchExpressions": [_rule(HOSTNAME_LABEL, "In", values)]}] if values else []
    return [*terms, *(_term_by_name(node) for node in nodes if not hostnames[node])]


def _term_by_name(node: str) -> Manifest:
    """The term for one node. `matchFields` takes a single value."""
    return {"matchFields": [_rule("metadata.name", "In", [node])]}


def _rule(key: str, operator: str, values: Sequence[str]) -> Manifest:
    return {"key": key, "operator": operator, "values": list(values)}


def _require(spec: Manifest, terms: list[Manifest]) -> None:
    """Require one of these terms, as well as one of the pod's own."""
    required = within(spec, *REQUIRED_AFFINITY[:-1])
    stated = [term for term in required.get("nodeSelectorTerms") or () if any(term.values())] or [{}]
    required["nodeSelectorTerms"] = [
        own | {part: [*(own.get(part) or ()), *rules] for part, rules in term.items()}
        for own in stated
        for term in terms
    ]


def _prefer(spec: Manifest, terms: list[Manifest], weight: int = _HIGHEST_WEIGHT) -> None:
    if terms:
        affinity = within(spec, "affinity", "nodeAffinity")
        preferences = [{"weight": weight, "preference": term} for term in terms]
        affinity[_PREFERRED] = [*(affinity.get(_PREFERRED) or ()), *preferences]
