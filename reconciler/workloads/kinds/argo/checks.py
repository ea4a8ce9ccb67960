"""Finds what in a Workflow is malformed, cannot be checked before it runs, or needs its queue's permission."""

from collections.abc import Iterator

from pydantic import Field

from reconciler.model.claims import PodClaim
from reconciler.model.objects import PREFIX, Manifest, dig
from reconciler.specs.documents.pods import PodSpec
from reconciler.specs.names import is_key
from reconciler.specs.problems import Path, Problem, below
from reconciler.specs.validation import Partial, validate
from reconciler.workloads.claims import pod_claims
from reconciler.workloads.kinds.argo.steps import (
    MAX_PATCH,
    all_templates,
    calls,
    checkable_spec,
    containers_of,
    has_variable,
    patch_of,
    stated_spec,
)
from reconciler.workloads.live import mapping, maps
from reconciler.workloads.permissions.privileges import (
    Found,
    claim_privileges,
    metadata_privileges,
    pod_spec_privileges,
    under,
)

_NOT_IN_REVIEW = "what this brings in cannot be checked from here. Write it out in this Workflow, or remove it"
_CHECKED_FIELDS = (
    "container containerSet containers ephemeralContainers hostIPC hostNetwork hostPID hostPath hostProcess "
    "initContainers inline nodeName nodeSelector persistentVolumeClaim podSpecPatch priorityClassName privileged "
    "resource script securityContext sidecars templateRef volumes windowsOptions "
    "add annotations appArmorProfile capabilities dataSource dataSourceRef ephemeral host hostPort hostUsers "
    "httpGet labels lifecycle livenessProbe metadata name ports postStart preStop procMount readinessProbe role "
    "seLinuxOptions seccompProfile selector spec startupProbe sysctls tcpSocket type user "
    "resourceClaimName resourceClaimTemplateName resourceClaims "
    "mountPath readOnly subPath subPathExpr volumeClaimTemplate volumeMounts volumeName"
)
"""The fields that some check reads by name, so that another spelling would get past that check."""
_SPELLINGS = {name.casefold(): name for name in _CHECKED_FIELDS.split()}
_FREE_KEYS = (
    "labels",
    "annotations",
    "nodeSelector",
    "withItems",
    "plugin",
    "matchLabels",
    "options",
    "volumeAttributes",
)
"""The fields whose own keys are the user's choice, and so are never misspelt."""


class _Metadata(Partial):
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class _Call(Partial):
    inline: Manifest | None = None


class _Dag(Partial):
    tasks: list[_Call]


class _Set(Partial):
    containers: list[Manifest] = Field(min_length=1)


class _Template(Partial):
    metadata: _Metadata | None = None
    container_set: _Set | None = None
    sidecars: list[Manifest] = Field(default_factory=list)
    dag: _Dag | None = None
    steps: list[list[_Call]] = Field(default_factory=list)


class _Spec(Partial):
    templates: list[Manifest] = Field(min_length=1)
    template_defaults: Manifest | None = None
    pod_metadata: _Metadata | None = None


def _holders(spec: Manifest) -> Iterator[tuple[Path, Manifest]]:
    """Every map in a Workflow that can set fields of a pod, with its path. This module calls such a map a holder."""
    yield (), spec
    yield ("templateDefaults",), mapping(spec.get("templateDefaults"))
    yield ("artifactGC",), mapping(spec.get("artifactGC"))
    yield from all_templates(spec)


def _source(holder: Manifest, path: Path) -> Path:
    """Where in its holder a place in `stated_spec` comes from."""
    match path:
        case ("containers", int(index), *rest):
            return (*containers_of(holder)[index][0], *rest)
        case ("resources", *rest):
            return ("podResources", *rest)
        case ("priorityClassName",) if "podPriorityClassName" in holder:
            return ("podPriorityClassName",)
    return path


def _entries(value: object, path: Path = ()) -> Iterator[tuple[Path, object]]:
    """Every value nested in a value, with its path, but for what is inside one of `_FREE_KEYS`."""
    items = enumerate(value) if isinstance(value, list) else mapping(value).items()
    for key, item in items:
        yield (*path, key), item
        if key not in _FREE_KEYS:
            yield from _entries(item, (*path, key))


def _misspellings(value: object) -> Iterator[Problem]:
    """The fields that differ from a checked one only in case.

    Argo decodes patches and inline templates with no regard to case.
    """
    for path, _ in _entries(value):
        right = _SPELLINGS.get(str(path[-1]).casefold(), path[-1])
        if right != path[-1]:
            yield Problem(path, f'a field differs from "{right}" only in case. Spell it so')


def _patch_faults(holder: Manifest) -> Iterator[str]:
    """The reasons why a holder's podSpecPatch is refused."""
    patch = patch_of(holder)
    if has_variable(holder.get("podSpecPatch")):
        yield "a podSpecPatch with {{variables}} cannot be checked before it runs. Write the values out"
    elif patch is None:
        yield f"podSpecPatch must be text of up to {MAX_PATCH // 2**10} KiB that holds a YAML map, with no aliases"
    else:
        yield from (f"in podSpecPatch, {p.message}" for p in (*validate(PodSpec, patch)[1], *_misspellings(patch)))
        if "nodeSelector" in patch:
            yield "a nodeSelector in podSpecPatch would override the queue's. Use the nodeSelector field"
        if any("persistentVolumeClaim" in volume for volume in maps(patch.get("volumes"))):
            yield "a claim in podSpecPatch would escape its Volume's rules. Use the volumes field"
        if any(item is None or str(path[-1]).startswith("$") for path, item in _entries(patch)):
            yield "a null or a $directive in podSpecPatch could undo the queue's settings. Remove it"


def _metadata_problems(metadata: object) -> Iterator[Problem]:
    for key in mapping(dig(metadata, "labels")):
        if not is_key(key) or key.startswith(PREFIX):
            yield Problem(("labels", key), f"use a plain label key that does not start with {PREFIX}")
    for key in mapping(dig(metadata, "annotations")):
        if has_variable(key):
            message = "an annotation named by a variable cannot be checked. Write its name out"
            yield Problem(("annotations", key), message)


def _holder_problems(holder: Manifest) -> Iterator[Problem]:
    yield from (Problem(_source(holder, p.path), p.message) for p in validate(PodSpec, checkable_spec(holder))[1])
    yield from (Problem(("podSpecPatch",), fault) for fault in _patch_faults(holder))
    for index, volume in enumerate(maps(holder.get("volumes"))):
        if has_variable(volume.get("persistentVolumeClaim")):
            yield Problem(("volumes", index), "a claim named by a variable cannot be checked. Write its name out")
    for field in ("metadata", "podMetadata"):
        yield from below((field,), _metadata_problems(holder.get(field)))
    if "resource" in holder and dig(holder, "resource", "action") != "get":
        yield Problem(("resource",), "the objects that this changes would be outside the queue. Commit them as jobs")
    for path, caller in (((), holder), *calls(holder, ())):
        hooks = (((*path, "hooks", name), mapping(hook)) for name, hook in mapping(caller.get("hooks")).items())
        for at, each in ((path, caller), *hooks):
            yield from (Problem((*at, k), _NOT_IN_REVIEW) for k in ("templateRef", "executorPlugins") if k in each)
        if inline := caller.get("inline"):
            yield from below((*path, "inline"), _misspellings(inline))
        if path:
            yield from below(path, _misspellings(dict.fromkeys(caller)))


def spec_problems(spec: object) -> list[Problem]:
    """The problems of a Workflow's spec, which may be any value."""
    if dig(spec, "workflowTemplateRef") is not None:
        return [Problem(("workflowTemplateRef",), _NOT_IN_REVIEW)]
    if problems := validate(_Spec, spec)[1]:
        return problems
    for path, holder in _holders(mapping(spec)):
        problems += below(path, validate(_Template, holder)[1] or _holder_problems(holder))
    return list(dict.fromkeys(problems))


def step_claims(spec: Manifest) -> tuple[PodClaim, ...]:
    """Each claim for devices that some pod of a Workflow may have, by a field or by a podSpecPatch."""
    holders = (each for _, holder in _holders(spec) for each in (holder, patch_of(holder) or {}))
    return tuple(dict.fromkeys(claim for each in holders for claim in pod_claims(each)))


def spec_privileges(spec: Manifest) -> Found:
    """What a queue must allow in a Workflow's spec, with each path in that spec."""
    for index, claim in enumerate(maps(spec.get("volumeClaimTemplates"))):
        yield from under(("volumeClaimTemplates", index, "spec"), claim_privileges(claim.get("spec")))
    for path, holder in _holders(spec):
        yield from under(path, _holder_privileges(holder))


def _holder_privileges(holder: Manifest) -> Found:
    for restriction, path in pod_spec_privileges(stated_spec(holder)):
        yield restriction, _source(holder, path)
    for restriction, _ in pod_spec_privileges(patch_of(holder)):
        yield restriction, ("podSpecPatch",)
    for field in ("metadata", "podMetadata"):
        yield from under((field,), metadata_privileges(holder.get(field)))
