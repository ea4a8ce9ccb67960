"""How old the snapshot is that an answer from Git alone rests on."""

from typing import Any, NamedTuple

from reconciler.model.times import Instant, format_duration, format_instant


class Age(NamedTuple):
    taken_at: Instant
    seconds: int


def age_json(age: Age | None) -> dict[str, Any]:
    return {"snapshot": age and {"takenAt": format_instant(age.taken_at), "ageSeconds": age.seconds}}


def age_text(age: Age) -> str:
    return f"The cluster is as it was recorded {format_duration(age.seconds)} ago, at {format_instant(age.taken_at)}."
