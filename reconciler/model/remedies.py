"""A remedy: a change to a waiting job that was tried on the scheduler, and that brings its start forward."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from reconciler.model.money import Cost
from reconciler.model.objects import Ref
from reconciler.model.times import Duration, Instant

RemedyKind = Literal["timeLimit", "resume", "flavor", "queue"]


class Settings(NamedTuple):
    """New values for some of a job's fields. Those that are left out stay as they are."""

    time_limit: Duration | None = None
    total_time: Duration | None = None
    flavors: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()


class Edit(NamedTuple):
    """One field to set, in a job's document or on its workload."""

    path: tuple[str, ...]
    value: str | tuple[str, ...]
    line: int | None = None
    """The line of the field or, if it has to be added, of the nearest key above it. None for a workload."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Remedy:
    """One change, with the start that it gives and with what it costs."""

    kind: RemedyKind
    settings: Settings
    edits: tuple[Edit, ...]
    """All of them are to be made."""
    start: Instant
    queue: str
    flavor: str
    """The queue and the flavor that it would start in."""
    time_limit: Duration | None
    """The limit of that attempt."""
    new_id: str = ""
    """The id that it would have, if the queue is of another namespace."""
    new_cluster: str = ""
    """The cluster that it would run in, if that is another."""
    evicts: tuple[str, ...] = ()
    """The ids of the jobs that would be evicted for it, or for its matrix, up to that start."""
    is_opportunistic: bool = False
    """It would start in a gap that it does not fit, so it may be evicted at any time."""
    price: Cost | None = None
    """The most that the attempt can cost. None if there are no prices, or it has no time limit."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Remedies:
    """What would start one waiting job sooner. Each remedy was tried alone."""

    id: str
    found: Sequence[Remedy] = ()
    """The earliest start first."""
    not_tried: Sequence[str] = ()
    """What was left out, and why."""
    file: str = ""
    """The file to edit, if Git declares the job."""
    workload: Ref | None = None
    """The object to edit, if it was submitted outside Git."""
    cluster: str = ""
    """The key of that object's cluster."""
    time_limit: Duration | None = None
    """Its limit as things are."""
    resumes: bool = False
    """It has `resume` already."""
    shared_with: str = ""
    """The id of the matrix or the schedule whose other jobs an edit reaches too."""
