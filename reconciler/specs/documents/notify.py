"""The `notify` of a Job and of a Queue, and the two annotations that stand for it on a native manifest.

The docstrings and descriptions of the models here are published in the JSON Schema.
"""

from typing import Annotated, cast, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema

from reconciler.model.notifications import Event, Notify
from reconciler.model.objects import PREFIX
from reconciler.specs.names import Rules, as_text, is_dns_label
from reconciler.specs.problems import hint, quoted
from reconciler.specs.validation import Model

EVENTS_ANNOTATION = PREFIX + "notify-events"
TO_ANNOTATION = PREFIX + "notify-to"
MAX_RECEIVERS = 16


def _event(value: object) -> Event:
    if not isinstance(value, str):
        raise ValueError(f"must be the name of an event. {hint('', get_args(Event))}")
    if value not in get_args(Event):
        raise ValueError(f"has the unknown event {quoted(value)}. {hint(str(value), get_args(Event))}")
    return cast(Event, value)


def _receiver(value: object) -> str:
    """A receiver's name. The error does not quote it, since the likely mistake is an address with a token in it."""
    if not is_dns_label(value):
        raise ValueError(
            "must name receivers in lower-case letters, digits and dashes, like team-chat. "
            "An address belongs in the key notify-NAME of the reconciler's Secret"
        )
    return cast(str, value)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _words(value: object) -> list[str]:
    """The words of an annotation like `failed, succeeded`. An empty one has none."""
    text = as_text(value).strip()
    words = [word.strip() for word in text.split(",", MAX_RECEIVERS)] if text else []
    if len(words) > MAX_RECEIVERS:
        raise ValueError(f"must have at most {MAX_RECEIVERS} names")
    return words


def parse_events(value: object) -> tuple[Event, ...]:
    return tuple(dict.fromkeys(map(_event, _words(value))))


def parse_receivers(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_receiver, _words(value))))


NOTIFY_ANNOTATIONS: Rules = {EVENTS_ANNOTATION: parse_events, TO_ANNOTATION: parse_receivers}

_Receiver = Annotated[
    str, BeforeValidator(_receiver), WithJsonSchema({"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"})
]
_Events = Annotated[
    list[Annotated[Event, BeforeValidator(_event)]],
    Field(max_length=MAX_RECEIVERS),
    BeforeValidator(_as_list, Event | list[Event]),
]
_Receivers = Annotated[
    list[_Receiver], Field(max_length=MAX_RECEIVERS), BeforeValidator(_as_list, _Receiver | list[_Receiver])
]


class NotifySpec(Model):
    """Who is told what. A job takes a field that it leaves out from its queue, and a queue from its parent."""

    events: _Events | None = Field(None, description="Default: [failed, succeeded].")
    to: _Receivers | None = Field(
        None, description="Names of receivers. A job may name those that its queue lists, and pull-request."
    )

    def stated(self) -> Notify:
        """The fields as the model has them, with each name once."""
        return Notify(
            events=None if self.events is None else tuple(dict.fromkeys(self.events)),
            to=None if self.to is None else tuple(dict.fromkeys(self.to)),
        )
