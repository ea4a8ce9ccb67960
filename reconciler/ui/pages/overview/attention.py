"""What needs a person: all that `status` lists, and what is broken, down, stuck or has just failed."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from reconciler.model.attention import concerns
from reconciler.model.clusters import called
from reconciler.model.phases import Phase, Reason
from reconciler.model.reasons import reason_text
from reconciler.model.records import Record
from reconciler.model.times import Instant, format_instant
from reconciler.reports.status.records import since_of
from reconciler.reports.text import count, rolled_up
from reconciler.ui import addresses
from reconciler.ui.capacity import node_uses
from reconciler.ui.pages.overview.recent import last_day
from reconciler.ui.reading import Reading

_STUCK = (
    Reason.UNSCHEDULABLE,
    Reason.BUDGET_EXCEEDED,
    Reason.KIND_NOT_SERVED,
    Reason.RUNTIME_UNKNOWN,
    Reason.UNCOUNTED_CLAIM,
    Reason.NAME_CONFLICT,
    Reason.ADOPTION_REFUSED,
    Reason.REFUSED,
    Reason.INTERNAL_ERROR,
)
"""The reasons to wait that no other job's end takes away."""
_HEADINGS = {"NodeUnreachable": "Node unreachable", "Disrupted": "Disrupted", "Quarantined": "In quarantine"}


class Item(NamedTuple):
    """One thing that needs attention."""

    tone: Literal["bad", "warn"]
    heading: str
    subject: str
    message: str
    address: str = ""
    """The subject's page, if it has one."""
    at: Instant | None = None
    """When it happened, where the message does not say."""


def attention(reading: Reading) -> list[Item]:
    """The index of what needs attention. The first of every kind comes before the second of any."""
    stuck = [reading.jobs[job_id] for job_id in sorted(reading.records.live)]
    stuck = [job for job in stuck if job.phase is Phase.QUEUED and job.reason in _STUCK]
    failed = [job for job in reading.cached(last_day) if job.phase in (Phase.FAILED, Phase.LOST)]
    found = (*_damage(reading), *_concerns(reading), *_cluster(reading), *_jobs(stuck), *_jobs(failed))
    by_heading: dict[str, list[Item]] = {}
    for item in (*found, *_mistakes(reading)):
        by_heading.setdefault(item.heading, []).append(item)
    ranked = [(rank, item) for items in by_heading.values() for rank, item in enumerate(items)]
    return [item for _, item in sorted(ranked, key=lambda pair: (pair[0], pair[1].tone != "bad"))]


def _damage(reading: Reading) -> Iterator[Item]:
    for each in reading.damaged:
        message = f"{each.path} on the status branch cannot be read. Revert the commit that changed it."
        yield Item("bad", "Damaged record", each.job or each.path, message)


def _concerns(reading: Reading) -> Iterator[Item]:
    nodes = {use.node.name for use in reading.cached(node_uses)}
    for each in concerns(reading.records):
        if each.kind == "Quarantined":
            address = addresses.node(each.subject) if each.subject in nodes else ""
        else:
            address = addresses.job(each.subject)
        tone: Literal["bad", "warn"] = "bad" if each.kind == "NodeUnreachable" else "warn"
        yield Item(tone, _HEADINGS[each.kind], each.subject, each.message, address)


def _cluster(reading: Reading) -> Iterator[Item]:
    if reading.decision:
        for key in sorted(reading.decision.context.snapshot.outages):
            yield Item("bad", "Out of reach", called(key), "Its jobs and nodes are not known, and no job starts in it.")
    for use in reading.cached(node_uses):
        if use.node.down_since is not None:
            message = f"It has not been ready since {format_instant(use.node.down_since)}."
            yield Item("bad", "Node down", use.node.name, message, addresses.node(use.node.name))


def _jobs(jobs: list[Record]) -> Iterator[Item]:
    """An item for each job, or for the trials of a matrix that fare alike."""
    alike: dict[tuple[str, Phase, str], list[Record]] = {}
    for job in jobs:
        alike.setdefault((job.parent or job.id, job.phase, job.reason), []).append(job)
    for (name, phase, _), (job, *others) in alike.items():
        item = Item("bad", phase.value, job.id, reason_text(job.reason, job.message), addresses.job(job.id))
        if phase is Phase.QUEUED:
            item = item._replace(tone="warn", heading="Cannot start")
        else:
            item = item._replace(at=since_of(job))
        if others:
            item = item._replace(subject=f"{name} ({count(1 + len(others), 'trial')})", address=addresses.matrix(name))
        yield item


def _mistakes(reading: Reading) -> Iterator[Item]:
    said = {each.message for each in concerns(reading.records)}
    for each in rolled_up([each for each in reading.records.summary.diagnostics if each.message not in said]):
        if each.severity == "error":
            yield Item("bad", "Spec error", f"{each.file}:{each.line}", each.message)
        else:
            yield Item("warn", "Spec warning", f"{each.file}:{each.line}", each.message)
