"""What is wrong with a node, whom that has hurt, and what a person can do about it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.model.clusters import called, cluster_key, unqualified
from reconciler.model.node_health import NodeRecord, describe_quarantine
from reconciler.model.objects import OUT_OF_SERVICE_TAINT
from reconciler.model.occupancy import NodeJobs
from reconciler.model.phases import NodeFault, Reason
from reconciler.model.times import format_instant
from reconciler.planning.nodes.quarantine import SUSPECTED_FOR
from reconciler.reports.status.nodes import NodeUse
from reconciler.reports.status.occupancy import verdict
from reconciler.reports.text import count
from reconciler.scheduling.placement.node_conditions import condition_of
from reconciler.ui.pages.nodes.harm import harm_on
from reconciler.ui.reading import Reading

_DOWN, _QUARANTINED, _CORDONED = "Down", "In quarantine", "Cordoned"
_WORST_FIRST = (_DOWN, _QUARANTINED, "Failing jobs", "Tainted", _CORDONED, "Draining", "Drained")


class Trouble(NamedTuple):
    """One thing that is the matter with a node."""

    heading: str
    tone: str
    cause: str
    hurt: Sequence[str] = ()
    """The ids of the jobs that it has hurt."""
    blocks: bool = False
    """A job cannot go on until there is proof that the node is off."""

    @property
    def rank(self) -> tuple[int, bool]:
        return _WORST_FIRST.index(self.heading), not self.blocks


class Action(NamedTuple):
    """Something to copy, with what it does."""

    purpose: str
    words: Sequence[str]
    """The words of a command. With none, `line` is for a spec."""
    line: str = ""


def troubles_of(use: NodeUse, held: NodeJobs, reading: Reading) -> list[Trouble]:
    """All that is the matter with a node, the worst first."""
    found = [*_condition(held, reading), *_failures(use, reading)]
    if held.state in ("draining", "drained"):
        cause = " ".join(line.strip() for line in verdict(held, reading.now))
        found.append(Trouble(held.state.capitalize(), "info", cause))
    return sorted(found, key=lambda each: each.rank)


def _condition(held: NodeJobs, reading: Reading) -> Iterator[Trouble]:
    node = held.node
    conditions = list(dict.fromkeys(filter(None, map(condition_of, node.taints))))
    if node.down_since is not None:
        harm = (each for each in harm_on(node.name, reading) if each.fault is NodeFault.LOST)
        hurt = _distinct((*(job.id for job in held.jobs), *(each.job for each in harm if each.at >= node.down_since)))
        waiting = (reading.records.live.get(job_id) for job_id in hurt)
        blocks = bool(held.jobs) or any(job and job.reason == Reason.NODE_UNREACHABLE for job in waiting)
        cause = f"It has not been ready since {format_instant(node.down_since)}."
        cause += f" It is {', '.join(conditions)}." if conditions else ""
        is_off = any(taint.key == OUT_OF_SERVICE_TAINT for taint in node.taints)
        if blocks and not is_off:
            cause += " Its jobs may still be running there."
        yield Trouble(_DOWN, "bad", cause, hurt, blocks and not is_off)
    elif not node.usable:
        yield Trouble(_CORDONED, "warn", "It is cordoned, so no job starts there. Those that are on it go on.")
    elif conditions:
        yield Trouble("Tainted", "warn", f"Its taints say that it is {', '.join(conditions)}.")


def _failures(use: NodeUse, reading: Reading) -> Iterator[Trouble]:
    name = use.node.name
    record = reading.records.summary.nodes.get(name, NodeRecord())
    if record.quarantine and record.quarantine.until > reading.now:
        since = max(record.released, record.quarantine.since - SUSPECTED_FOR)
        harm = (each for each in harm_on(name, reading) if each.at >= since)
        # A crash may be the program's own fault, so it is put down to the node only if the quarantine does that.
        why = record.quarantine.why
        hurt = _distinct(each.job for each in harm if each.fault is not NodeFault.CRASH or each.what in why)
        if use.quarantine:
            yield Trouble(_QUARANTINED, "warn", describe_quarantine(name, use.quarantine), hurt)
        else:
            cause = f"{why}. Its quarantine is suspended, as the cluster cannot spare it."
            yield Trouble("Failing jobs", "warn", cause, hurt)
    elif record.failures:
        cause = f"{count(len(record.failures), 'attempt')} failed on it lately. It still gets jobs."
        yield Trouble("Failing jobs", "warn", cause, _distinct(each.job for each in reversed(record.failures)))


def _distinct(ids: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(ids))


def actions_for(use: NodeUse, held: NodeJobs, troubles: Sequence[Trouble]) -> list[Action]:
    """What can be done with a node, the most pressing first."""
    name, own_name, headings = use.node.name, unqualified(use.node.name), {each.heading for each in troubles}
    where = f", in {called(cluster_key(name))}" if cluster_key(name) else ""
    actions = []
    if any(each.blocks for each in troubles):
        taint = ("kubectl", "taint", "node", own_name, f"{OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute")
        purpose = f"Only once you are sure that it is off, or its jobs may run twice. This lets them go on{where}:"
        actions.append(Action(purpose, taint))
    if any(each.is_drain for each in use.reservations):
        actions.append(Action("End its drain, and give it back to the jobs:", ("reconciler", "undrain", name)))
    if _CORDONED in headings:
        actions.append(Action(f"Let pods start there again{where}:", ("kubectl", "uncordon", own_name)))
    if not any(each.is_drain for each in use.reservations):
        actions.append(
            Action("Keep new jobs off it until `undrain`. This evicts nothing:", ("reconciler", "drain", name))
        )
    if held.jobs and _DOWN not in headings:
        preview = ("reconciler", "drain", name, "--by", "4h", "--dry-run")
        actions.append(Action("See what it would cost to have it empty in four hours:", preview))
    if _QUARANTINED in headings:
        purpose = "The quarantine ends by itself. To lift it now, with every other in its cluster, commit this in the "
        actions.append(Action(purpose + "Cluster's `spec`. Take it out again afterwards:", (), "quarantine: false"))
        # Deleting a Node ends its pods, and counts as proof that it is off.
        if not (held.jobs or held.unknown or _DOWN in headings):
            purpose = f"To lift it for this node alone, delete the Node{where}. Its pods go with it, and it returns "
            actions.append(Action(purpose + "only when its kubelet restarts:", ("kubectl", "delete", "node", own_name)))
    return actions
