"""`status`: the records, and what the stored snapshot says of the jobs that wait. From Git alone."""

import re
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from reconciler.analysis.forecast import forecast
from reconciler.commands.shared.absence import absence_of, without_starts
from reconciler.commands.shared.offline import NoSnapshot, decide_offline, finished_records
from reconciler.commands.shared.polling import Polling
from reconciler.commands.shared.queue_choice import QueueChoice
from reconciler.commands.shared.result_order import ResultOrder
from reconciler.commands.shared.trial_values import values_of
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.errors import BadRecords, UsageError
from reconciler.model.phases import Phase
from reconciler.model.records import Record, Status
from reconciler.model.schedules import ScheduleRecord
from reconciler.model.times import MINUTE
from reconciler.model.users import user_key, user_name, user_of
from reconciler.reports.status.records import Forecast
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.wiring import open_records, wall_clock

_TERM = re.compile(r"\s*([\w./-]+)\s*(?:==?\s*([\w.-]*)\s*)?")


class Choice(NamedTuple):
    """Which jobs to show, and in what order. A job must match every field that is not empty."""

    labels: Iterable[str] = ()
    queues: Collection[str] = ()
    phases: Collection[Phase] = ()
    users: Collection[str] = ()
    mine: bool = False
    """The user who commits in this clone is among `users`."""
    order: ResultOrder | None = None


_ALL = Choice()


def read_status(repo: str, ref: str | None, *, simulated: bool, choice: Choice = _ALL) -> tuple[Status, Forecast]:
    """The chosen records, and a forecast if one of those jobs waits."""
    with open_records(repo, ref, simulated=simulated) as (source, store, simulated):
        return _status(source, store, choice, simulated=simulated)


def watch_status(repo: str, ref: str | None, *, simulated: bool, choice: Choice) -> Iterator[tuple[Status, Forecast]]:
    """The same at once, and again whenever the specs or the records have changed, or a minute has passed."""
    with open_records(repo, ref, simulated=simulated) as (source, _, simulated):
        polling = Polling(source, simulated=simulated)
        while True:
            yield _status(source, polling.store, choice, simulated=simulated, generation=polling.generation)
            due = time.monotonic() + MINUTE
            while time.monotonic() < due:
                time.sleep(polling.pause())
                if polling.fetch():
                    break


def _status(
    source: Source, store: RecordStore, choice: Choice, *, simulated: bool, generation: int = 0
) -> tuple[Status, Forecast]:
    wanted = [_selector(term) for text in choice.labels for term in text.split(",")]
    records = store.pushed().records
    queues = QueueChoice(records, choice.queues)
    jobs, hidden_files = [], set()
    for job in (*records.live.values(), *finished_records(store)):
        if queues.select(job.queue) is None:
            hidden_files.add(job.file)
        else:
            jobs.append(job)
    queues.check()
    hidden_queues = frozenset(name for name in records.queues if queues.select(name) is None)
    hidden_files |= {records.queues[name].spec.file for name in hidden_queues}
    hidden_files -= {each.spec.file for name, each in records.queues.items() if name not in hidden_queues}
    hidden_files -= {job.file for job in jobs}
    jobs = [job for job in jobs if _matches(job, wanted) and (not choice.phases or job.phase in choice.phases)]
    if keys := {user_key(user_name(user)) for user in (*choice.users, *([_own_name(source)] if choice.mine else ()))}:
        jobs = [job for job in jobs if user_key(user_of(job)) in keys]
    jobs.sort(key=lambda record: record.id)
    if choice.order:
        jobs = choice.order.applied_to(jobs, lambda record: record.result)
    result = _forecast(source, store, generation) if any(job.phase is Phase.QUEUED for job in jobs) else Forecast()
    values = values_of(jobs, source.tree())
    status = Status(records, jobs, simulated, hidden_queues, frozenset(hidden_files), values, bool(choice.order))
    schedules = {
        key: each
        for key, each in records.summary.schedules.items()
        if each.state != "removed" and each.queue not in hidden_queues and not choice.phases
        if _matches(each, wanted) and (not keys or user_key(each.user) in keys)
    }
    absence = absence_of(source, store, simulated=simulated)
    result = Forecast(without_starts(result.plan, absence), result.age, result.failure or source.outage, absence)
    return replace(status, schedules=schedules, now=wall_clock()), result


def _own_name(source: Source) -> str:
    """The name under which the user commits, which is the default user of the jobs that they add."""
    if source.repository and (name := source.repository.history.next_author()):
        return name
    raise UsageError(
        "--mine goes by your name in Git, and Git knows of none. Set user.name and user.email, or use --user."
    )


def _forecast(source: Source, store: RecordStore, generation: int) -> Forecast:
    """The forecast from the stored snapshot.

    It is empty if none can be made, since the records are worth showing even then.
    """
    try:
        decision, age = decide_offline(source, store, wall_clock(), generation)
    except NoSnapshot:
        return Forecast()
    except (BadSnapshot, BadRecords) as error:
        return Forecast(failure=error)
    return Forecast(forecast(decision), age)


def _selector(term: str) -> tuple[str, str | None]:
    """The key and value of one term of `--selector`. The value is None if any will do."""
    match = _TERM.fullmatch(term)
    if not match:
        raise UsageError(f'The selector "{term}" is not supported. Write KEY=VALUE, or KEY alone.')
    return match[1], match[2]


def _matches(record: Record | ScheduleRecord, wanted: list[tuple[str, str | None]]) -> bool:
    return all(key in record.labels and value in (None, record.labels[key]) for key, value in wanted)
