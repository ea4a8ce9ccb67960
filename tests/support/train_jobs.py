"""TrainJobs, their runtimes, and CRDs that tell the form of their patches."""

from reconciler.model.objects import PREFIX, QUEUE_LABEL, SIMULATE_RUNTIME
from reconciler.model.runtimes import RUNTIME_KINDS, TRAIN_JOB
from tests.support.site import GPU

STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
FIELDS = {"2.0": "podSpecOverrides", "2.1": "podTemplateOverrides", "2.2": "runtimePatches", "2.3": "runtimePatches"}


def gpus(count):
    return {"limits": {GPU: count}}


def replicated(name="node", step="trainer", resources=None, container=None, after=(), job=None, **pod):
    """A replicated job of one container. Keywords add to its pod's spec, and `job` to its Job's."""
    main = {"name": step if step and step != "trainer" else "node", "image": "train:1", **(container or {})}
    main |= {"resources": resources} if resources else {}
    spec = {"template": {"spec": {"containers": [main], **pod}}, **(job or {})}
    depends = {"dependsOn": [{"name": each, "status": "Complete"} for each in after]} if after else {}
    return {"name": name, "template": {"metadata": {"labels": {STEP: step} if step else {}}, "spec": spec}, **depends}


def runtime(*jobs, name="torch", namespace=None, policy=None, **job_set):
    """A ClusterTrainingRuntime, or with a namespace a TrainingRuntime. By default each node has one GPU."""
    kind = "ClusterTrainingRuntime" if namespace is None else "TrainingRuntime"
    template = {"spec": {"replicatedJobs": list(jobs) or [replicated(resources=gpus(1))], **job_set}}
    return {
        "apiVersion": TRAIN_JOB.api_version,
        "kind": kind,
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {"mlPolicy": policy or {"numNodes": 1, "torch": {}}, "template": template},
    }


def fragile_runtime(count=1, **fields):
    """A runtime whose first lost pod fails the job, so that the job is pinned."""
    return runtime(replicated(resources=gpus(count), job={"backoffLimit": 0}, restartPolicy="Never"), **fields)


def with_initializer():
    first = replicated("dataset-initializer", "dataset-initializer", {"requests": {"cpu": "2"}})
    return runtime(first, replicated(resources=gpus(1), after=["dataset-initializer"]))


def mpi_runtime(launcher_is_a_node):
    policy = {"numNodes": 1, "mpi": {"runLauncherAsNode": launcher_is_a_node}}
    success = {"operator": "All", "targetReplicatedJobs": ["launcher"]}
    return runtime(
        replicated(step=None, resources=gpus(1)), replicated("launcher"), policy=policy, successPolicy=success
    )


def train_job(name="train", nodes=2, trainer=None, settings=None, queue="a", **spec):
    """A TrainJob of the runtime `torch`. `settings` become our annotations, and keywords add to its spec."""
    annotations = {SIMULATE_RUNTIME: "1h"} | {PREFIX + key: str(value) for key, value in (settings or {}).items()}
    return {
        "apiVersion": TRAIN_JOB.api_version,
        "kind": TRAIN_JOB.kind,
        "metadata": {"name": name, "labels": {QUEUE_LABEL: queue}, "annotations": annotations},
        "spec": {"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": nodes, **(trainer or {})}, **spec},
    }


def submitted(**fields):
    """A suspended TrainJob, as its owner would create it with kubectl."""
    document = train_job(**{"suspend": True} | fields)
    document["metadata"]["namespace"] = "ml"
    return document


def patch(release, role="node", metadata=None, **pod):
    """The field of a TrainJob's spec that patches a role's pod spec, in the form of a release."""
    template = {"spec": pod} | ({"metadata": metadata} if metadata else {})
    if FIELDS[release] != "runtimePatches":
        return {FIELDS[release]: [{"targetJobs": [{"name": role}], **(pod if release == "2.0" else template)}]}
    jobs = [{"name": role, "template": {"spec": {"template": template}}}]
    entry = {"manager": "example.com/team", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}
    return {"runtimePatches": [entry]}


def crd_of(release):
    """A CRD of TrainJobs that takes any field, and names those by which its release is known."""

    def having(**fields):
        return {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "properties": fields}

    def listing(items):
        return {"type": "array", "items": items}

    pod = having(**{"terminationGracePeriodSeconds" if release == "2.3" else "priority": {"type": "integer"}})
    job = having(template=having(spec=having(template=having(spec=pod))))
    entry = having(trainingRuntimeSpec=having(template=having(spec=having(replicatedJobs=listing(job)))))
    schema = having(spec=having(**{FIELDS[release]: listing(entry)}))
    version = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "trainjobs.trainer.kubeflow.org"},
        "spec": {
            "group": "trainer.kubeflow.org",
            "names": {"kind": TRAIN_JOB.kind, "plural": TRAIN_JOB.plural},
            "scope": "Namespaced",
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def install(api, document):
    """Create a runtime in a simulated cluster or a control plane."""
    api.create(RUNTIME_KINDS[document["kind"]], document)
