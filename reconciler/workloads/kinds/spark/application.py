"""The adapter for the Spark operator's SparkApplication."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from pydantic import Field

from reconciler.model.objects import PREFIX, Kind, Manifest, dig
from reconciler.model.phases import FINAL, Phase
from reconciler.model.pods import PodSet
from reconciler.model.snapshot import Progress
from reconciler.specs.documents.pods import Named, PodTemplate, whole_pod_problems
from reconciler.specs.names import Annotations, Labels, Selector
from reconciler.specs.problems import Problem, below
from reconciler.specs.validation import Partial, validate
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds.roles import size_problems
from reconciler.workloads.kinds.spark.pods import (
    CONTAINER_FIELDS,
    POD_FIELDS,
    carry_back,
    carry_selectors,
    metadata_keys_in_conf,
    pod_of,
    source_of,
    spec_privileges,
    stated_pod,
)
from reconciler.workloads.kinds.spark.sizing import DRIVER, EXECUTOR, Sizing
from reconciler.workloads.live import mapping, maps, progress_by_word, readable, text
from reconciler.workloads.permissions.privileges import Found, under
from reconciler.workloads.shapes import shape_of

_ROLES = (DRIVER, EXECUTOR)
_WORDS = {Phase.STARTING: "SUBMITTED", Phase.RUNNING: "RUNNING", Phase.SUCCEEDED: "COMPLETED", Phase.FAILED: "FAILED"}
_PHASES = {word: phase for phase, word in _WORDS.items()} | dict.fromkeys(("SUCCEEDING", "FAILING"), Phase.RUNNING)
_REFUSED_CONF = {
    r".*[=\s].*": 'a key of sparkConf cannot hold "=" or a space. Fix it',
    r"spark\.kubernetes\.\w+\.(podTemplate(File|ContainerName)|pod\.(excludedF|f)eatureSteps)": (
        "this changes the pods in ways that cannot be checked. Use driver.template or executor.template"
    ),
    r"spark\.(master|submit\.deployMode|kubernetes\.(namespace|context|driver\.master))": (
        "this could put pods outside the queue's namespace. Remove it"
    ),
    rf"spark\.kubernetes\.\w+\.(label|annotation)\.{re.escape(PREFIX)}.*": "the reconciler alone sets this. Remove it",
}
"""Patterns for the keys of sparkConf that are refused, each with its error."""
_CLAIM_CONF = re.compile(r"spark\.kubernetes\.\w+\.volumes\.persistentVolumeClaim\..*\.options\.claimName")
_LOCAL_DIRECTORY = "spark-local-dir-"


class _Gpu(Partial):
    name: str
    quantity: int = Field(ge=0)


class _Role(Partial):
    template: Manifest | None = None
    cores: int = Field(1, ge=1)
    instances: int = Field(1, ge=1)
    core_request: str = ""
    core_limit: str = ""
    memory_overhead: str = ""
    service_account: str = ""
    gpu: _Gpu | None = None
    labels: Labels = Field(default_factory=dict)
    annotations: Annotations = Field(default_factory=dict)
    sidecars: list[Manifest] = Field(default_factory=list)


class _Restarts(Partial):
    type: Literal["Never", "OnFailure"] = "Never"


class _DynamicAllocation(Partial):
    enabled: bool = False


class _Spec(Partial):
    type: Literal["Java", "Scala", "Python", "R"]
    mode: Literal["cluster"] = "cluster"
    driver: _Role
    executor: _Role
    spark_conf: dict[str, str] = Field(default_factory=dict)
    memory_overhead_factor: str = ""
    dynamic_allocation: _DynamicAllocation | None = None
    restart_policy: _Restarts | None = None
    node_selector: Selector = Field(default_factory=dict)
    volumes: list[Named] = Field(default_factory=list)
    image_pull_secrets: list[str] = Field(default_factory=list)


def _role_problems(spec: Manifest, role: str) -> Iterator[Problem]:
    own = spec[role]
    if own.get("template") is not None:
        for field in (*POD_FIELDS.values(), *CONTAINER_FIELDS, "sidecars"):
            if field in own:
                yield Problem((role, field), f"{field} and template describe the same pod. Move it into the template")
    if "kubernetesMaster" in own:
        yield Problem((role, "kubernetesMaster"), "this could put pods in another cluster. Remove it")
    if own.get("nodeSelector") and spec.get("nodeSelector"):
        yield Problem((role, "nodeSelector"), "the operator refuses this beside spec.nodeSelector. Remove one")
    found = validate(PodTemplate, stated_pod(spec, role))[1] or whole_pod_problems(pod_of(spec, role))
    yield from (Problem(source_of(spec, role, path), message) for path, message in found)


def _spec_problems(spec: Manifest) -> list[Problem]:
    # Reading the settings is what fills `sizing.problems`.
    sizing = Sizing(spec)
    sizing.executors()
    for role in _ROLES:
        sizing.resources(role)
    problems = sizing.problems or [problem for role in _ROLES for problem in _role_problems(spec, role)]
    for key, value in mapping(spec.get("sparkConf")).items():
        if _CLAIM_CONF.fullmatch(key) and value != "OnDemand":
            message = "a claim named here would escape its Volume's rules. Use spec.volumes"
            problems.append(Problem(("sparkConf", key), message))
        refusals = (message for pattern, message in _REFUSED_CONF.items() if re.fullmatch(pattern, key, re.DOTALL))
        problems += (Problem(("sparkConf", key), message) for message in refusals)
    return list(dict.fromkeys(problems))


class SparkApplication(Adapter):
    """The adapter for a SparkApplication: one driver, which asks for its executors itself."""

    kind = Kind("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications")
    suspension = ("spec", "suspend")
    pod_labels = ("sparkoperator.k8s.io/app-name",)
    ttl_field = ("spec", "timeToLiveSeconds")

    def problems(self, manifest: Manifest) -> list[Problem]:
        spec = manifest.get("spec")
        problems = below(("spec",), validate(_Spec, spec)[1] or _spec_problems(mapping(spec)))
        if not problems:
            problems += size_problems(self.templates(manifest), ("spec",))
        return [*problems, *name_problems(dig(manifest, "metadata", "name"), ["-driver"], has_service=True)]

    def prepare(self, manifest: Manifest) -> None:
        manifest["spec"].pop("suspend", None)

    def templates(self, manifest: Manifest) -> list[Template]:
        spec = mapping(manifest.get("spec"))
        counts = {DRIVER: 1, EXECUTOR: Sizing(spec).executors()}
        return [Template(role, count, pod_of(spec, role), ("spec", role)) for role, count in counts.items()]

    @contextmanager
    def editing(self, manifest: Manifest) -> Iterator[list[Template]]:
        originals, templates = self.templates(manifest), self.templates(manifest)
        yield templates
        carry_selectors(manifest["spec"], [each.pod for each in originals], [each.pod for each in templates])
        for before, after in zip(originals, templates, strict=True):
            if after.pod != before.pod:
                carry_back(manifest["spec"], after.role, before.pod, after.pod)

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        templates = self.templates(manifest)
        return tuple(PodSet(t.role, t.count, shape_of(readable(t.pod["spec"]))) for t in templates if t.count)

    def privileges(self, manifest: Manifest) -> Found:
        return under(("spec",), spec_privileges(mapping(manifest.get("spec"))))

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        return super().added_labels(manifest, template) | {"spark-role": template.role}

    def keys_set_elsewhere(self, manifest: Manifest, template: Template) -> Collection[str]:
        return metadata_keys_in_conf(mapping(manifest.get("spec")), template.role)

    def added_claims(self, manifest: Manifest) -> list[str]:
        """The claims of Spark's local directories.

        The operator hands those over as settings, which lose a claim's `readOnly`.
        """
        volumes = maps(dig(manifest, "spec", "volumes"))
        local = (volume for volume in volumes if text(volume.get("name")).startswith(_LOCAL_DIRECTORY))
        return [name for volume in local if (name := text(dig(volume, "persistentVolumeClaim", "claimName")))]

    def sample_tags(self, manifest: Manifest) -> list[tuple[str, str]]:
        """None, as the operator's webhook denies a pod that names an application and that Spark has not made."""
        return []

    def vital_roles(self, manifest: Manifest) -> tuple[str, ...]:
        return ("driver",)

    def pods_to_start(self, manifest: Manifest) -> int:
        return 0

    def progress(self, manifest: Manifest) -> Progress:
        status = manifest.get("status")
        progress = progress_by_word(dig(status, "applicationState", "state"), _PHASES, dig(status, "terminationTime"))
        return replace(progress, succeeding=progress.word == "SUCCEEDING")

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        ended = {"terminationTime": time} if phase in FINAL else {}
        return {"applicationState": {"state": _WORDS[phase]}, "driverInfo": {}, **ended}
