"""The adapter for KubeRay's RayJob: a Ray cluster that lives as long as one job, and whatever submits the job."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import Field

from reconciler.model.objects import Kind, Manifest, dig
from reconciler.model.phases import Phase
from reconciler.model.pods import PodSet
from reconciler.model.snapshot import Progress
from reconciler.specs.documents.pods import Container
from reconciler.specs.names import Labels, is_dns_label, is_job_name
from reconciler.specs.problems import Problem, below
from reconciler.specs.validation import Partial, validate
from reconciler.workloads.adapter import Adapter, Asked, Template
from reconciler.workloads.kinds.batch import labels_of_pods
from reconciler.workloads.kinds.roles import (
    default_port,
    pod_problems,
    role_template,
    size_problems,
    with_init_container,
)
from reconciler.workloads.live import instant, mapping, maps, number, readable, text
from reconciler.workloads.permissions import restrictions
from reconciler.workloads.permissions.privileges import (
    container_privileges,
    service_privileges,
    service_type_privileges,
    under,
)
from reconciler.workloads.shapes import shape_of

_MAX_NAME = 47
_NO_MAXIMUM = 2**31 - 1
"""The `maxReplicas` of a worker group that states none."""
_HEAD, _SUBMITTER, _K8S_JOB_MODE = "head", "submitter", "K8sJobMode"
_CLUSTER = ("spec", "rayClusterSpec")
_HEAD_GROUP = (*_CLUSTER, "headGroupSpec")
_HEAD_SERVICE = (*_HEAD_GROUP, "headService")
_AUTOSCALER = (*_CLUSTER, "autoscalerOptions")
_SUBMITTER_POD = ("spec", "submitterPodTemplate")
_AUTOSCALER_REQUESTS = {"cpu": "500m", "memory": "512Mi"}
_WAIT_FOR_HEAD_REQUESTS = {"cpu": "200m", "memory": "256Mi"}


class _Group(Partial):
    template: Manifest
    labels: Labels = Field(default_factory=dict)


class _Workers(_Group):
    group_name: str = Field(min_length=1)
    replicas: int = Field(0, ge=0)
    min_replicas: int = Field(0, ge=0)
    max_replicas: int = Field(_NO_MAXIMUM, ge=0)
    num_of_hosts: int = Field(1, ge=1)
    suspend: bool = False


class _Cluster(Partial):
    head_group_spec: _Group
    worker_group_specs: list[_Workers] = Field(default_factory=list)
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: Container | None = None
    history_server_options: Manifest | None = None
    managed_by: Literal["ray.io/kuberay-operator"] | None = None


class _Spec(Partial):
    ray_cluster_spec: _Cluster | None = None
    cluster_selector: dict[str, str] = Field(default_factory=dict)
    submission_mode: Literal["K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"] = "K8sJobMode"
    submitter_pod_template: Manifest | None = None
    managed_by: Literal["ray.io/kuberay-operator"] | None = None


def _cluster_problems(cluster: _Cluster) -> Iterator[Problem]:
    if cluster.history_server_options is not None:
        yield Problem(("historyServerOptions",), "the containers that this adds cannot be costed. Remove it")
    yield from pod_problems({"template": cluster.head_group_spec.template}, ("headGroupSpec",))
    seen = set()
    for index, group in enumerate(cluster.worker_group_specs):
        path = ("workerGroupSpecs", index)
        yield from pod_problems({"template": group.template}, path)
        if group.group_name in seen:
            yield Problem((*path, "groupName"), "two worker groups have this name. Rename one")
        seen.add(group.group_name)
        if group.min_replicas > group.max_replicas:
            yield Problem((*path, "minReplicas"), "minReplicas is above maxReplicas. Lower it")
        if cluster.enable_in_tree_autoscaling and group.max_replicas >= _NO_MAXIMUM and not group.suspend:
            yield Problem(path, "the autoscaler could grow this group without bound. Set maxReplicas")


def _spec_problems(spec: _Spec) -> Iterator[Problem]:
    submitter = spec.submitter_pod_template
    if spec.cluster_selector:
        if spec.ray_cluster_spec:
            yield Problem(("clusterSelector",), "clusterSelector and rayClusterSpec exclude each other. Remove one")
        elif submitter is None or spec.submission_mode != _K8S_JOB_MODE:
            message = f"the job's only pod is then its submitter. Add submitterPodTemplate, and use {_K8S_JOB_MODE}"
            yield Problem(("clusterSelector",), message)
    elif spec.ray_cluster_spec:
        yield from below(("rayClusterSpec",), _cluster_problems(spec.ray_cluster_spec))
    else:
        yield Problem((), "rayClusterSpec is missing. Add it")
    if submitter is not None:
        found = pod_problems({"template": submitter}, ())
        yield from (Problem(("submitterPodTemplate", *path[1:]), message) for path, message in found)
        if not found and submitter["spec"].get("restartPolicy") not in ("Never", "OnFailure"):
            path = ("submitterPodTemplate", "spec", "restartPolicy")
            yield Problem(path, "the submitter must end. Set restartPolicy to Never or OnFailure")


def _mode(manifest: Manifest) -> str:
    """How the job is submitted to its Ray cluster. Only in K8sJobMode is the submitter a pod of its own."""
    return text(dig(manifest, "spec", "submissionMode")) or _K8S_JOB_MODE


def _autoscales(manifest: Manifest) -> bool:
    return dig(manifest, *_CLUSTER, "enableInTreeAutoscaling") is True


def _most_pods(group: Manifest, *, autoscales: bool) -> int:
    """The most pods that a worker group can have at once."""
    if group.get("suspend") is True:
        return 0
    most = number(group.get("maxReplicas"), _NO_MAXIMUM)
    stated = min(max(number(group.get("replicas"), 0), number(group.get("minReplicas"), 0)), most)
    return (most if autoscales and most < _NO_MAXIMUM else stated) * number(group.get("numOfHosts"), 1)


def _submitter_container(manifest: Manifest) -> Manifest:
    """The submitter's container that the operator makes where the manifest has none."""
    ray = maps(dig(manifest, *_HEAD_GROUP, "template", "spec", "containers")) or [{}]
    resources = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
    return {"name": "ray-job-submitter", "image": text(ray[0].get("image")), "resources": resources}


def _added_to_head(manifest: Manifest) -> Iterator[Manifest]:
    """The containers that the operator adds to the head pod: the autoscaler, and a submitter in SidecarMode."""
    if _autoscales(manifest):
        stated = dig(manifest, *_AUTOSCALER, "resources")
        yield {"resources": {"requests": _AUTOSCALER_REQUESTS} if stated is None else stated}
    if _mode(manifest) == "SidecarMode":
        yield _submitter_container(manifest)


class RayJob(Adapter):
    """The adapter for a RayJob. Its roles are the head, each worker group and the submitter."""

    kind = Kind("ray.io/v1", "RayJob", "rayjobs")
    suspension = ("spec", "suspend")
    pod_labels = ("batch.kubernetes.io/job-name", "ray.io/cluster")

    def problems(self, manifest: Manifest) -> list[Problem]:
        spec, problems = validate(_Spec, manifest.get("spec"))
        problems = below(("spec",), _spec_problems(spec) if spec else problems)
        if not problems:
            problems += size_problems(self.templates(manifest), ("spec",))
        name = dig(manifest, "metadata", "name")
        if is_job_name(name) and not (is_dns_label(name) and name[0].isalpha() and len(name) <= _MAX_NAME):
            message = f"Services are named after this job. Use at most {_MAX_NAME} characters, a letter first, no dots"
            problems.append(Problem(("metadata", "name"), message))
        return problems

    def prepare(self, manifest: Manifest) -> None:
        spec = manifest["spec"]
        # It would give the cluster's PodGroup a priority that the queue has not allowed.
        mapping(dig(manifest, "metadata", "labels")).pop("ray.io/priority-class-name", None)
        # The last two would keep the cluster, and so its quota, after the job has ended.
        for field in ("suspend", "ttlSecondsAfterFinished", "deletionStrategy"):
            spec.pop(field, None)
        if cluster := spec.get("rayClusterSpec"):
            cluster.pop("suspend", None)
            spec["shutdownAfterJobFinishes"] = True

    def templates(self, manifest: Manifest) -> list[Template]:
        templates = role_template(_HEAD, 1, dig(manifest, *_HEAD_GROUP), _HEAD_GROUP)
        taken = {_HEAD, _SUBMITTER}
        for index, group in enumerate(maps(dig(manifest, *_CLUSTER, "workerGroupSpecs"))):
            name = text(group.get("groupName"))
            # No DNS label has a dot, so a numbered role is never another group's name.
            role = name if is_dns_label(name) and name not in taken else f"group.{index}"
            taken.add(role)
            count = _most_pods(group, autoscales=_autoscales(manifest))
            templates += role_template(role, count, group, (*_CLUSTER, "workerGroupSpecs", index))
        if _mode(manifest) == _K8S_JOB_MODE:
            pod = dig(manifest, *_SUBMITTER_POD)
            if not isinstance(dig(pod, "spec"), dict):
                pod = {"spec": {"restartPolicy": "Never", "containers": [_submitter_container(manifest)]}}
            templates.append(Template(_SUBMITTER, 1, pod, _SUBMITTER_POD))
        return templates

    @contextmanager
    def editing(self, manifest: Manifest) -> Iterator[list[Template]]:
        templates = self.templates(manifest)
        yield templates
        if _mode(manifest) == _K8S_JOB_MODE:
            manifest["spec"]["submitterPodTemplate"] = templates[-1].pod

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        pod_sets = []
        for template in self.templates(manifest):
            spec = template.pod["spec"]
            if template.role == _HEAD:
                spec = spec | {"containers": [*maps(spec.get("containers")), *_added_to_head(manifest)]}
            pod_set = PodSet(template.role, template.count, shape_of(readable(spec)))
            is_worker = template.role not in (_HEAD, _SUBMITTER)
            pod_sets.append(with_init_container(pod_set, _WAIT_FOR_HEAD_REQUESTS) if is_worker else pod_set)
        return tuple(pod_set for pod_set in pod_sets if pod_set.count)

    def privileges(self, manifest: Manifest) -> Asked:
        yield from super().privileges(manifest)
        yield from under(_AUTOSCALER, container_privileges(mapping(dig(manifest, *_AUTOSCALER))))
        yield from under(_HEAD_GROUP, service_type_privileges(dig(manifest, *_HEAD_GROUP), "serviceType"))
        yield from under(_HEAD_SERVICE, service_privileges(dig(manifest, *_HEAD_SERVICE)))
        if dig(manifest, *_HEAD_GROUP, "enableIngress"):
            yield restrictions.INGRESS, (*_HEAD_GROUP, "enableIngress")

    def keys_set_elsewhere(self, manifest: Manifest, template: Template) -> Collection[str]:
        """KubeRay's Services select pods by these two labels as well."""
        return {*self.added_labels(manifest, template), "app.kubernetes.io/name", "app.kubernetes.io/created-by"}

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        """The job's name stands in for that of its Ray cluster, which has a random suffix."""
        name, is_head = manifest["metadata"]["name"], template.role == _HEAD
        if template.role == _SUBMITTER:
            return labels_of_pods(name, None)
        return {
            "ray.io/is-ray-node": "yes",
            "ray.io/cluster": name,
            "ray.io/node-type": "head" if is_head else "worker",
            "ray.io/group": "headgroup" if is_head else template.role,
        }

    def added_port(self, template: Template) -> int:
        return 0 if template.role == _SUBMITTER else default_port(template, "metrics", 8080)

    def added_claims(self, manifest: Manifest) -> list[str]:
        """The claim on which the head keeps the Ray cluster's state, if there is one."""
        name = text(dig(manifest, *_CLUSTER, "gcsFaultToleranceOptions", "storage", "claimName"))
        return [name] if name else []

    def vital_roles(self, manifest: Manifest) -> tuple[str, ...]:
        return (_HEAD,)

    def pods_to_start(self, manifest: Manifest) -> int:
        return 0

    def progress(self, manifest: Manifest) -> Progress:
        status = mapping(manifest.get("status"))
        state, outcome = text(status.get("jobDeploymentStatus")), text(status.get("jobStatus"))
        if state == "Complete" and outcome == "SUCCEEDED":
            return Progress(Phase.SUCCEEDED, state, instant(status.get("endTime")))
        if state in ("Complete", "Failed", "ValidationFailed"):
            word = text(status.get("reason")) or (outcome if state == "Complete" else "") or state
            return Progress(Phase.FAILED, word, instant(status.get("endTime")))
        # A cluster that is Waiting is up, and its user has yet to submit the job.
        phase = Phase.RUNNING if state in ("Running", "Waiting") else Phase.STARTING
        return Progress(phase, state, succeeding=(state, outcome) == ("Running", "SUCCEEDED"))

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        if phase is Phase.SUCCEEDED:
            return {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED", "endTime": time}
        if phase is Phase.FAILED:
            return {"jobDeploymentStatus": "Failed", "jobStatus": "FAILED", "reason": "AppFailed", "endTime": time}
        if phase is Phase.RUNNING:
            return {"jobDeploymentStatus": "Running", "jobStatus": "RUNNING"}
        return {"jobDeploymentStatus": "Initializing"}

    def pod_tags(self, manifest: Manifest) -> list[tuple[str, str]]:
        own = None if dig(manifest, "spec", "clusterSelector") else dig(manifest, "status", "rayClusterName")
        return super().pod_tags(manifest) + ([("ray.io/cluster", str(own))] if own else [])

    def leaves_pods(self, manifest: Manifest) -> bool:
        """Whether KubeRay keeps the job's cluster for a time after its end. Only a job from outside Git can say so."""
        return number(dig(manifest, "spec", "ttlSecondsAfterFinished"), 0) > 0

    def halting(self) -> Manifest:
        return {"spec": {"ttlSecondsAfterFinished": 0}}

    def why_not_suspendable(self, manifest: Manifest) -> str:
        if dig(manifest, "spec", "shutdownAfterJobFinishes") is True and not dig(manifest, "spec", "clusterSelector"):
            return ""
        return "KubeRay suspends only a RayJob with shutdownAfterJobFinishes: true and no clusterSelector"
