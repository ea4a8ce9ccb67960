"""ConfigMaps and Services that live and die with a job."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from reconciler.model.objects import JOB_LABEL, Manifest
from reconciler.specs.documents.native import NativeMetadata
from reconciler.specs.names import Annotations, DnsLabel, JobName, checked_labels, job_name
from reconciler.specs.validation import Model, Partial


class CompanionMetadata(Model):
    name: JobName
    namespace: DnsLabel | None = None
    labels: Annotated[dict[str, str], checked_labels({JOB_LABEL: lambda name: job_name(str(name))})]
    annotations: Annotations = Field(default_factory=dict)

    @classmethod
    def tolerates(cls, key: str) -> bool:
        return NativeMetadata.tolerates(key)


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


_COMPANIONS: dict[str, type[Model]] = {"configmap": ConfigMapDocument, "service": ServiceDocument}


def companion_kind(value: Manifest) -> type[Model] | None:
    """Whatever the case, so that `Configmap` is an error, and not an object that its job starts without."""
    return _COMPANIONS.get(str(value.get("kind")).lower())
