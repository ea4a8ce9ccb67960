"""The outline of a runtime: what it says of a job's pods, without anything that may be secret.

An outline is kept in the snapshot and in an annotation of each TrainJob. With that annotation a TrainJob tells its own
pods, as a manifest of any other kind does.
"""

from typing import Any, NamedTuple

import orjson

from reconciler.model.objects import Manifest, dig
from reconciler.model.runtimes import CLUSTER_TRAINING_RUNTIME, RUNTIME_ANNOTATION, RuntimeRef
from reconciler.workloads.live import mapping, maps, text

MAX_OUTLINE_BYTES = 48 * 1024
"""The largest outline that is used. An object's annotations may have 256 KiB together, and the stamp needs some."""

_FREE_TEXT = ("command", "args", "workingDir", "volumeAttributes", "options", "creationTimestamp")
_WITH_HANDLERS = ("livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop")
_KEYED_BY_USERS = ("labels", "annotations", "nodeSelector", "matchLabels", "requests", "limits")
"""The maps whose keys are not the names of fields."""
_ANNOTATIONS_THAT_ARE_READ = (
    "kueue.x-k8s.io/",
    "alpha.jobset.sigs.k8s.io/",
    "container.apparmor.security.beta.kubernetes.io/",
)


class Attached(NamedTuple):
    """What a TrainJob's annotation says."""

    runtime: Manifest
    """The outline of its runtime's spec. It is empty if the TrainJob has no such annotation."""
    release: str = ""
    """The release of Trainer that the cluster's CRD is from, if that is known."""

    @property
    def flaw(self) -> str:
        """Why it tells nothing of a job's pods. Empty if it does."""
        has_jobs = maps(dig(self.runtime, "template", "spec", "replicatedJobs"))
        return text(self.runtime.get("unusable")) or ("" if has_jobs else "it has no template.spec.replicatedJobs")


def runtime_ref(train_job: Manifest) -> RuntimeRef:
    stated = dig(train_job, "spec", "runtimeRef")
    return RuntimeRef(text(dig(stated, "kind")) or CLUSTER_TRAINING_RUNTIME.kind, text(dig(stated, "name")))


def outline_of(runtime: Manifest) -> str:
    """The outline of a ClusterTrainingRuntime or a TrainingRuntime, as JSON."""
    spec = mapping(runtime.get("spec"))
    return _as_json({key: spec.get(key) for key in ("mlPolicy", "podGroupPolicy", "template")})


def outline_of_job_set(job_set: Manifest) -> str:
    """The outline of a runtime that gives this JobSet, which the operator has made, with nothing left to work out."""
    metadata = {"annotations": dig(job_set, "metadata", "annotations")}
    return _as_json({"made": True, "template": {"metadata": metadata, "spec": job_set.get("spec")}})


def for_storing(outline: str) -> str:
    """The outline without images, and without the values of annotations that no rule reads. No plan depends on them."""
    return orjson.dumps(_storable(orjson.loads(outline))).decode()


def with_runtime(train_job: Manifest, outline: str | None, release: str) -> Manifest:
    """A TrainJob with this outline in place of any that it had. With None, it has none."""
    annotations = dict(mapping(dig(train_job, "metadata", "annotations")))
    annotations.pop(RUNTIME_ANNOTATION, None)
    if outline is not None:
        annotations[RUNTIME_ANNOTATION] = f'{{"release":"{release}","runtime":{outline}}}'
    return train_job | {"metadata": train_job["metadata"] | {"annotations": annotations}}


def has_runtime(train_job: Manifest) -> bool:
    return dig(train_job, "metadata", "annotations", RUNTIME_ANNOTATION) is not None


def attached_to(train_job: Manifest) -> Attached:
    """What a TrainJob's annotation says. One that is missing or damaged says nothing."""
    try:
        value = orjson.loads(text(dig(train_job, "metadata", "annotations", RUNTIME_ANNOTATION)))
    except orjson.JSONDecodeError:
        return Attached({})
    return Attached(mapping(dig(value, "runtime")), text(dig(value, "release")))


def _as_json(spec: Manifest) -> str:
    """The outline of a spec. One that is too large to carry, or is no JSON, says only that."""
    try:
        data = orjson.dumps(_outlined(spec), option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return '{"unusable":"it holds a number beyond 64 bits or broken Unicode"}'
    if len(data) > MAX_OUTLINE_BYTES:
        return f'{{"unusable":"it has more than {MAX_OUTLINE_BYTES // 1024} KiB, apart from commands and env values"}}'
    return data.decode()


def _outlined(value: Any, field: str = "") -> Any:
    if field == "env":
        # The names stay, so that a queue's default does not override a variable that the runtime sets.
        return [{"name": each.get("name")} for each in maps(value)]
    if field in _WITH_HANDLERS:
        # Only a host needs a queue's permission.
        hosts = {action: dig(value, action, "host") for action in ("httpGet", "tcpSocket")}
        return {action: {"host": host, "port": 1} for action, host in hosts.items() if host} or None
    if isinstance(value, list):
        return [_outlined(item) for item in value]
    if not isinstance(value, dict) or field in _KEYED_BY_USERS:
        return value
    fields = {key: _outlined(item, key) for key, item in value.items() if key not in _FREE_TEXT}
    return {key: item for key, item in fields.items() if item is not None}


def _storable(value: Any, field: str = "") -> Any:
    if field == "image" and isinstance(value, str):
        return "withheld"
    if field in _KEYED_BY_USERS and field != "annotations":
        return value
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if field == "annotations":
        return {key: item if key.startswith(_ANNOTATIONS_THAT_ARE_READ) else "" for key, item in value.items()}
    return {key: _storable(item, key) for key, item in value.items()}
