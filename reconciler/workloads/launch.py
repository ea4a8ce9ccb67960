"""The last stage of rendering: a job that is rendered for its queue becomes the objects of one attempt."""

import orjson

from reconciler.model import stored
from reconciler.model.jobs import RenderedJob, name_of
from reconciler.model.objects import (
    ATTEMPT_LABEL,
    FINALIZER,
    INCOMPLETE_ANNOTATION,
    JOB_LABEL,
    OWNER_LABEL,
    QUEUE_LABEL,
    ROLE_LABEL,
    RUN_LABEL,
    STAMP_ANNOTATION,
    Manifest,
)
from reconciler.model.stamps import Halted, Mark, Stamp
from reconciler.workloads.affinity import add_affinity
from reconciler.workloads.files import fill
from reconciler.workloads.merging import within
from reconciler.workloads.node_rules import bind_to_flavor
from reconciler.workloads.pod_metadata import describe_pods
from reconciler.workloads.registry import workloads_in

_RESULT = "RECONCILER_RESULT"
_DEFAULT_MESSAGE_PATH = "/dev/termination-log"


def launch(rendered: RenderedJob, stamp: Stamp, owner: str) -> list[Manifest]:
    """The objects to create for an attempt, labelled as the installation `owner`'s.

    The first workload carries the stamp and the finalizer. If there are more objects, it is marked incomplete until
    they have been created too.
    """
    manifests = identify(rendered, stamp, {OWNER_LABEL: owner})
    metadata = manifests[0]["metadata"]
    metadata["finalizers"] = [FINALIZER]
    within(metadata, "annotations")[STAMP_ANNOTATION] = annotation(stamp)
    if len(manifests) > 1:
        metadata["annotations"][INCOMPLETE_ANNOTATION] = "true"
    return manifests


def identify(rendered: RenderedJob, stamp: Stamp, extra_labels: dict[str, str]) -> list[Manifest]:
    """A job's objects with the labels, variables and nodes of an attempt, but with no stamp or finalizer."""
    manifests: list[Manifest] = orjson.loads(rendered.objects)
    if rendered.files:
        fill(manifests, rendered.files)
    labels = attempt_labels(stamp) | extra_labels
    for manifest in manifests:
        within(manifest, "metadata", "labels").update(labels)
    pooled = {pod_set.role for pod_set in rendered.pod_sets if pod_set.pooled}
    for adapter, manifest in workloads_in(manifests):
        with adapter.editing(manifest) as templates:
            bind_to_flavor(adapter, manifest, templates, stamp)
            describe_pods(adapter, manifest, templates, stamp)
            for template in templates:
                within(template.pod, "metadata", "labels").update(labels, **{ROLE_LABEL: template.role})
                _add_variables(template.pod["spec"], stamp)
                _add_result_path(template.pod["spec"])
                _wait_for_the_node(template.pod["spec"])
                add_affinity(template.pod["spec"], stamp, template.role, pooled=template.role in pooled)
    return manifests


def attempt_labels(stamp: Stamp) -> dict[str, str]:
    """The labels that say which job, queue, run and attempt an object or a pod belongs to."""
    name = name_of(stamp.id)
    return {JOB_LABEL: name, QUEUE_LABEL: stamp.queue, RUN_LABEL: str(stamp.run), ATTEMPT_LABEL: str(stamp.attempt)}


def attempt_selector(stamp: Stamp, extra_labels: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """The labels that select the pods of one attempt. The queue's is left out, since a queue can be renamed."""
    return tuple((key, value) for key, value in (attempt_labels(stamp) | extra_labels).items() if key != QUEUE_LABEL)


def annotation(value: Stamp | Mark | Halted) -> str:
    """The text under which a value is stored in a workload's annotation."""
    return orjson.dumps(stored.dump(value)).decode()


def _add_variables(spec: Manifest, stamp: Stamp) -> None:
    """Tell every container of a pod its job, run and attempt, and when its time limit ends."""
    values = {"RECONCILER_JOB": stamp.id, "RECONCILER_RUN": stamp.run, "RECONCILER_ATTEMPT": stamp.attempt}
    if stamp.limit_ends is not None:
        values["RECONCILER_DEADLINE"] = stamp.limit_ends
    for container in (*(spec.get("initContainers") or ()), *spec["containers"]):
        # Ours come first, because $(NAME) expands only earlier entries.
        own = [entry for entry in container.get("env") or () if entry.get("name") not in values]
        container["env"] = [*({"name": name, "value": str(value)} for name, value in values.items()), *own]


def _add_result_path(spec: Manifest) -> None:
    """Tell each ordinary container where to write its result: in the file that becomes its termination message."""
    for container in spec["containers"]:
        if all(entry.get("name") != _RESULT for entry in container["env"]):
            path = container.get("terminationMessagePath") or _DEFAULT_MESSAGE_PATH
            container["env"].insert(0, {"name": _RESULT, "value": path})


def _wait_for_the_node(spec: Manifest) -> None:
    """Raise a grace period of 0 to a second, so that a deleted pod stays until its node says that it has ended.

    With 0 it would vanish at once from a node that does not answer, and the next attempt could run beside it.
    """
    if spec.get("terminationGracePeriodSeconds") == 0:
        spec["terminationGracePeriodSeconds"] = 1
