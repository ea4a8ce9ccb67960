"""Reads a pod's result from the termination messages of its containers.

A message may hold anything, a secret too. So only a flat map of numbers is taken, and a note never quotes any of it.
"""

import json
import math
import re
from typing import NamedTuple

from reconciler.model.objects import Manifest, dig
from reconciler.model.results import MAX_NAME_LENGTH, MAX_NUMBERS

_NAME = re.compile(rf"[\w./@:%()+ -]{{1,{MAX_NAME_LENGTH}}}")
_OWN_ENDS = ("Completed", "Error", "OOMKilled")
"""With any other reason the program never ran, and the message is the container runtime's."""
_LARGEST_EXACT = 2**53


class Reported(NamedTuple):
    """The numbers of a pod, and what was left out of them."""

    numbers: tuple[tuple[str, int | float], ...] = ()
    note: str = ""


def reported_by(pod: Manifest) -> Reported:
    """Returns what a pod's containers have written. Where two have the same name for a number, the first counts."""
    ended = {
        each.get("name"): dig(each, "state", "terminated") for each in dig(pod, "status", "containerStatuses") or ()
    }
    numbers: dict[str, int | float] = {}
    note = ""
    for container in pod["spec"].get("containers") or ():
        state = ended.get(container.get("name"))
        if state and (text := _written(container, state)):
            found = _parsed(text)
            numbers, note = dict(found.numbers) | numbers, note or found.note
    return Reported(tuple(sorted(numbers.items())), note)


def _written(container: Manifest, state: Manifest) -> str:
    """Returns the message of a container that has ended, unless that may be the end of its log or the runtime's."""
    may_be_its_log = container.get("terminationMessagePolicy") == "FallbackToLogsOnError" and state.get("exitCode")
    is_own = state.get("reason", "Completed") in _OWN_ENDS and not may_be_its_log
    return str(state.get("message") or "").strip() if is_own else ""


def _parsed(text: str) -> Reported:
    try:
        # This parser reads the NaN that Python writes for a loss which has diverged.
        value = json.loads(text.encode())
    except (ValueError, RecursionError):
        return Reported(note="it is not JSON, or it was cut off at the size that Kubernetes keeps")
    if not isinstance(value, dict) or any(type(number) not in (int, float) for number in value.values()):
        return Reported(note="it is not a flat map of numbers")
    if len(value) > MAX_NUMBERS:
        return Reported(note=f"it has more than {MAX_NUMBERS} numbers")
    if not all(map(_NAME.fullmatch, value)):
        return Reported(note=f"a name in it has an unusual character, or more than {MAX_NAME_LENGTH} characters")
    numbers = ((name, _storable(number)) for name, number in value.items())
    finite = tuple((name, number) for name, number in numbers if math.isfinite(number))
    return Reported(finite, "" if len(finite) == len(value) else "some of its numbers are NaN or infinite")


def _storable(number: int | float) -> int | float:
    """Returns a whole number that a reader of JSON could not hold exactly as a fraction, which may be infinite."""
    return number if abs(number) <= _LARGEST_EXACT else float(str(number))
