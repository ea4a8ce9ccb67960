"""The envelope of a native manifest: a workload that joins a queue by label. Its adapter judges the `spec`."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from reconciler.model.objects import PREFIX, QUEUE_LABEL, RESOURCES_ANNOTATION, Manifest, dig
from reconciler.specs import fields
from reconciler.specs.amounts import parse_total
from reconciler.specs.names import DnsLabel, JobName, Rules, checked_annotations, checked_labels, dns_label, job_name
from reconciler.specs.validation import Model

PRIORITY_ANNOTATION = PREFIX + "priority"
RUN_ANNOTATION = PREFIX + "run"
STATE_ANNOTATION = PREFIX + "state"
TIME_LIMIT_ANNOTATION = PREFIX + "time-limit"
AFTER_ANNOTATION = PREFIX + "after"
RETRIES_ANNOTATION = PREFIX + "retries"
PREEMPTIBLE_ANNOTATION = PREFIX + "preemptible"
TOPOLOGY_ANNOTATION = PREFIX + "topology"

ANNOTATIONS: Rules = {
    PRIORITY_ANNOTATION: fields.parse_priority,
    RUN_ANNOTATION: fields.parse_run,
    STATE_ANNOTATION: fields.parse_state,
    TIME_LIMIT_ANNOTATION: fields.parse_time_limit,
    AFTER_ANNOTATION: fields.parse_after,
    RETRIES_ANNOTATION: fields.parse_retries,
    PREEMPTIBLE_ANNOTATION: fields.parse_flag,
    TOPOLOGY_ANNOTATION: fields.parse_label_key,
    RESOURCES_ANNOTATION: parse_total,
}
_SET_BY_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "finalizers",
    "managedFields",
)


def declared_name(manifest: Manifest) -> Any:
    """`generateName` gives a fixed name here: a job that took a new name each time would run each time."""
    name, stem = dig(manifest, "metadata", "name"), dig(manifest, "metadata", "generateName")
    return stem.rstrip("-.") if name is None and isinstance(stem, str) else name


class NativeMetadata(Model):
    name: JobName | None = None
    generate_name: str | None = None
    namespace: DnsLabel | None = None
    labels: Annotated[dict[str, str], checked_labels({QUEUE_LABEL: dns_label})] = Field(default_factory=dict)
    annotations: Annotated[dict[str, str], checked_annotations({**ANNOTATIONS, **fields.SIMULATE})] = Field(
        default_factory=dict
    )

    @classmethod
    def tolerates(cls, key: str) -> bool:
        return key in _SET_BY_SERVER

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if QUEUE_LABEL not in self.labels:
            raise ValueError(f"has no label {QUEUE_LABEL}. Add it, with the name of a queue")
        if self.name is None:
            if self.generate_name is None:
                raise ValueError("has no name. Add one")
            job_name(self.generate_name.rstrip("-."))
        return self


class NativeDocument(Model):
    api_version: str
    kind: str
    metadata: NativeMetadata
    spec: Manifest

    @classmethod
    def tolerates(cls, key: str) -> bool:
        return key == "status"
