"""Kubernetes' own objects among the specs: workloads that join a queue by label, and companions.

Only the envelope of such a workload is checked here, since its adapter judges the `spec`. A companion is a ConfigMap, a
Service, a ResourceClaim or a template for one, that is created and deleted with a job.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from reconciler.model.adoption import ADOPT_ANNOTATION
from reconciler.model.objects import JOB_LABEL, PREFIX, QUEUE_LABEL, RESOURCES_ANNOTATION, Manifest, dig
from reconciler.specs import fields
from reconciler.specs.amounts import parse_total
from reconciler.specs.documents.files import FILES_ANNOTATION, parse_files
from reconciler.specs.documents.notify import NOTIFY_ANNOTATIONS
from reconciler.specs.documents.schedule import parse_cron, parse_overlap, parse_zone
from reconciler.specs.names import (
    Annotations,
    DnsLabel,
    JobName,
    Rules,
    checked_annotations,
    checked_labels,
    dns_label,
    job_name,
)
from reconciler.specs.validation import Model, Partial

PRIORITY_ANNOTATION = PREFIX + "priority"
RUN_ANNOTATION = PREFIX + "run"
STATE_ANNOTATION = PREFIX + "state"
TIME_LIMIT_ANNOTATION = PREFIX + "time-limit"
RESUME_ANNOTATION = PREFIX + "resume"
NOT_BEFORE_ANNOTATION = PREFIX + "not-before"
AFTER_ANNOTATION = PREFIX + "after"
RETRIES_ANNOTATION = PREFIX + "retries"
PREEMPTIBLE_ANNOTATION = PREFIX + "preemptible"
SCHEDULE_ANNOTATION = PREFIX + "schedule"
TIME_ZONE_ANNOTATION = PREFIX + "time-zone"
OVERLAP_ANNOTATION = PREFIX + "overlap"
USER_ANNOTATION = PREFIX + "user"
FLAVORS_ANNOTATION = PREFIX + "flavors"
TOPOLOGY_ANNOTATION = PREFIX + "topology"
PREFERRED_TOPOLOGY_ANNOTATION = PREFIX + "preferred-topology"

ANNOTATIONS: Rules = {
    PRIORITY_ANNOTATION: fields.parse_priority,
    RUN_ANNOTATION: fields.parse_run,
    STATE_ANNOTATION: fields.parse_state,
    TIME_LIMIT_ANNOTATION: fields.parse_time_limit,
    RESUME_ANNOTATION: fields.parse_time_limit,
    NOT_BEFORE_ANNOTATION: fields.parse_zoned_time,
    AFTER_ANNOTATION: fields.parse_after,
    RETRIES_ANNOTATION: fields.parse_retries,
    PREEMPTIBLE_ANNOTATION: fields.parse_flag,
    USER_ANNOTATION: fields.parse_user,
    SCHEDULE_ANNOTATION: parse_cron,
    TIME_ZONE_ANNOTATION: parse_zone,
    OVERLAP_ANNOTATION: parse_overlap,
    TOPOLOGY_ANNOTATION: fields.parse_label_key,
    PREFERRED_TOPOLOGY_ANNOTATION: fields.parse_levels,
    FLAVORS_ANNOTATION: fields.parse_flavors,
    FILES_ANNOTATION: parse_files,
    RESOURCES_ANNOTATION: parse_total,
    ADOPT_ANNOTATION: fields.parse_flag,
    **NOTIFY_ANNOTATIONS,
}
"""The annotations of a native manifest, each with its parser. Most stand for the fields of a Job."""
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
    """The name that a manifest states, valid or not.

    `generateName` gives a fixed name here, since a job that took a new name each time would run each time.
    """
    name, stem = dig(manifest, "metadata", "name"), dig(manifest, "metadata", "generateName")
    return stem.rstrip("-.") if name is None and isinstance(stem, str) else name


class _ObjectMetadata(Model):
    """Metadata in which what the API server sets is let through, so that an exported object works."""

    @classmethod
    def tolerates(cls, key: str) -> bool:
        return key in _SET_BY_SERVER


class NativeMetadata(_ObjectMetadata):
    """A native workload's metadata, whose label names its queue."""

    name: JobName | None = None
    generate_name: str | None = None
    namespace: DnsLabel | None = None
    labels: Annotated[dict[str, str], checked_labels({QUEUE_LABEL: dns_label})] = Field(default_factory=dict)
    annotations: Annotated[dict[str, str], checked_annotations({**ANNOTATIONS, **fields.SIMULATE})] = Field(
        default_factory=dict
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if QUEUE_LABEL not in self.labels:
            raise ValueError(f"has no label {QUEUE_LABEL}. Add it, with the name of a queue")
        if self.name is None:
            if self.generate_name is None:
                raise ValueError("has no name. Add one")
            if self.annotations.get(ADOPT_ANNOTATION) == "true":
                raise ValueError("has only a generateName. Add the name of the object to adopt")
            job_name(self.generate_name.rstrip("-."))
        return self


class NativeDocument(Model):
    """A workload of any supported kind."""

    api_version: str
    kind: str
    metadata: NativeMetadata
    spec: Manifest

    @classmethod
    def tolerates(cls, key: str) -> bool:
        return key == "status"


class CompanionMetadata(_ObjectMetadata):
    """A companion's metadata, whose label names its job."""

    name: JobName
    namespace: DnsLabel | None = None
    labels: Annotated[dict[str, str], checked_labels({JOB_LABEL: lambda name: job_name(str(name))})]
    annotations: Annotations = Field(default_factory=dict)


class ConfigMapDocument(Model):
    api_version: Literal["v1"]
    kind: Literal["ConfigMap"]
    metadata: CompanionMetadata
    data: dict[str, str] = Field(default_factory=dict)
    binary_data: dict[str, str] = Field(default_factory=dict)
    immutable: bool = False


def _no_external_ips(_: object) -> object:
    raise ValueError("could take over traffic that is not the job's. Remove it")


class ServiceSpec(Partial):
    external_ips: Annotated[None, BeforeValidator(_no_external_ips)] = Field(None, alias="externalIPs")


class ServiceDocument(Model):
    api_version: Literal["v1"]
    kind: Literal["Service"]
    metadata: CompanionMetadata
    spec: ServiceSpec
    status: Manifest | None = None


class ClaimDocument(Model):
    """A ResourceClaim or a ResourceClaimTemplate. `claim_problems` judges its `spec`."""

    api_version: Literal["resource.k8s.io/v1"]
    kind: Literal["ResourceClaim", "ResourceClaimTemplate"]
    metadata: CompanionMetadata
    spec: Manifest
    status: Manifest | None = None


_COMPANIONS: dict[str, type[Model]] = {
    "configmap": ConfigMapDocument,
    "service": ServiceDocument,
    "resourceclaim": ClaimDocument,
    "resourceclaimtemplate": ClaimDocument,
}


def companion_kind(value: Manifest) -> type[Model] | None:
    """The model for a manifest whose kind can be a companion, or None.

    Case is ignored, so that `Configmap` is an error, and not an object that its job starts without.
    """
    return _COMPANIONS.get(str(value.get("kind")).lower())
