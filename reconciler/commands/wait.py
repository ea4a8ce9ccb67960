"""`wait`: until the runs that the default branch declares have ended. From Git alone."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from math import inf

from reconciler.commands.shared.absence import absence_of
from reconciler.commands.shared.job_ids import resolve
from reconciler.commands.shared.offline import finished_records
from reconciler.commands.shared.polling import Polling
from reconciler.commands.shared.schedule_ids import is_passed_over, refuse_schedule, times_named
from reconciler.model.phases import FINAL, Phase, Reason
from reconciler.model.records import Record, Records
from reconciler.model.specs import Specs
from reconciler.reports.status.waiting import Awaited, Waited
from reconciler.service.specs.source import Source
from reconciler.service.wiring import wall_clock


def wait_for(
    repo: str,
    ref: str | None,
    wanted: Sequence[str],
    *,
    simulated: bool = False,
    timeout: int | None = None,
    on_change: Callable[[Waited], None] = lambda _: None,
) -> Waited:
    """How the jobs and matrices stand once all have ended, or after `timeout` seconds.

    `on_change` is told how they stand at first, and after each change. Raises UsageError for an unknown name.
    It waits on while nothing is reconciling, since a stop may be a restart, and an uninstall a move.
    """
    deadline = time.monotonic() + (timeout or inf)
    with closing(Source(repo, ref, commits_only=True)) as source:
        polling = Polling(source, simulated=simulated)
        specs, records = polling.specs(), polling.store.pushed().records
        present = present_ids(specs, records)
        named = dict(
            resolve(each, present, specs, records, partial(finished_records, polling.store)) for each in wanted
        )
        absence = absence_of(source, polling.store, simulated=simulated)
        waited, told = standing_of(named, specs, records, simulated=simulated)._replace(absence=absence), None
        while not waited.is_over and (left := deadline - time.monotonic()) > 0:
            if waited != told:
                on_change(told := waited)
            time.sleep(min(polling.pause(), left))
            if polling.fetch():
                waited = standing_of(named, polling.specs(), polling.store.pushed().records, simulated=simulated)
            waited = waited._replace(absence=absence_of(source, polling.store, simulated=simulated))
        return waited


def present_ids(specs: Specs, records: Records) -> tuple[str, ...]:
    """The ids of the jobs that are declared, with or without an error, or have yet to end."""
    return (*specs.jobs, *(key for key in specs.frozen if "/" in key), *records.live)


def standing_of(named: dict[str, list[str]], specs: Specs, records: Records, *, simulated: bool) -> Waited:
    """`named` has the jobs that each name stood for at first. A matrix stands for the trials that it has now."""
    for name in named:
        refuse_schedule(name, specs, records, wall_clock())
    named = named | {key: ids for name in named for key, ids in times_named(name, specs, records).items()}
    ids = {
        job_id for name, first in named.items() for job_id in specs.matrices.get(name) or _trials(name, specs) or first
    }
    jobs = tuple(_awaited(job_id, specs, records) for job_id in sorted(ids))
    return Waited(jobs, specs.revision, simulated, has_records=records.summary.revision is not None)


def _trials(name: str, specs: Specs) -> list[str]:
    """The trials of a matrix that has an error."""
    return [job_id for job_id, matrix in specs.frozen_trials.items() if matrix == name]


def _awaited(job_id: str, specs: Specs, records: Records) -> Awaited:
    spec, record = specs.jobs.get(job_id), records.find(job_id)
    if spec is None:
        return _undeclared(job_id, record, specs, records)
    is_current = records.summary.revision == specs.revision
    own = record if record and record.run >= spec.run else None
    # A job that was skipped runs after all if a newer commit repeats the job that it depends on.
    if own and own.phase is Phase.SKIPPED and not is_current:
        own = None
    is_refused = is_current and (own is None or own.reason == Reason.INVALID_SPEC)
    errors = [each for each in records.summary.diagnostics if each.severity == "error" and each.file == spec.file]
    if is_refused and errors and not (record and record.attempts and record.attempts[-1].end is None):
        return Awaited(job_id, spec.run, own, why_never=f"it cannot start: {errors[0]}")
    return Awaited(job_id, spec.run, own)


def _undeclared(job_id: str, record: Record | None, specs: Specs, records: Records) -> Awaited:
    """A job that has an error, was removed, or was submitted outside Git. An attempt that runs is still waited for."""
    run = record.run if record else 1
    is_running = record is not None and record.phase not in (*FINAL, Phase.QUEUED)
    if specs.is_frozen(job_id) and not is_running:
        file = specs.frozen.get(job_id, "")
        errors = [each for each in specs.diagnostics if each.severity == "error"]
        first = next((each for each in errors if each.file == file), errors[0] if errors else "")
        return Awaited(job_id, run, None, why_never=f"which run is declared cannot be told: {first}")
    is_passed = None if record else is_passed_over(job_id, specs, records)
    if is_passed is not None:
        return Awaited(job_id, run, None, why_never="its time was skipped" if is_passed else "")
    return Awaited(job_id, run, record, why_never="" if record else "it was removed before it started")
