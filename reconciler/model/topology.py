"""Topology: the node labels, such as a rack and a block, by which a job asks for pods that are close together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from reconciler.model.diagnostics import first_few
from reconciler.model.objects import HOSTNAME_LABEL

MAX_LEVELS = 16
_DOMAINS_NAMED = 4

Level = tuple[str, ...]
"""A level's own node label, and then those of the coarser levels.

A domain is the nodes that agree in all of them, since the names of racks repeat across blocks.
"""

Domain = Mapping[str, str]
"""The values that a domain's nodes have of its level's labels, the coarsest first."""


@dataclass(frozen=True, slots=True)
class Topology:
    """What a job asks for all its pods, or a role for its own. That of a role is stored in the snapshot."""

    required: str = ""
    """The label of the level at which one domain must hold the pods."""
    preferred: tuple[str, ...] = ()
    """The labels of the levels at which one domain should hold them, the finest first."""
    climbs: bool = False
    """The flavor's coarser levels are tried after the preferred one, as they are for Kueue's annotation."""
    task: str = ""
    """The task whose template states it, if it is a role's. The roles that are made of one task keep it together."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that it names, the finest first."""
        return tuple(dict.fromkeys(filter(None, (*self.preferred, self.required))))


@dataclass(frozen=True, slots=True)
class BrokenRule:
    """A rule of topology that a job's manifest states, and that cannot be kept. It is stored in the snapshot."""

    message: str
    is_required: bool
    """The job does not start with it. Otherwise it is only a preference, which is dropped."""
    line: Annotated[int, Field(exclude=True)] = field(default=0, compare=False)
    """The line that states it, or 0 if the job's own file does not."""


def domain_at(level: Level, labels: Mapping[str, str]) -> Domain | None:
    """The domain of a node with these labels. None if it lacks the level's own label, as it is then in no domain."""
    return {label: labels[label] for label in reversed(level) if label in labels} if level[0] in labels else None


def named_level(levels: Sequence[Level]) -> Level:
    """The level whose domains are named to people: the finest of these that is above single nodes, if there is one."""
    return next((level for level in levels if level[0] != HOSTNAME_LABEL), levels[0])


def path_of(domain: Domain) -> str:
    """A domain's name, such as `block-1/rack-2`."""
    return "/".join(domain.values())


def describe_domains(domains: Sequence[Domain]) -> str:
    """Domains in words, each after its level's label: `example.com/rack block-1/rack-2, block-1/rack-3`."""
    by_label: dict[str, list[str]] = {}
    for domain in domains:
        by_label.setdefault(list(domain)[-1], []).append(path_of(domain))
    return " and ".join(f"{label} {first_few(paths, _DOMAINS_NAMED)}" for label, paths in by_label.items())
