"""The Size, Volume and Cluster documents, which the platform declares and others refer to by name."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from reconciler.model.devices import OTHER_CLASSES, UNCOUNTED
from reconciler.model.node_health import LONGEST_QUARANTINE, QuarantineRules
from reconciler.model.objects import Manifest
from reconciler.model.quantities import is_extended
from reconciler.model.specs import SOURCES
from reconciler.specs.amounts import Amounts, Bytes, Prices
from reconciler.specs.documents.queue import PlatformDocument
from reconciler.specs.fields import TimeLimit
from reconciler.specs.names import DnsLabel, JobName, is_key
from reconciler.specs.problems import Invalid, Problem, hint, quoted
from reconciler.specs.validation import Model

_BESIDE_A_SOURCE = ("mountOptions", "nodeAffinity", "accessModes", "volumeMode")
_RULES = QuarantineRules()


class SizeSpec(Model):
    resources: Amounts = Field(min_length=1, description="Per pod: requests, and limits but for cpu.")


class SizeDocument(PlatformDocument):
    """A named pod size, for a task's `size`."""

    kind: Literal["Size"]
    spec: SizeSpec


class VolumeSpec(Model):
    claim_name: JobName | None = Field(None, description="A claim that exists in each namespace that mounts it.")
    source: Manifest | None = Field(None, description="A PersistentVolume's source, like {nfs: {server, path}}.")
    capacity: Bytes | None = None
    queues: list[DnsLabel] | None = Field(None, description="Who may mount it, with the queues below. Default: all.")
    read_only: bool = False
    on_remove: Literal["keep", "delete"] = Field("keep", description="For the PVs and PVCs. The data always stays.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.claim_name is None) == (self.source is None):
            raise ValueError("needs either claimName, or source and capacity")
        if self.source is None:
            if self.capacity or self.on_remove == "delete":
                raise ValueError("names a claim that is not made here, so remove capacity and onRemove")
            return self
        known = (*SOURCES, *_BESIDE_A_SOURCE)
        if unknown := [key for key in self.source if key not in known]:
            raise Invalid([Problem(("source", k), f"unknown field {quoted(k)}. {hint(k, known)}") for k in unknown])
        if sum(isinstance(self.source.get(key), dict) for key in SOURCES) != 1:
            raise Invalid([Problem(("source",), f"source needs exactly one of {', '.join(SOURCES)}, as a map")])
        if self.capacity is None:
            raise ValueError("has a source and no capacity. Add one, like 10Ti")
        return self


class VolumeDocument(PlatformDocument):
    """Storage that tasks mount by name."""

    kind: Literal["Volume"]
    spec: VolumeSpec


def _log_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url):
        raise ValueError("must be an http or https address with no spaces and no credentials")
    if re.search("[{}]", re.sub(r"\{(namespace|name|run|attempt)\}", "", url)):
        raise ValueError("can have only {namespace}, {name}, {run} and {attempt} in braces. Write others as %7B, %7D")
    return url


def _at_most_a_day(seconds: int) -> int:
    if seconds > LONGEST_QUARANTINE:
        raise ValueError("must be at most 24h")
    return seconds


class QuarantineSpec(Model):
    failures: int = Field(_RULES.failures, ge=1, le=100, description="They must come from at least two jobs.")
    within: Annotated[TimeLimit, AfterValidator(_at_most_a_day)] = Field(
        default_factory=lambda: _RULES.within, description="The time within which they must lie. Default: 1h."
    )
    period: Annotated[TimeLimit, AfterValidator(_at_most_a_day)] = Field(
        default_factory=lambda: _RULES.period,
        alias="for",
        description="It doubles with each further quarantine of a node, up to 24h. Default: 30m.",
    )


def _quarantine(value: object) -> object:
    """A Cluster's `quarantine` as a map of its rules, or None if it is turned off."""
    if isinstance(value, bool):
        return {} if value else None
    if not isinstance(value, dict):
        raise ValueError("must be false, or a map like {failures: 3, within: 1h, for: 30m}")
    return value


def _extended_resource(name: str) -> str:
    if not (is_key(name) and is_extended(name)):
        raise ValueError(f"{quoted(name)} is not the name of an extended resource. Write it like nvidia.com/gpumem")
    return name


def _device_class(name: str) -> str:
    if name != OTHER_CLASSES and not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", name):
        raise ValueError(f"{quoted(name)} is not the name of a DeviceClass. Write it like gpu.nvidia.com")
    return name


def _device_classes(names: dict[str, str]) -> dict[str, str]:
    for name in names:
        _device_class(name)
    if names.get(OTHER_CLASSES, UNCOUNTED) != UNCOUNTED:
        raise ValueError(f'"{OTHER_CLASSES}" can only be {UNCOUNTED}. Name each class that is to count as a resource')
    return names


def _device_resource(name: str) -> str:
    if name != UNCOUNTED and not (is_key(name) and is_extended(name)):
        raise ValueError(f"{quoted(name)} is not an extended resource. Write it like nvidia.com/gpu, or {UNCOUNTED}")
    return name


class ClusterSpec(Model):
    context: str | None = Field(None, min_length=1, description="A name in the kubeconfig. Default: kubectl's choice.")
    state: Literal["online", "offline"] = Field("online", description="offline: left alone, and its jobs wait.")
    placement: Literal["nodes", "quota"] = Field("nodes", description="quota: no node check, for autoscaled clusters.")
    ignored_resources: list[Annotated[str, AfterValidator(_extended_resource)]] = Field(
        default_factory=list,
        max_length=64,
        description="Not looked for on nodes, as only a scheduler extender knows them.",
    )
    device_classes: Annotated[
        dict[str, Annotated[str, AfterValidator(_device_resource)]], AfterValidator(_device_classes)
    ] = Field(
        default_factory=dict,
        max_length=256,
        description="The resource that each DeviceClass counts as, or uncounted. Default: its extendedResourceName.",
    )
    prices: Prices = Field(default_factory=dict, description="Per unit and hour, for what no Flavor prices.")
    pod_dry_runs: bool = Field(True, description="false: jobs are admitted without a dry run of their pods.")
    log_url: Annotated[str, AfterValidator(_log_url)] | None = Field(None, description="Linked from each record.")
    quarantine: Annotated[QuarantineSpec | None, BeforeValidator(_quarantine, QuarantineSpec | bool)] = Field(
        default_factory=lambda: QuarantineSpec.model_validate({}),
        description="When a node that keeps failing jobs gets no new ones for a while. false turns that off.",
    )


class ClusterDocument(PlatformDocument):
    """A cluster that queues run their jobs in."""

    kind: Literal["Cluster"]
    spec: ClusterSpec = Field(default_factory=lambda: ClusterSpec.model_validate({}))
