"""Reads the topology that Kueue's annotations on pod templates ask for, and finds the rules that cannot be kept.

As in Kueue, an annotation speaks for the pods of its own template alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from reconciler.model.objects import POD, RESOURCES_ANNOTATION, Kind, Manifest, dig
from reconciler.model.pods import PodSet
from reconciler.model.topology import BrokenRule, Topology
from reconciler.specs.documents.native import PREFERRED_TOPOLOGY_ANNOTATION, TOPOLOGY_ANNOTATION
from reconciler.specs.names import is_key
from reconciler.specs.problems import Path, texts_in
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.live import mapping, text

MAX_ROLES = 32
"""How many of a workload's roles may have these annotations. The search for their domains grows with the square."""
POD_SET = "kueue.x-k8s.io/podset-"
_REQUIRED = POD_SET + "required-topology"
_PREFERRED = POD_SET + "preferred-topology"
_UNCONSTRAINED = POD_SET + "unconstrained-topology"
_GROUP = POD_SET + "group-name"
_SLICES = (POD_SET + "slice-required-topology", POD_SET + "slice-required-topology-constraints")
_UNKNOWN_PODS = "{} cannot be kept for pods that are not known ahead. Use a nodeSelector"
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
"""The texts that Kueue reads as true."""


def may_state_rules(text: bytes) -> bool:
    """Whether objects in JSON may hold any of these rules. It is a quick test that rules out most jobs."""
    return b"kueue.x-k8s.io/podset-" in text or b"networkTopology" in text


def pod_sets_of(adapter: Adapter, manifest: Manifest) -> tuple[PodSet, ...]:
    """A workload's pod sets, each with the topology that its template asks for."""
    pod_sets = adapter.pod_sets(manifest)
    asked = {each.role: _topology(notes) for each in adapter.templates(manifest) if (notes := _annotations(each))}
    if not 0 < len(asked) <= MAX_ROLES:
        return pod_sets
    return tuple(each if each.pooled else replace(each, topology=asked.get(each.role)) for each in pod_sets)


def by_task(pod_sets: tuple[PodSet, ...]) -> tuple[PodSet, ...]:
    """The pod sets of a Job document, where a framework may have made several roles of one task's template."""
    return tuple(
        replace(each, topology=replace(each.topology, task=each.role.partition("-")[0])) if each.topology else each
        for each in pod_sets
    )


def named_levels(adapter: Adapter, manifest: Manifest) -> Iterator[tuple[Path, str]]:
    """Each node label that the annotations of a workload's pod templates name, with its path."""
    asked = {label for each in pod_sets_of(adapter, manifest) if each.topology for label in each.topology.labels}
    for path, value in texts_in(manifest):
        if path[-2:] in (("annotations", _REQUIRED), ("annotations", _PREFERRED)) and value in asked:
            yield path, value


def broken_rules(adapter: Adapter, manifest: Manifest) -> Iterator[tuple[Path, BrokenRule]]:
    """The rules of topology in a workload that would not be kept, each with its path."""
    yield from _of_volcano(adapter, manifest)
    if any(each.pooled for each in adapter.pod_sets(manifest)):
        yield from _of_unknown_pods(manifest)
        return
    annotated = [template for template in adapter.templates(manifest) if _annotations(template)]
    if len(annotated) > MAX_ROLES:
        message = (
            f"the topology of more than {MAX_ROLES} roles cannot be kept. Use fewer roles, or one topology for the job"
        )
        yield annotated[MAX_ROLES].path, BrokenRule(message, any(_REQUIRED in _annotations(each) for each in annotated))
        return
    for template in annotated:
        for key, rule in _of_template(_annotations(template) if template.count else {}):
            yield _path_of(key, template, manifest), rule


def broken_rules_of_submission(adapter: Adapter, manifest: Manifest) -> tuple[BrokenRule, ...]:
    """The rules that would not be kept in a workload from outside Git. Some kinds can be given no affinity then."""
    annotations = mapping(dig(manifest, "metadata", "annotations"))
    rules = [rule for _, rule in (*broken_rules(adapter, manifest), *rules_of_metadata(annotations, adapter.kind))]
    stated = {key for template in adapter.templates(manifest) for key in _annotations(template)} | annotations.keys()
    if adapter.keeps_node_rules and not stated.isdisjoint((_PREFERRED, PREFERRED_TOPOLOGY_ANNOTATION)):
        message = f"its preferred topology is dropped, since the affinity of a {adapter.kind.kind} cannot be changed"
        rules.append(BrokenRule(f"{message}. Require the level, or declare the job in Git", is_required=False))
    return tuple(dict.fromkeys(rules))


def rules_of_metadata(annotations: Mapping[str, str], kind: Kind) -> Iterator[tuple[Path, BrokenRule]]:
    """The rules in a job's own annotations that have no effect. Kueue too reads its own only on pod templates."""
    for key in annotations:
        if key in (_REQUIRED, _PREFERRED, *_SLICES) and kind != POD:
            message = f"{key} has no effect on the job's own metadata. Move it to a pod template"
            yield ("metadata", "annotations", key), BrokenRule(message, is_required=False)
        elif key == PREFERRED_TOPOLOGY_ANNOTATION and RESOURCES_ANNOTATION in annotations:
            yield ("metadata", "annotations", key), BrokenRule(_UNKNOWN_PODS.format(key), is_required=False)


def _annotations(template: Template) -> dict[str, str]:
    """Kueue's annotations of a pod template. A live object may hold anything there."""
    stated = mapping(dig(template.pod, "metadata", "annotations"))
    return {key: text(value) for key, value in stated.items() if text(key).startswith(POD_SET)}


def _topology(annotations: Mapping[str, str]) -> Topology | None:
    required, preferred = (
        label if is_key(label := annotations.get(key, "")) else "" for key in (_REQUIRED, _PREFERRED)
    )
    if preferred:
        return Topology(required, (preferred,), climbs=True)
    return Topology(required) if required else None


def _of_template(annotations: Mapping[str, str]) -> Iterator[tuple[str, BrokenRule]]:
    """The rules in one template's annotations that cannot be kept, each with its key."""
    for key in (_REQUIRED, _PREFERRED):
        if key in annotations and not is_key(annotations[key]):
            message = f"{key} is not the key of a node label. Write it like topology.kubernetes.io/zone"
            yield key, BrokenRule(message, is_required=key == _REQUIRED)
    if _REQUIRED in annotations and annotations.get(_UNCONSTRAINED) in _TRUE:
        yield _UNCONSTRAINED, BrokenRule(f"{_UNCONSTRAINED} contradicts {_REQUIRED}. Remove one", is_required=True)
    for key in _SLICES:
        if key in annotations:
            advice = f"Make each slice a role of its own with {_REQUIRED}, or remove it"
            yield key, BrokenRule(f"{key} cannot be kept, since a role's pods are not placed in slices. {advice}", True)
    if _GROUP in annotations and _PREFERRED in annotations and _REQUIRED not in annotations:
        advice = f"Give the job the annotation {PREFERRED_TOPOLOGY_ANNOTATION} in its place"
        yield _GROUP, BrokenRule(f"{_GROUP} is dropped, so the group's roles may get separate domains. {advice}", False)
    elif _GROUP in annotations:
        advice = f"Remove it. The job's annotation {TOPOLOGY_ANNOTATION} keeps all roles in one domain"
        yield _GROUP, BrokenRule(f"{_GROUP} cannot be kept, since roles are not placed in groups. {advice}", True)


def _of_unknown_pods(manifest: Manifest) -> Iterator[tuple[Path, BrokenRule]]:
    """The rules anywhere in a workload whose pods are not known ahead, and so are placed on no nodes."""
    for path, _ in texts_in(manifest.get("spec"), ("spec",)):
        if path[-1] in (_REQUIRED, _PREFERRED, *_SLICES):
            yield path, BrokenRule(_UNKNOWN_PODS.format(path[-1]), is_required=path[-1] != _PREFERRED)


def _of_volcano(adapter: Adapter, manifest: Manifest) -> Iterator[tuple[Path, BrokenRule]]:
    """A Volcano Job's `networkTopology`, if its pods go to another scheduler, as a queue's podDefaults can have it.

    Otherwise Volcano keeps the rule itself, since such a job is never pinned.
    """
    stated = dig(manifest, "spec", "networkTopology")
    if not stated:
        return
    volcano = text(dig(manifest, "spec", "schedulerName")) or "volcano"
    schedulers = {text(dig(each.pod, "spec", "schedulerName")) or volcano for each in adapter.templates(manifest)}
    if schedulers != {volcano} or volcano == "default-scheduler":
        message = (
            "networkTopology cannot be kept, since Volcano does not schedule all the pods. Remove their schedulerName"
        )
        yield ("spec", "networkTopology"), BrokenRule(message, is_required=dig(stated, "mode") != "soft")


def _path_of(key: str, template: Template, manifest: Manifest) -> Path:
    """Where a template's annotation is stated. Some kinds keep it in a field of their own."""
    below = (path for path, _ in texts_in(manifest) if path[: len(template.path)] == template.path)
    return next((path for path in below if path[-1:] == (key,)), template.path)
