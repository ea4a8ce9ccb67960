"""The fields of a state file that placement reads for host ports, anti-affinity and the nodes of volumes."""

from typing import Any, Literal

from pydantic import Field, StrictInt

from reconciler.service.state_fields.base import Part, StateObject


class ContainerPort(Part):
    container_port: StrictInt | None = None
    host_port: StrictInt | None = None
    host_ip: str | None = Field(None, alias="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] | None = None


class _Expression(Part):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] | None = None


class _LabelSelector(Part):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Expression] | None = None


class _Term(Part):
    topology_key: str
    label_selector: _LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: _LabelSelector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class _AntiAffinity(Part):
    required_during_scheduling_ignored_during_execution: list[_Term] | None = None
    preferred_during_scheduling_ignored_during_execution: Any = None
    """It is not read. It is named so that it does not pass for a misspelling of the other."""


class Affinity(Part):
    pod_anti_affinity: _AntiAffinity | None = None


class _NodeTerm(Part):
    match_expressions: list[_Expression] | None = None


class _NodeSelector(Part):
    node_selector_terms: list[_NodeTerm]


class _VolumeAffinity(Part):
    required: _NodeSelector


class _ClaimRef(Part):
    namespace: str = ""
    name: str = ""


class _VolumeSpec(Part):
    node_affinity: _VolumeAffinity | None = None
    claim_ref: _ClaimRef | None = None


class VolumeObject(StateObject):
    spec: _VolumeSpec | None = None


class _ClaimSpec(Part):
    volume_name: str | None = None


class VolumeClaimObject(StateObject):
    spec: _ClaimSpec | None = None
