"""The attempts that went wrong on each node. A quarantine uses up a node's own list, so the jobs' records tell."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from reconciler.model.phases import NodeFault
from reconciler.model.reasons import reason_text
from reconciler.model.records import Record
from reconciler.planning.nodes.quarantine import FAULT_WORDS
from reconciler.ui.history import History
from reconciler.ui.reading import Reading


class Harm(NamedTuple):
    """An attempt that went wrong on a node, which may or may not be the node's fault."""

    at: int
    job: str
    queue: str
    user: str
    fault: NodeFault
    why: str

    @property
    def what(self) -> str:
        return FAULT_WORDS[self.fault]


def harm_on(node: str, reading: Reading) -> list[Harm]:
    """What went wrong on a node, the latest first."""
    found = (*reading.cached(_of_live).get(node, ()), *reading.history.cached(_of_finished).get(node, ()))
    return sorted(found, reverse=True)


def _of_live(reading: Reading) -> Mapping[str, list[Harm]]:
    return _by_node(reading.records.live.values())


def _of_finished(history: History) -> Mapping[str, list[Harm]]:
    return _by_node(history.jobs.values())


def _by_node(records: Iterable[Record]) -> Mapping[str, list[Harm]]:
    found: dict[str, list[Harm]] = {}
    for record in records:
        for attempt in record.attempts:
            if attempt.blame:
                at, why = attempt.end or attempt.start, reason_text(attempt.reason, attempt.message)
                harm = Harm(at, record.id, attempt.queue, attempt.user, attempt.blame.fault, why)
                for node in attempt.blame.nodes:
                    found.setdefault(node, []).append(harm)
    return found
