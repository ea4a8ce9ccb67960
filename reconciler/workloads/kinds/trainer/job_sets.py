"""Works out the JobSet that Trainer's operator makes of a TrainJob and its runtime.

Every function takes any value, since a live TrainJob and a runtime in Git may hold anything.
"""

from functools import lru_cache

import orjson

from reconciler.model.objects import Manifest, dig
from reconciler.model.runtimes import RUNTIME_ANNOTATION
from reconciler.specs.documents.pods import CONTAINER_LISTS
from reconciler.workloads.kinds.trainer.outlines import attached_to
from reconciler.workloads.kinds.trainer.patches import BY_FIELD, Patch, job_set_annotations, patches_in
from reconciler.workloads.live import mapping, maps, number
from reconciler.workloads.merging import merge

NODE = "node"
"""The name of the container that trains, and as a rule of its replicated job."""
INITIALIZERS = {"dataset-initializer": "dataset", "model-initializer": "model"}
"""The name of each initializer's step and container, with its field in a TrainJob's `initializer`."""

_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
_TRAINER = "trainer"
_REPLACING_RESOURCES = ("2.0", "2.1", "2.2")
"""The releases in which `resourcesPerNode` replaces a container's resources. Later ones merge it over them."""


def job_set_of(train_job: Manifest) -> Manifest:
    """The JobSet of a TrainJob, without the commands and env values of its runtime. It is shared, so do not change it.

    If the TrainJob has no usable runtime, this is the JobSet that the plainest runtime would give.
    """
    annotations = {RUNTIME_ANNOTATION: dig(train_job, "metadata", "annotations", RUNTIME_ANNOTATION)}
    metadata = {"name": dig(train_job, "metadata", "name"), "annotations": annotations}
    inputs = {"metadata": metadata, "spec": train_job.get("spec")}
    return _job_set(orjson.dumps(inputs, default=str, option=orjson.OPT_NON_STR_KEYS))


def jobs_of(holder: object) -> list[Manifest]:
    """The replicated jobs of a JobSet, or of the `template` of a runtime."""
    return maps(dig(holder, "spec", "replicatedJobs"))


def pod_of(job: Manifest) -> Manifest:
    return mapping(dig(job, "template", "spec", "template"))


def step_of(job: Manifest) -> object:
    """The step of a TrainJob that a replicated job stands for, such as `trainer`. None if it stands for none."""
    return dig(job, "template", "metadata", "labels", _STEP_LABEL)


def trains(job: Manifest, runtime: Manifest) -> bool:
    """Whether the container `node` of a replicated job gets the `env` and the `resourcesPerNode` of the trainer."""
    is_mpi_node = job.get("name") == NODE and dig(runtime, "mlPolicy", "mpi", "runLauncherAsNode") is True
    return is_mpi_node or step_of(job) == _TRAINER


@lru_cache(maxsize=64)
def _job_set(inputs: bytes) -> Manifest:
    """The JobSet of a TrainJob that is given as JSON. Each of an adapter's methods asks for it in turn."""
    train_job = orjson.loads(inputs)
    spec, (runtime, release) = mapping(train_job["spec"]), attached_to(train_job)
    patches = list(patches_in(spec))
    if not jobs_of(runtime.get("template")):
        runtime = _plainest_runtime(patches)
    template = mapping(runtime.get("template"))
    jobs = jobs_of(template)
    counts = _counts(jobs, runtime, number(dig(spec, "trainer", "numNodes"), 0))
    for job, count in zip(jobs, counts, strict=True):
        if not pod_of(job):
            continue
        for patch in patches:
            if patch.role == job.get("name"):
                job["template"] = merge(job["template"], _as_applied(patch))
        if not runtime.get("made"):
            job["template"]["spec"] |= {"parallelism": count, "completions": count}
            _apply_steps(job, spec, runtime, release)
    annotations = mapping(dig(template, "metadata", "annotations")) | job_set_annotations(spec)
    return {
        "metadata": {"name": train_job["metadata"]["name"], "annotations": annotations},
        "spec": template.get("spec"),
    }


def _plainest_runtime(patches: list[Patch]) -> Manifest:
    """A runtime with the job that trains and each job that is patched, and nothing in them but a container."""
    jobs = []
    for role in dict.fromkeys([NODE, *(patch.role for patch in patches)]):
        pod = {"spec": {"containers": [{"name": NODE}]}}
        labels = {_STEP_LABEL: _TRAINER} if role == NODE else {}
        jobs.append({"name": role, "template": {"metadata": {"labels": labels}, "spec": {"template": pod}}})
    return {"template": {"spec": {"replicatedJobs": jobs}}}


def _counts(jobs: list[Manifest], runtime: Manifest, nodes: int) -> list[object]:
    """The parallelism of each replicated job. `nodes` is the TrainJob's `numNodes`, or 0 if it states none."""
    policy, counts = runtime.get("mlPolicy"), []
    for job in jobs:
        by_policy = step_of(job) == _TRAINER and policy is not None
        stated = dig(policy, "numNodes") if by_policy else dig(job, "template", "spec", "parallelism")
        counts.append(1 if stated is None else stated)
    mpi = dig(policy, "mpi")
    chosen = [job.get("name") == NODE if mpi is not None else step_of(job) == _TRAINER for job in jobs]
    if nodes and any(chosen):
        counts[chosen.index(True)] = max(nodes - 1, 1) if dig(mpi, "runLauncherAsNode") is True else nodes
    return counts


def _as_applied(patch: Patch) -> Manifest:
    """The patch to a job's template that the operator applies. It drops empty lists, and fields that it lacks."""
    form, stated = BY_FIELD[patch.field], mapping(patch.pod.get("spec"))
    spec = {key: value for key, value in stated.items() if key in form.pod_fields and value not in (None, [])}
    for field in spec.keys() & CONTAINER_LISTS:
        spec[field] = [{key: each[key] for key in form.container_fields if each.get(key)} for each in maps(spec[field])]
    pod = {"spec": spec} | _metadata(patch.pod.get("metadata"))
    return {"spec": {"template": pod}} | _metadata(patch.job_metadata)


def _metadata(stated: object) -> Manifest:
    parts = {part: dig(stated, part) for part in ("labels", "annotations") if dig(stated, part)}
    return {"metadata": parts} if parts else {}


def _apply_steps(job: Manifest, spec: Manifest, runtime: Manifest, release: str) -> None:
    """Give a replicated job what the TrainJob's `trainer` or `initializer` says of its step."""
    step, trainer = step_of(job), mapping(spec.get("trainer"))
    if step in (_TRAINER, *INITIALIZERS):
        job["replicas"] = 1
    for container in maps(dig(pod_of(job), "spec", "containers")):
        name = container.get("name")
        if name == NODE and trains(job, runtime):
            if step == _TRAINER and trainer.get("image"):
                container["image"] = trainer["image"]
            _add_env(container, trainer)
            _add_resources(container, mapping(trainer.get("resourcesPerNode")), release)
        elif name == step and str(step) in INITIALIZERS:
            initializer = mapping(dig(spec, "initializer", INITIALIZERS[str(step)]))
            _add_env(container, initializer)
            if secret := initializer.get("secretRef"):
                container["envFrom"] = [*maps(container.get("envFrom")), {"secretRef": secret}]


def _add_env(container: Manifest, holder: Manifest) -> None:
    if added := maps(holder.get("env")):
        container["env"] = merge({"env": container.get("env")}, {"env": added})["env"]


def _add_resources(container: Manifest, stated: Manifest, release: str) -> None:
    amounts = {part: stated[part] for part in ("requests", "limits") if stated.get(part)}
    if amounts:
        own = {} if release in _REPLACING_RESOURCES else mapping(container.get("resources"))
        container["resources"] = merge(own, amounts)
