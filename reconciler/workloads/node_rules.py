"""Gives a workload's pods the node selector and tolerations of their flavor, and takes those away again."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from reconciler.model.objects import Manifest, dig
from reconciler.model.pods import NodeRules, Toleration
from reconciler.model.quantities import is_accelerator
from reconciler.model.stamps import Stamp
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.live import mapping, maps
from reconciler.workloads.shapes import rules_of

RulesByRole = Mapping[str, NodeRules]


def rules_by_role(stamp: Stamp, queue_selector: Mapping[str, str], roles: Sequence[str]) -> RulesByRole:
    """What the pods of each role of a workload from outside Git are given as it is released."""
    by_role = {}
    for role in roles:
        flavor = stamp.flavor_rules if stamp.flavor_rules and role in stamp.flavor_roles else NodeRules()
        domain = {label: values[0] for label, values in stamp.domains.get(role, {}).items()}
        rules = replace(flavor, selector=tuple({**queue_selector, **dict(flavor.selector), **domain}.items()))
        if rules != NodeRules():
            by_role[role] = rules
    return by_role


def bind_to_flavor(adapter: Adapter, manifest: Manifest, templates: Sequence[Template], stamp: Stamp) -> None:
    """Add the stamp's flavor to the templates of the roles that it binds. They must be those of `Adapter.editing`."""
    if stamp.flavor_rules is None:
        return
    for role in stamp.flavor_roles:
        specs = [template.pod["spec"] for template in templates if template.role == role]
        if len(specs) > 1:
            specs = steps_to_bind(specs, adapter.pod_patches(manifest))
        for spec in specs:
            add_rules(spec, stamp.flavor_rules)


def bind_submission(adapter: Adapter, manifest: Manifest, stamp: Stamp, queue_selector: Mapping[str, str]) -> None:
    """Change a copy of a workload from outside Git as its release would, for a dry run of its pods."""
    if rules := rules_by_role(stamp, queue_selector, [template.role for template in adapter.templates(manifest)]):
        with adapter.editing(manifest) as templates:
            for template in templates:
                add_rules(template.pod["spec"], rules.get(template.role, NodeRules()))


def steps_to_bind(specs: list[Manifest], patches: Sequence[Manifest]) -> list[Manifest]:
    """Of the pod specs that share a role, as a Workflow's steps do, those that the role's flavor binds.

    Those are the ones that ask for accelerators. They are all bound if none does, or if a patch may add one to any.
    """
    return specs if patches else [spec for spec in specs if _may_use_accelerators(spec)] or specs


def _may_use_accelerators(spec: Manifest) -> bool:
    containers = (*maps(spec.get("initContainers")), *maps(spec.get("containers")))
    amounts = (mapping(dig(each, "resources", part)) for each in containers for part in ("requests", "limits"))
    return bool(spec.get("resourceClaims")) or any(is_accelerator(name) for each in amounts for name in each)


def add_rules(spec: Manifest, rules: NodeRules) -> NodeRules:
    """Add a selector and tolerations to a pod spec, and return those of them that it did not have."""
    own = rules_of(spec)
    added = NodeRules(
        selector=tuple(pair for pair in rules.selector if pair not in own.selector),
        tolerations=tuple(each for each in rules.tolerations if each not in own.tolerations),
    )
    if added.selector:
        spec["nodeSelector"] = mapping(spec.get("nodeSelector")) | dict(added.selector)
    if added.tolerations:
        spec["tolerations"] = [*maps(spec.get("tolerations")), *map(_as_manifest, added.tolerations)]
    return added


def remove_rules(spec: Manifest, added: NodeRules) -> None:
    """Take from a pod spec what `add_rules` has added to it."""
    if added.selector:
        selector = mapping(spec.get("nodeSelector"))
        spec["nodeSelector"] = {key: value for key, value in selector.items() if (key, value) not in added.selector}
    if added.tolerations:
        ours = list(map(_as_manifest, added.tolerations))
        spec["tolerations"] = [each for each in maps(spec.get("tolerations")) if each not in ours]


def _as_manifest(toleration: Toleration) -> Manifest:
    return {field: value for field, value in asdict(toleration).items() if value}
