"""What a replay of the records has to assume or leave out, in the words that users read."""

from collections.abc import Iterable, Mapping
from enum import Enum

from reconciler.model.recorded_jobs import Assumption

_NAMED = 3


class Assumed(Enum):
    """Each kind of gap, with its code and the words that follow a number of jobs."""

    FROM_SPEC = "fromSpec", "recorded by an earlier release: priority, limits and dependencies are as in today's spec"
    DEFAULTS = (
        "defaults",
        "recorded by an earlier release, with no spec today: normal priority, preemptible, one queue, no dependencies",
    )
    EQUAL_PODS = "equalPods", "with no recorded pod shapes: what was held is split into equal pods that fit any node"
    NO_SUBMIT = "noSubmit", "with no recorded arrival: taken to have come when the first attempt started"
    RUN_TIME_AS_LIMIT = "runTimeAsLimit", "with no recorded time limit, where one is needed: the run time stands in"
    RESIZED = "resized", "whose size or queue changed while running: played as at the start"
    UNFINISHED = "unfinished", "with no end yet, so no known run time: played until the time limit or the replay's end"
    WITHDRAWN = "withdrawn", "stopped while waiting, so with no known run time: played until that stop at the latest"
    BLOCKED = "blocked", "still waiting for something other than room, such as a fix: kept waiting"
    NODES_GONE = "nodesGone", "that ran on nodes which the snapshot no longer has: played on the others"
    NODES_DOWN = "nodesDown", "that ran on nodes which are now down or cordoned: those nodes count as usable throughout"
    NO_SIZE = "noSize", "left out: never started, and no size was recorded"
    NO_END = "noEnd", "left out: stopped or skipped before any start, at a time that was not recorded"
    DAMAGED = "damaged", "left out: the record is damaged"

    def __init__(self, code: str, text: str) -> None:
        self.code, self.text = code, text


def summed_up(concerned: Mapping[Assumed, Iterable[str]]) -> list[Assumption]:
    """One assumption for each kind that concerns some job, given the ids of those jobs."""
    found = []
    for kind in Assumed:
        if ids := sorted(concerned.get(kind, ())):
            found.append(Assumption(kind.code, len(ids), kind.text, tuple(dict.fromkeys(ids))[:_NAMED]))
    return found
