"""Reads the templates of a Workflow as pod templates, and writes changes to those back.

A template's nodeSelector, affinity and tolerations replace the workflow's, so each template that runs a pod is edited
on its own. What Argo has no field for goes into that template's podSpecPatch.
"""

from collections.abc import Iterator
from typing import Any

import orjson

from reconciler.model.objects import Manifest, dig
from reconciler.specs.documents.native import USER_ANNOTATION
from reconciler.specs.problems import Path
from reconciler.specs.yaml.reading import embedded_map
from reconciler.workloads.live import mapping, maps, readable, text
from reconciler.workloads.merging import merge

MAX_PATCH = 2**14
_POD_TYPES = ("container", "script", "containerSet", "resource", "data")
"""The fields of which a template has one if it runs a pod."""
_COMMON_FIELDS = (
    "affinity",
    "automountServiceAccountToken",
    "hostAliases",
    "nodeSelector",
    "schedulerName",
    "securityContext",
    "serviceAccountName",
    "tolerations",
)
"""Fields that a pod, a template and a workflow all have under one name."""
_OF_TEMPLATE = (*_COMMON_FIELDS, "priorityClassName", "volumes")
INHERITED = (*_OF_TEMPLATE, "templateDefaults", "podSpecPatch", "podMetadata", "podResources")
"""The fields of a workflow that go into the pod of each template."""
_METADATA = ("labels", "annotations")
_LISTS = ("containers", "initContainers", "volumes")


def calls(template: Manifest, path: Path) -> Iterator[tuple[Path, Manifest]]:
    """The tasks or steps by which a template runs others."""
    yield from (((*path, "dag", "tasks", i), task) for i, task in enumerate(maps(dig(template, "dag", "tasks"))))
    groups = template.get("steps")
    if isinstance(groups, list):
        for index, group in enumerate(groups):
            yield from (((*path, "steps", index, i), step) for i, step in enumerate(maps(group)))


def all_templates(spec: Manifest) -> Iterator[tuple[Path, Manifest]]:
    """Every template of a Workflow with its path, inline ones included."""
    found: list[tuple[Path, Manifest]] = [(("templates", i), t) for i, t in enumerate(maps(spec.get("templates")))]
    for path, template in found:
        yield path, template
        found += (((*at, "inline"), mapping(call["inline"])) for at, call in calls(template, path) if "inline" in call)


def pod_templates(spec: Manifest) -> list[tuple[Path, Manifest]]:
    """The templates of a Workflow that run a pod, each with its path."""
    return [(path, template) for path, template in all_templates(spec) if any(key in template for key in _POD_TYPES)]


def patch_of(holder: Manifest) -> Manifest | None:
    """The podSpecPatch of a template or a workflow, read as kubectl would.

    None if it is no map in plain YAML or JSON.
    """
    source = holder.get("podSpecPatch")
    if not source:
        return {}
    return embedded_map(source) if isinstance(source, str) and len(source) <= MAX_PATCH else None


def containers_of(template: Manifest) -> list[tuple[Path, Any]]:
    """A template's containers and sidecars, each with its path. Init containers are left out."""
    found: list[tuple[Path, Any]] = [((key,), template[key]) for key in ("container", "script") if key in template]
    in_set = maps(dig(template, "containerSet", "containers"))
    found += ((("containerSet", "containers", i), container) for i, container in enumerate(in_set))
    return found + [(("sidecars", i), sidecar) for i, sidecar in enumerate(maps(template.get("sidecars")))]


def stated_spec(template: Manifest) -> Manifest:
    """The pod's fields that a template, or the workflow, states itself, unchecked."""
    spec = {key: template[key] for key in (*_OF_TEMPLATE, "initContainers", "hostNetwork") if key in template}
    spec |= {"resources": template["podResources"]} if "podResources" in template else {}
    spec |= {"priorityClassName": template["podPriorityClassName"]} if "podPriorityClassName" in template else {}
    return spec | {"containers": [_without_empty_name(container) for _, container in containers_of(template)]}


def checkable_spec(template: Manifest) -> Manifest:
    """`stated_spec` with a valid value for each in the node selector that Argo fills in."""
    spec = stated_spec(template)
    if isinstance(selector := spec.get("nodeSelector"), dict):
        spec["nodeSelector"] = {key: "x" if has_variable(text(value)) else value for key, value in selector.items()}
    return spec


def _readable_spec(template: Manifest) -> Manifest:
    """`stated_spec` without its malformed fields. Its node selector keeps its variables."""
    spec = readable(checkable_spec(template))
    return spec | merge({}, {"nodeSelector": template["nodeSelector"]}) if "nodeSelector" in spec else spec


def _without_empty_name(container: Any) -> Any:
    """A container without the name "", under which Argo stores a step's container. It is `main` in the pod."""
    return {k: v for k, v in container.items() if k != "name"} if dig(container, "name") == "" else container


def container_patches(spec: Manifest) -> list[Manifest]:
    """What templateDefaults and each different podSpecPatch say of containers, which `pod_of` leaves out."""
    defaults = mapping(spec.get("templateDefaults"))
    holders = (spec, defaults, *(template for _, template in pod_templates(spec)))
    patches: list[Manifest] = []
    for stated in (stated_spec(defaults), *(patch_of(holder) or {} for holder in holders)):
        containers = [{"name": "main"} | container for container in maps(stated.get("containers"))]
        init_containers = maps(stated.get("initContainers"))
        patch = {"spec": {"containers": containers, "initContainers": init_containers}}
        if (containers or init_containers) and patch not in patches:
            patches.append(patch)
    return patches


def pod_of(spec: Manifest, template: Manifest) -> Manifest:
    """The pod of a template, with what it inherits. Argo's own container stands in where it has none."""
    defaults = mapping(spec.get("templateDefaults"))
    own, of_workflow = _readable_spec(template), _readable_spec(spec)
    inherited = merge(_readable_spec(defaults), merge({}, own | {"containers": []}))
    pod: Manifest = of_workflow | {"volumes": []} | inherited
    for holder in (spec, defaults, template):
        pod |= {key: value for key, value in readable(patch_of(holder)).items() if key not in _LISTS}
    pod["containers"] = [{"name": "main"} | c for c in own.get("containers") or [{"image": "argoexec"}]]
    pod["initContainers"] = own.get("initContainers", [])
    names = {volume.get("name") for volume in pod["volumes"]}
    pod["volumes"] += [v for v in of_workflow.get("volumes", ()) if v.get("name") not in names]
    holders = (spec.get("podMetadata"), defaults.get("metadata"), template.get("metadata"))
    metadata = {part: {k: v for each in holders for k, v in mapping(dig(each, part)).items()} for part in _METADATA}
    return {"metadata": metadata, "spec": pod | {"restartPolicy": "Never"}}


def carry_to_template(template: Manifest, before: Manifest, after: Manifest) -> None:
    """Write the changes that were made to a template's pod back into the template."""
    _carry_metadata(template, "metadata", before, after)
    stated = [container for _, container in containers_of(template)]
    for container, changed in zip(stated, after["spec"]["containers"], strict=False):
        container.update({key: value for key, value in changed.items() if key != "name"})
    if added := after["spec"]["containers"][len(before["spec"]["containers"]) :]:
        template["sidecars"] = [*template.get("sidecars", ()), *added]
    patch = {}
    for key, value in after["spec"].items():
        if key == "containers" or value == before["spec"].get(key):
            continue
        if key in (*_OF_TEMPLATE, "initContainers"):
            template[key] = value
        else:
            patch[key] = value
    if patch:
        template["podSpecPatch"] = orjson.dumps((patch_of(template) or {}) | patch).decode()


def carry_to_workflow(spec: Manifest, before: Manifest, after: Manifest) -> None:
    """Write a pod's changed metadata, node selector and tolerations into the workflow's own fields.

    Those reach the pods that no template describes, such as the agent that makes HTTP requests.
    """
    _carry_metadata(spec, "podMetadata", before, after)
    for key in ("nodeSelector", "tolerations"):
        if after["spec"].get(key) != before["spec"].get(key):
            spec[key] = after["spec"][key]


def _carry_metadata(holder: Manifest, field: str, before: Manifest, after: Manifest) -> None:
    annotations = mapping(after["metadata"].get("annotations"))
    # Argo would take such a user's name for a variable, and refuse the workflow. The label still names the user.
    if has_variable(annotations.get(USER_ANNOTATION)):
        del annotations[USER_ANNOTATION]
    for part in _METADATA:
        if after["metadata"].get(part) != before["metadata"][part]:
            holder[field] = mapping(holder.get(field)) | {part: after["metadata"].get(part)}


def has_variable(value: object) -> bool:
    """Whether a value holds one of Argo's `{{variables}}`, at any depth."""
    return b"{{" in orjson.dumps(value) if isinstance(value, dict | list) else "{{" in text(value)
