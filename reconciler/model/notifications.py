"""Who is told what about a job, and the notifications that wait to be sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from reconciler.model.times import Instant

Event = Literal["failed", "succeeded", "started", "evicted"]
DEFAULT_EVENTS: tuple[Event, ...] = ("failed", "succeeded")
State = Literal["pending", "success", "failure", "error"]
"""How a job stands, in the words of a commit status. `error` is an end that is neither a success nor a failure."""
PULL_REQUEST = "pull-request"
"""The receiver that stands for the request which merged the job. Any job may name it."""


@dataclass(frozen=True, slots=True)
class Notify:
    """What a job's own `notify` says. None leaves a field to its queue. It is stored in the record and the stamp."""

    events: tuple[Event, ...] | None = None
    to: tuple[str, ...] | None = None


def completed(own: Notify | None, default_events: tuple[Event, ...], listed: tuple[str, ...]) -> Notify | None:
    """A job's `notify` with its queue's defaults filled in, or None if neither says anything.

    A receiver that the queue does not list is left out here too, since a job from outside Git is never compiled.
    """
    if own is None:
        return Notify(default_events, listed) if listed else None
    to = listed if own.to is None else tuple(name for name in own.to if name in listed or name == PULL_REQUEST)
    if own.events is not None:
        return Notify(own.events, to)
    return Notify(default_events or (DEFAULT_EVENTS if own.to else ()), to)


@dataclass(frozen=True, slots=True)
class Message:
    """What a notification says, as plain text that each receiver still has to escape. It is stored in its `Notice`."""

    subject: str
    """The id of the job or the matrix. It is empty in a message about notifications that were left out."""
    state: State
    headline: str
    """The rest of a sentence that starts with the subject, such as `failed`."""
    details: tuple[str, ...] = ()
    command: str = ""
    """The command that tells more."""
    commit: str = ""
    """The commit that asked for the run."""
    attempt: int = 0
    """The number of the attempt, unless the message is about an end."""
    schedule: str = ""
    """The id of the schedule that the subject is a time of."""

    @property
    def topic(self) -> str:
        """What it is the latest news of. The times of a schedule share one commit status and one line of a comment."""
        return self.schedule or self.subject

    @property
    def title(self) -> str:
        return f"{self.subject} {self.headline}".strip()


@dataclass(frozen=True, slots=True)
class Notice:
    """A message that some receivers may not have had yet. It is stored in the `Outbox`."""

    key: str
    """A hash by which receipts name it."""
    at: Instant
    to: tuple[str, ...]
    message: Message
    left_out: int = 0
    """How many notices it stands for that were given up."""


@dataclass(frozen=True, slots=True)
class OpenMatrix:
    """A matrix whose summary is still to come. It is stored in the `Outbox`."""

    trials: tuple[str, ...]
    """The ids of its trials. Finished records are found only by name, and the matrix's file may be gone by its end."""
    has_started: bool = False


@dataclass(frozen=True, slots=True)
class Outbox:
    """What is still to be told. It is one file on the status branch, written by the commits that record the events."""

    notices: tuple[Notice, ...] = ()
    """Oldest first."""
    matrices: Mapping[str, OpenMatrix] = field(default_factory=dict)
    """By id."""
