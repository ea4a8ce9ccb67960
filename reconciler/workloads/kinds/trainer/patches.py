"""Reads and writes a TrainJob's patches to the pod templates of its runtime.

Trainer has given them three names and forms within one API version, and each release takes only its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.model.objects import PREFIX, Manifest, dig
from reconciler.specs.problems import Path
from reconciler.workloads.live import mapping, maps, text
from reconciler.workloads.merging import merge, within

POD_SPEC_OVERRIDES = "podSpecOverrides"
POD_TEMPLATE_OVERRIDES = "podTemplateOverrides"
RUNTIME_PATCHES = "runtimePatches"
NODE_RULES = ("nodeSelector", "tolerations", "affinity")
"""The fields that are written whole, and so can be changed back."""

_MANAGER = PREFIX + "reconciler"
_JOB_SET = ("trainingRuntimeSpec", "template")
_POD = ("template", "spec", "template")


class Form(NamedTuple):
    """What the patches of one release are called, and what they may set."""

    field: str
    pod_fields: tuple[str, ...]
    container_fields: tuple[str, ...]

    @property
    def has_metadata(self) -> bool:
        return self.field != POD_SPEC_OVERRIDES


_SINCE_2_0 = (
    "serviceAccountName",
    "nodeSelector",
    "tolerations",
    "volumes",
    "initContainers",
    "containers",
    "schedulingGates",
)
_SINCE_2_1 = (*_SINCE_2_0, "affinity", "imagePullSecrets")
_SINCE_2_2 = (*_SINCE_2_1, "securityContext")
_OF_A_CONTAINER = ("name", "env", "volumeMounts")
FORMS = {
    "2.0": Form(POD_SPEC_OVERRIDES, _SINCE_2_0, _OF_A_CONTAINER),
    "2.1": Form(POD_TEMPLATE_OVERRIDES, _SINCE_2_1, _OF_A_CONTAINER),
    "2.2": Form(RUNTIME_PATCHES, _SINCE_2_2, (*_OF_A_CONTAINER, "securityContext")),
    "2.3": Form(RUNTIME_PATCHES, (*_SINCE_2_2, "terminationGracePeriodSeconds"), (*_OF_A_CONTAINER, "securityContext")),
}
"""The form of each release. The last also stands for later ones."""
BY_FIELD = {form.field: form for form in FORMS.values()}
"""The latest form of each name."""


class Patch(NamedTuple):
    """A patch to one of a runtime's replicated jobs."""

    field: str
    role: str
    pod: Manifest
    """The patch to its pod template."""
    path: Path
    """Where `pod` is in the TrainJob. The oldest form has only a pod's spec there."""
    job_metadata: Manifest

    def path_of(self, below: Path) -> Path:
        """Where a part of `pod` is in the TrainJob."""
        return (*self.path, *(below[1:] if self.field == POD_SPEC_OVERRIDES else below))


def release_of(crd: Manifest) -> str:
    """The release whose form the CRD of TrainJobs takes, or an empty string if its schema does not tell."""
    version = next((each for each in maps(dig(crd, "spec", "versions")) if each.get("name") == "v1alpha1"), {})
    fields = mapping(dig(version, "schema", "openAPIV3Schema", "properties", "spec", "properties"))
    if RUNTIME_PATCHES not in fields:
        return next((release for release, form in FORMS.items() if form.field in fields), "")
    schema = fields[RUNTIME_PATCHES]
    for step in (*_JOB_SET, "spec", "replicatedJobs", *_POD, "spec"):
        schema = dig(dig(schema, "items") or schema, "properties", step)
    pod_fields = dig(schema, "properties")
    return "2.2" if pod_fields and "terminationGracePeriodSeconds" not in pod_fields else "2.3"


def form_of(spec: object, release: str) -> Form:
    """The form of the cluster's release. Where that is not known, it is the one that the spec uses, or the latest."""
    used = (form for field, form in BY_FIELD.items() if dig(spec, field))
    return FORMS.get(release) or next(used, BY_FIELD[RUNTIME_PATCHES])


def patches_in(spec: object) -> Iterator[Patch]:
    """The patches in a TrainJob's spec, in the order in which the operator applies them."""
    for field in (POD_SPEC_OVERRIDES, POD_TEMPLATE_OVERRIDES):
        for index, entry in enumerate(maps(dig(spec, field))):
            for target in maps(entry.get("targetJobs")):
                yield Patch(field, text(target.get("name")), _pod_of(field, entry), ("spec", field, index), {})
    for index, entry in enumerate(maps(dig(spec, RUNTIME_PATCHES))):
        for position, job in enumerate(maps(dig(entry, *_JOB_SET, "spec", "replicatedJobs"))):
            path = ("spec", RUNTIME_PATCHES, index, *_JOB_SET, "spec", "replicatedJobs", position, *_POD)
            metadata = mapping(dig(job, "template", "metadata"))
            yield Patch(RUNTIME_PATCHES, text(job.get("name")), mapping(dig(job, *_POD)), path, metadata)


def job_set_annotations(spec: object) -> Manifest:
    """The annotations that a TrainJob's spec gives its JobSet."""
    annotations = dict(mapping(dig(spec, "annotations")))
    for entry in maps(dig(spec, RUNTIME_PATCHES)):
        annotations |= mapping(dig(entry, *_JOB_SET, "metadata", "annotations"))
    return annotations


def annotate_job_set(spec: Manifest, form: Form, annotations: Manifest) -> None:
    """Have the operator put these annotations on the JobSet."""
    holder = within(_own_entry(spec), *_JOB_SET, "metadata") if form.field == RUNTIME_PATCHES else spec
    within(holder, "annotations").update(annotations)


def add_patch(spec: Manifest, form: Form, role: str, pod: Manifest) -> None:
    """Add a patch to a role's pod template, after all others. Its `NODE_RULES` replace those that we wrote before."""
    if form.field == RUNTIME_PATCHES:
        jobs = within(_own_entry(spec), *_JOB_SET, "spec").setdefault("replicatedJobs", [])
        if all(job.get("name") != role for job in jobs):
            jobs.append({"name": role})
        holder = within(next(job for job in jobs if job.get("name") == role), *_POD[:-1])
        holder["template"] = _followed_by(mapping(holder.get("template")), pod)
        return
    entries, targets = maps(spec.get(form.field)), [{"name": role}]
    # These forms name no manager. An entry that only places one role is as good as ours, whoever wrote it.
    own = (each for each in reversed(entries) if any(job.get("name") == role for job in maps(each.get("targetJobs"))))
    last = next(own, {})
    if last.get("targetJobs") == targets and _only_places(_pod_of(form.field, last)):
        entries = [each for each in entries if each is not last]
        pod = _followed_by(_pod_of(form.field, last), pod)
    else:
        pod = _followed_by({}, pod)
    fields = pod if form.has_metadata else pod.get("spec", {})
    spec[form.field] = [*entries, {"targetJobs": targets, **fields}] if fields else entries


def _pod_of(field: str, entry: Manifest) -> Manifest:
    """The patch to a pod template in an entry of one of the older forms."""
    fields = {key: value for key, value in entry.items() if key != "targetJobs"}
    return {"spec": fields} if field == POD_SPEC_OVERRIDES else fields


def _only_places(pod: Manifest) -> bool:
    return pod.keys() <= {"spec"} and all(field in NODE_RULES for field in mapping(pod.get("spec")))


def _followed_by(first: Manifest, second: Manifest) -> Manifest:
    """One patch that does what both do."""
    replaced = mapping(second.get("spec")).keys() & NODE_RULES
    kept = {key: value for key, value in mapping(first.get("spec")).items() if key not in replaced}
    both = merge(first | {"spec": kept}, second)
    both["spec"] = {key: value for key, value in both["spec"].items() if value not in ([], {})}
    return {key: value for key, value in both.items() if value}


def _own_entry(spec: Manifest) -> Manifest:
    """Our entry of `runtimePatches`, which is made or moved so that it is the last."""
    entries = maps(spec.get(RUNTIME_PATCHES))
    own = next((each for each in entries if each.get("manager") == _MANAGER), {"manager": _MANAGER})
    spec[RUNTIME_PATCHES] = [*(each for each in entries if each is not own), own]
    return own
