"""`status`: the records, and what the stored snapshot says of the jobs that wait. From Git alone."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from reconciler.analysis.forecast import forecast
from reconciler.commands.shared.offline import NoSnapshot, decide_offline, finished_records
from reconciler.commands.shared.queue_choice import QueueChoice
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.errors import BadRecords, UsageError
from reconciler.model.phases import Phase
from reconciler.model.records import Record, Status
from reconciler.model.users import user_key, user_name, user_of
from reconciler.reports.status.records import Forecast
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.wiring import open_records, wall_clock

_TERM = re.compile(r"\s*([\w./-]+)\s*(?:==?\s*([\w.-]*)\s*)?")


def read_status(
    repo: str,
    ref: str | None,
    *,
    simulated: bool,
    labels: Iterable[str] = (),
    queues: Collection[str] = (),
    phases: Collection[Phase] = (),
    users: Collection[str] = (),
) -> tuple[Status, Forecast]:
    """The records that match the labels, queues, phases and users, and a forecast if one of those jobs waits."""
    wanted = [_selector(term) for text in labels for term in text.split(",")]
    with open_records(repo, ref, simulated=simulated) as (source, store, simulated):
        records = store.pushed().records
        choice = QueueChoice(records, queues)
        jobs, hidden_files = [], set()
        for job in (*records.live.values(), *finished_records(store)):
            if choice.select(job.queue) is None:
                hidden_files.add(job.file)
            else:
                jobs.append(job)
        choice.check()
        hidden_queues = frozenset(name for name in records.queues if choice.select(name) is None)
        hidden_files |= {records.queues[name].spec.file for name in hidden_queues}
        hidden_files -= {each.spec.file for name, each in records.queues.items() if name not in hidden_queues}
        hidden_files -= {job.file for job in jobs}
        jobs = [job for job in jobs if _matches(job, wanted) and (not phases or job.phase in phases)]
        if keys := {user_key(user_name(user)) for user in users}:
            jobs = [job for job in jobs if user_key(user_of(job)) in keys]
        result = _forecast(source, store) if any(job.phase is Phase.QUEUED for job in jobs) else Forecast()
    status = Status(
        records, sorted(jobs, key=lambda record: record.id), simulated, hidden_queues, frozenset(hidden_files)
    )
    return status, replace(result, failure=result.failure or source.outage)


def _forecast(source: Source, store: RecordStore) -> Forecast:
    """The forecast from the stored snapshot.

    It is empty if none can be made, since the records are worth showing even then.
    """
    try:
        decision, age = decide_offline(source, store, wall_clock())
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


def _matches(record: Record, wanted: list[tuple[str, str | None]]) -> bool:
    return all(key in record.labels and value in (None, record.labels[key]) for key, value in wanted)
