"""Types and parsers for the values that several documents share.

A native manifest's annotation goes through the same parser as the field of a Job. A parser raises ValueError with the
rest of a sentence that starts with the field's name.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, WithJsonSchema

from reconciler.model.jobs import PRIORITIES
from reconciler.model.objects import HOSTNAME_LABEL, SIMULATE_RESULT, SIMULATE_RUNTIME, SIMULATE_SUBMIT
from reconciler.model.times import LAST_INSTANT, parse_duration
from reconciler.model.topology import MAX_LEVELS
from reconciler.model.users import MAX_USER, user_name
from reconciler.specs.names import Rules, as_text, is_dns_label, is_job_name, is_key
from reconciler.specs.problems import Problem, closest, hint, quoted, refuse

API_VERSION = "reconciler.gitops/v1"
MAX_REPLICAS = 10_000
MAX_RETRIES = 100
MAX_FLAVORS = 64
_LARGEST = 1_000_000_000

ApiVersion = Literal["reconciler.gitops/v1"]
JobState = Literal["active", "held", "paused", "stopped"]
When = Literal["succeeded", "finished"]
_LIKE_A_TIME = "Write it like 2027-01-12T09:00:00Z, or 2027-01-12T10:00:00+01:00"


def _whole(value: object) -> int | None:
    """The value as a whole number, or None if it is none or is too large."""
    text = str(value) if isinstance(value, str | int) else ""
    return int(text) if re.fullmatch(r"-?[0-9]{1,10}", text) and abs(int(text)) <= _LARGEST else None


def parse_priority(value: object) -> int:
    """The number for a priority that is given by name or by number."""
    word = value.lower() if isinstance(value, str) else ""
    priority = PRIORITIES.get(word, _whole(value))
    if priority is None:
        if match := closest(word, PRIORITIES):
            raise ValueError(f'{quoted(value)} is unknown. Did you mean "{match}"?')
        raise ValueError(f"must be one of {', '.join(PRIORITIES)}, or a whole number within ±{_LARGEST}")
    return priority


def _duration(value: object) -> int:
    """A duration in seconds."""
    try:
        return parse_duration(value if isinstance(value, str) else "")
    except ValueError:
        raise ValueError("is not a duration. Write it with a unit, like 90s, 30m, 1h30m or 2d") from None


def _duration_or_never(value: object) -> int | None:
    if isinstance(value, str) and value.strip().lower() == "never":
        return None
    try:
        return _duration(value)
    except ValueError as error:
        raise ValueError(f"{error}, or write never") from None


def parse_zoned_time(value: object) -> int:
    """The instant of a time that says which zone it is in. A guess at the zone could be hours out."""
    if not isinstance(value, str):
        raise ValueError(f"is not a time. {_LIKE_A_TIME}")
    try:
        moment = datetime.fromisoformat(value.strip().upper().replace(" UTC", "Z"))
    except ValueError:
        raise ValueError(
            f"{quoted(value)} is not a date and time with a zone as Z or an offset. {_LIKE_A_TIME}"
        ) from None
    if moment.tzinfo is None:
        lacks = "no time zone" if ":" in value else "no time of day and no time zone"
        raise ValueError(f"{quoted(value)} has {lacks}. {_LIKE_A_TIME}")
    if not 0 <= moment.timestamp() <= LAST_INSTANT:
        raise ValueError(f"{quoted(value)} is not within the years 1970 to 9999. {_LIKE_A_TIME}")
    return int(moment.timestamp())


def parse_time_limit(value: object) -> int:
    if not (seconds := _duration(value)):
        raise ValueError("must be longer than 0s")
    return seconds


def parse_label_key(value: object) -> str:
    if not (isinstance(value, str) and is_key(value)):
        raise ValueError("must be the key of a node label, like topology.kubernetes.io/zone")
    return value


def parse_levels(value: object) -> tuple[str, ...]:
    """The node labels in a text like `example.com/rack, example.com/block`."""
    labels = tuple(label.strip() for label in str(value).split(",", MAX_LEVELS))
    if len(labels) > MAX_LEVELS or not (isinstance(value, str) and all(map(is_key, labels))):
        raise ValueError(
            f"must be up to {MAX_LEVELS} node labels joined by commas, like example.com/rack, example.com/block"
        )
    for _, message in misplaced_levels(labels):
        raise ValueError(message)
    return labels


def misplaced_levels(labels: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The position and the message for each level that is named twice, or that cannot be coarser than another."""
    for index, label in enumerate(labels):
        if label in labels[:index]:
            yield index, f"names the level {label} twice. Remove one"
        elif index and label == HOSTNAME_LABEL:
            yield index, f"must go from the finest level to the coarsest. Put {label} first"


def parse_user(value: object) -> str:
    """A user's name. A number counts as its digits, since some sites know their users by one."""
    text = str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""
    if len(text) > MAX_USER or not (name := user_name(text)):
        raise ValueError(f"must be a name of 1 to {MAX_USER} characters, like the user's name in Git")
    return name


def parse_after(value: object) -> list[tuple[str, str]]:
    """The name and condition of each dependency in a text like `prepare, sweep:finished`."""
    pairs = [(name, when or "succeeded") for name, _, when in (p.strip().partition(":") for p in str(value).split(","))]
    if not all(is_job_name(name) and when in get_args(When) for name, when in pairs):
        raise ValueError("must be job names joined by commas, like prepare, sweep:finished")
    return pairs


def parse_flavors(value: object) -> tuple[str, ...]:
    """The names in a text like `h100, a100`."""
    names = tuple(name.strip() for name in as_text(value).split(",", MAX_FLAVORS))
    if len(names) > MAX_FLAVORS:
        raise ValueError(f"must have at most {MAX_FLAVORS} names")
    if not isinstance(value, str | int) or not all(map(is_dns_label, names)):
        raise ValueError("must be flavor names joined by commas, like h100, a100")
    if twice := next((name for index, name in enumerate(names) if name in names[:index]), None):
        raise ValueError(f'lists flavor "{twice}" twice. Remove one')
    return names


def refuse_repeated_flavors(names: Sequence[str]) -> None:
    """Raise Invalid if a list of flavors has a name twice."""
    repeats = ((index, name) for index, name in enumerate(names) if name in names[:index])
    refuse(Problem((index,), f'flavor "{name}" is listed twice. Remove one') for index, name in repeats)


def _one_of(*choices: str) -> Callable[[object], object]:
    """A parser that takes only these words."""

    def parse(value: object) -> object:
        if as_text(value) not in choices:
            raise ValueError(f"cannot be {quoted(value)}. {hint(str(value), choices)}")
        return value

    return parse


def _whole_within(least: int, most: int) -> Callable[[object], int]:
    """A parser that takes only the whole numbers from `least` to `most`."""

    def parse(value: object) -> int:
        number = _whole(value)
        if number is None or not least <= number <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return number

    return parse


parse_run = _whole_within(1, _LARGEST)
parse_retries = _whole_within(0, MAX_RETRIES)
parse_state = _one_of(*get_args(JobState))
parse_flag = _one_of("true", "false")

SIMULATE: Rules = {
    SIMULATE_SUBMIT: _duration,
    SIMULATE_RUNTIME: _duration,
    SIMULATE_RESULT: _one_of("succeeded", "failed"),
}
"""The annotations that script a job in the simulated cluster."""

_ANY_CASE = "|".join("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in name) for name in PRIORITIES)

Priority = Annotated[
    int,
    BeforeValidator(parse_priority),
    WithJsonSchema({"type": ["string", "integer"], "pattern": f"^({_ANY_CASE}|-?[0-9]+)$", "examples": [*PRIORITIES]}),
]
Run = Annotated[int, BeforeValidator(parse_run), WithJsonSchema({"type": "integer", "minimum": 1, "maximum": _LARGEST})]
Duration = Annotated[int, BeforeValidator(_duration), WithJsonSchema({"type": "string", "examples": ["1h30m", "2d"]})]
DurationOrNever = Annotated[
    int | None, BeforeValidator(_duration_or_never), WithJsonSchema({"type": "string", "examples": ["2h", "never"]})
]
ZonedTime = Annotated[
    int, BeforeValidator(parse_zoned_time), WithJsonSchema({"type": "string", "examples": ["2027-01-12T09:00:00Z"]})
]
TimeLimit = Annotated[int, BeforeValidator(parse_time_limit), WithJsonSchema({"type": "string", "examples": ["2h"]})]
LabelKey = Annotated[str, BeforeValidator(parse_label_key)]
User = Annotated[
    str,
    BeforeValidator(parse_user),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_USER}),
]
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
"""A scalar that stays the text that was typed. Other tools read `3.10` as a number, so the schema takes those too."""
