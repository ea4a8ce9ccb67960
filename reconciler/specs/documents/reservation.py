"""The Reservation document.

The docstrings and descriptions of the models here are published in the JSON Schema.
"""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from reconciler.model.quantities import parse_resources
from reconciler.model.reservations import DRAIN_ANNOTATION
from reconciler.model.times import format_instant
from reconciler.specs.amounts import Amounts
from reconciler.specs.documents.queue import PlatformDocument, PlatformMetadata
from reconciler.specs.fields import ZonedTime
from reconciler.specs.names import DnsLabel, Selector, checked_annotations, is_node_name
from reconciler.specs.problems import Problem, quoted, refuse
from reconciler.specs.validation import Model

MAX_NODES = 10_000


def _node_name(name: str) -> str:
    if not is_node_name(name):
        raise ValueError(
            f"{quoted(name)} is not the name of a node. List each by its own name, as `kubectl get nodes` shows it"
        )
    return name


def _with_every_value(selector: object) -> object:
    """Refuse a label with no value. Elsewhere it counts as left out, and here that would take further nodes."""
    if isinstance(selector, dict):
        lost = (key for key, value in selector.items() if value is None)
        refuse(Problem((key,), f"the label {quoted(key)} has no value. Give one, or remove it") for key in lost)
    return selector


class ReservationSpec(Model):
    """It has exactly one of `nodeSelector`, `nodes` and `resources`."""

    start: ZonedTime = Field(alias="from", description="When it begins, with a time zone.")
    until: ZonedTime | None = Field(None, description="When it ends. Default: when it is removed.")
    node_selector: Annotated[Selector, BeforeValidator(_with_every_value)] | None = Field(
        None, description="It takes the whole nodes that have these labels."
    )
    nodes: list[Annotated[str, AfterValidator(_node_name)]] | None = Field(
        None, max_length=MAX_NODES, description="It takes the whole nodes of these names."
    )
    resources: Amounts | None = Field(None, description="It keeps this much free, on any nodes.")
    flavor: DnsLabel | None = Field(None, description="With resources: the flavor whose nodes they have to be on.")
    queues: list[DnsLabel] = Field(
        default_factory=list, description="Who may use it, with the queues below. Default: nobody, for maintenance."
    )
    evict: bool = Field(True, description="false: the jobs that are running there are left to end.")
    cluster: DnsLabel | None = Field(None, description="Default: that of its queues, or else of its nodes.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        refuse([*self._problems_of_times(), *self._problems_of_what_it_takes()])
        return self

    def _problems_of_times(self) -> Iterator[Problem]:
        if self.until is not None and self.until <= self.start:
            times = f"until ({format_instant(self.until)}) is not after from ({format_instant(self.start)})"
            yield Problem(("until",), f"{times}, so the window ends before it begins. Check the dates and the zones")

    def _problems_of_what_it_takes(self) -> Iterator[Problem]:
        fields = {"nodeSelector": self.node_selector, "nodes": self.nodes, "resources": self.resources}
        stated = [name for name, value in fields.items() if value is not None]
        if not stated:
            yield Problem((), "spec does not say what it reserves. Add one of nodeSelector, nodes and resources")
        elif len(stated) > 1:
            yield Problem((stated[-1],), f"spec has {' and '.join(stated)}. Keep only one of them")
        elif self.node_selector == {}:
            # To Kubernetes an empty selector means every node, which a template that lost its value must not get.
            advice = "Name a label. For all nodes, name one that they all have, like kubernetes.io/os: linux"
            yield Problem(("nodeSelector",), f"nodeSelector is empty. {advice}")
        elif self.nodes == []:
            yield Problem(("nodes",), "nodes is empty. Name a node, or remove the Reservation")
        elif self.resources is not None and not any(parse_resources(self.resources).values()):
            yield Problem(("resources",), "resources holds nothing. Give an amount, like {nvidia.com/gpu: 8}")
        elif self.flavor and self.resources is None:
            yield Problem(("flavor",), "flavor goes only with resources. Remove it, or put its labels in nodeSelector")


def _only_true(value: object) -> None:
    if value != "true":
        raise ValueError('must be "true", in quotes. To keep `undrain` from this Reservation, remove the annotation')


class ReservationMetadata(PlatformMetadata):
    """The annotation `reconciler.gitops/drain` marks a Reservation that `drain` wrote."""

    annotations: Annotated[dict[str, str], checked_annotations({DRAIN_ANNOTATION: _only_true})] = Field(
        default_factory=dict
    )


class ReservationDocument(PlatformDocument):
    """Nodes or resources that are set aside for a time: for maintenance, or for some queues."""

    kind: Literal["Reservation"]
    metadata: ReservationMetadata
    spec: ReservationSpec
