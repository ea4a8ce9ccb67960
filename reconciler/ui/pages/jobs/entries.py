"""The entries of the list of jobs: what is live first, and then the newest. Many trials that fare alike share one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from reconciler.model.absence import why_no_start
from reconciler.model.phases import FINAL, Action, Phase
from reconciler.model.plan import Estimate, JobPlan, row_of
from reconciler.model.quantities import Resources
from reconciler.model.reasons import reason_text
from reconciler.model.records import Record
from reconciler.model.times import Instant, format_instant
from reconciler.model.users import user_of
from reconciler.reports.parts import next_pass
from reconciler.reports.schedules import schedule_cells
from reconciler.reports.status.records import MOST_TRIALS, since_of
from reconciler.reports.status.trials import result_text
from reconciler.reports.text import count
from reconciler.ui import addresses, wording
from reconciler.ui.history import Damaged, History
from reconciler.ui.reading import Reading

SCHEDULE, DAMAGED = "Schedule", "Damaged"
"""What stands in place of a phase for an entry that is no job."""
_LONGEST_WHY = 300
_LONGEST_TEXT = 2000


class Entry(NamedTuple):
    """A job, a schedule, a damaged record, or a group of jobs of one matrix or schedule."""

    id: str
    phase: str
    queue: str
    user: str
    labels: Mapping[str, str]
    since: Instant | None = None
    record: Record | None = None
    row: JobPlan | None = None
    """The plan's row, for a job that waits."""
    estimate: Estimate | None = None
    remark: str = ""
    """What the plan adds to its record's reason, or all that is said of an entry that is no job."""
    members: Sequence["Entry"] = ()
    """The jobs of a group."""
    parent: str = ""
    """The id of the matrix that it is a trial of."""

    @property
    def is_matrix(self) -> bool:
        return bool(self.members and self.parent == self.id)

    @property
    def address(self) -> str:
        if self.is_matrix and self.record is None:
            # A matrix has no page until a trial has a record.
            return self.members[0].address
        return addresses.matrix(self.id) if self.is_matrix else addresses.job(self.id)

    @property
    def kind(self) -> str:
        """A word or two for an entry that is not an ordinary job."""
        if self.members:
            return count(len(self.members), "trial" if self.is_matrix else "job")
        if self.record and self.record.submitted:
            return "session" if self.record.session else "outside Git"
        return ""

    @property
    def size(self) -> str:
        """What it asks for, in few words. For a group that is what its first job asks for."""
        requests: Resources = self.row.requests if self.row else row_of(self.record).requests if self.record else {}
        return wording.size(requests)

    @property
    def why(self) -> str:
        """Its reason as `status` words it, or else its result, and then what is to come."""
        record, text = self.record, ""
        if self.row:
            text = reason_text(self.row.reason, next_pass(self.row))
        elif record and self.members:
            text = ", ".join(sorted({each.record.reason for each in self.members if each.record} - {""}))
        elif record:
            text = reason_text(record.reason, record.message) or result_text(record)
        if len(text) > _LONGEST_WHY:
            text = f"{text[:_LONGEST_WHY].rpartition(' ')[0]} …"
        start = f"Expected start {format_instant(self.start)}" if self.start else ""
        return ". ".join(filter(None, (text, start, "" if self.members else self.remark)))

    @property
    def start(self) -> Instant | None:
        """When it is expected to start, if it waits and that is known."""
        return self.estimate.start if self.estimate else None

    @property
    def text(self) -> str:
        """What a search looks in: its id, queue, user and labels in lower case, each ending a line."""
        labels = (f"{key}={value}" for key, value in self.labels.items())
        return "\n".join((self.id, self.queue, self.user, *labels))[:_LONGEST_TEXT].lower() + "\n"


def live_entries(reading: Reading) -> list[Entry]:
    """The jobs that run, the newest first, and those that wait, the next first. Then schedules and damaged records."""
    plan, damaged = reading.plan, {each.job for each in reading.damaged}
    allocations = reading.decision.scheduler.allocations if reading.decision else ()
    is_enforced = not why_no_start(reading.forecast.absence)
    ends = {each.id: each.end for each in allocations if is_enforced and not each.terminating}
    jobs = []
    for record in reading.records.live.values():
        entry, row = entry_of(record), plan.jobs.get(record.id)
        if row and row.phase is record.phase is Phase.QUEUED:
            entry = entry._replace(row=row, estimate=plan.estimates.get(record.id))
        elif end := ends.get(record.id):
            entry = entry._replace(remark=f"Its time limit ends it at {format_instant(end)}")
        jobs.append(entry)
    specs = reading.decision.context.specs.jobs if reading.decision else {}
    for row in plan.jobs.values():
        if not (row.id in reading.records.live or row.id in reading.history.jobs or row.id in damaged):
            entry = Entry(row.id, row.phase, row.queue, row.user, {}, row=row, estimate=plan.estimates.get(row.id))
            spec = specs.get(row.id)
            jobs.append(entry._replace(labels=spec.labels, parent=spec.parent) if spec else entry)
    unreadable = [_damaged(each) for each in reading.damaged if each.job]
    return [*_grouped(sorted(jobs, key=_live_order)), *_schedules(reading), *unreadable]


def finished_entries(history: History) -> list[Entry]:
    """The index of the jobs that have ended, the newest first."""
    return _grouped(newest_first(history.jobs.values()))


def newest_first(records: Iterable[Record]) -> list[Entry]:
    return sorted(map(entry_of, records), key=lambda entry: (-(entry.since or 0), entry.id))


def entry_of(record: Record) -> Entry:
    user, since = user_of(record), since_of(record)
    return Entry(record.id, record.phase, record.queue, user, record.labels, since, record, parent=record.parent)


def _live_order(entry: Entry) -> tuple[int, float, int, str]:
    if entry.phase != Phase.QUEUED:
        return 0, -(entry.since or 0), 0, entry.id
    if entry.row and entry.row.action is Action.START:
        return 1, 0, 0, entry.id
    return 2, entry.start or inf, entry.estimate.position if entry.estimate else 0, entry.id


def _grouped(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, with one in place of many of the same matrix or schedule that are in the same phase."""
    keyed = [(_likeness(entry), entry) for entry in entries]
    alike: dict[tuple[str, ...], list[Entry]] = {}
    for key, entry in keyed:
        if key:
            alike.setdefault(key, []).append(entry)
    found = []
    for key, entry in keyed:
        members = alike.get(key, [])
        if len(members) <= MOST_TRIALS:
            found.append(entry)
        elif entry is members[0]:
            found.append(_group(key[0], members))
    return found


def _group(owner: str, members: Sequence[Entry]) -> Entry:
    """The entry for some jobs. It has only the queue, user and labels that all share, so it matches only if all do."""
    first = members[0]
    labels = set(first.labels.items()).intersection(*(each.labels.items() for each in members))
    return first._replace(
        id=owner,
        queue=first.queue if all(each.queue == first.queue for each in members) else "",
        user=first.user if all(each.user == first.user for each in members) else "",
        labels=dict(sorted(labels)),
        members=members,
    )


def _likeness(entry: Entry) -> tuple[str, ...]:
    """What the jobs of a group have in common, with the group's id first. It is empty for a job of no group."""
    schedule = entry.record.time_of if entry.record and entry.record.phase in FINAL else ""
    owner = schedule or entry.parent
    return (owner, entry.phase) if owner else ()


def _schedules(reading: Reading) -> Iterator[Entry]:
    why_not = why_no_start(reading.forecast.absence)
    planned = {row.id: row.record for row in reading.plan.schedules}
    for key, record in sorted({**planned, **reading.records.summary.schedules}.items()):
        _, cron, _, _, coming = schedule_cells(key, record, reading.now, why_not)
        yield Entry(key, SCHEDULE, record.queue, record.user, record.labels, remark=f"{cron}. Next time: {coming}")


def _damaged(file: Damaged) -> Entry:
    return Entry(file.job, DAMAGED, "", "", {}, remark=f"Its record, {file.path}, cannot be read")
