"""How a job stands according to Git: which run is meant, why it waits, and whether it has ended, as `wait` has it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple

from reconciler.commands.explain import explain
from reconciler.commands.shared.absence import absence_of
from reconciler.commands.shared.job_ids import resolve
from reconciler.commands.shared.offline import NoSnapshot, decide_offline, finished_records
from reconciler.commands.shared.polling import Polling
from reconciler.commands.wait import present_ids, standing_of
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.clusters import by_key
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.phases import FINAL, Action, Phase
from reconciler.model.reasons import reason_text
from reconciler.model.specs import SETTINGS_FILE, Specs
from reconciler.reports.status.waiting import Awaited, Waited, progress_text
from reconciler.reports.text import minute
from reconciler.service.specs.source import Source
from reconciler.service.wiring import wall_clock

log = logging.getLogger(__name__)


class Standing(NamedTuple):
    """How a job stands, or the trials of a matrix."""

    id: str
    runs: Mapping[str, int]
    """The run that the default branch declares of each job, by the job's id."""
    is_over: bool
    has_started: bool
    text: str
    """Why it waits or how it ended."""
    gist: object
    """What of that is worth saying again when it changes. Amounts and estimates change with every other job."""
    context: str | None
    """The kubeconfig context of its cluster, if the Cluster names one."""


class Standings:
    """Asks a repository how one job or matrix stands, as often as need be."""

    def __init__(self, source: Source, name: str, run: int | None) -> None:
        """With `run`, it is over when that run is, whichever is declared."""
        self._polling, self._name, self._run = Polling(source, simulated=False), name, run
        self._named: tuple[str, list[str]] | None = None
        """The id that the name stands for, with its jobs."""
        self.unknown: UsageError | None = None
        """Why there is no standing."""
        self._absence = absence_of(source, self._polling.store)
        self.last = self._read()
        """How the job stood at the last fetch, or None if Git knows no such job."""

    def fetch(self) -> None:
        has_changed, before = self._polling.fetch(), self._absence
        self._absence = absence_of(self._polling.source, self._polling.store)
        if has_changed or self._absence != before:
            self.last = self._read()

    def _read(self) -> Standing | None:
        store, specs = self._polling.store, self._polling.specs()
        records = store.pushed().records
        try:
            self._named = resolve(
                self._name, present_ids(specs, records), specs, records, partial(finished_records, store)
            )
        except UsageError as error:
            # A job that is removed while it waits is still the one that is meant.
            if self._named is None:
                self.unknown = error
                return None
        name, ids = self._named
        if name in specs.jobs and specs.jobs[name].schedule:
            self.unknown = UsageError(
                f"{name} has a schedule, and each of its times is a job of its own: give {name}-YYYYMMDD-HHMM. "
                f"`reconciler explain {name}` names the next time, and `reconciler status` the past ones."
            )
            return None
        waited = standing_of({name: ids}, specs, records, simulated=False)
        started = [records.find(job.id) for job in waited.jobs]
        left = [job for job in waited.jobs if not self._has_ended(job)]
        text, gist = self._why(name, waited)
        if self._absence and left:
            text, gist = f"{text} {self._absence.message}", (gist, self._absence.state)
        return Standing(
            name,
            {job.id: job.run for job in waited.jobs},
            is_over=bool(waited.jobs) and not left,
            has_started=any(
                record and record.has_reached(self._run or job.run, 1)
                for job, record in zip(waited.jobs, started, strict=True)
            ),
            text=text,
            gist=gist,
            context=_context(specs, left or list(waited.jobs)),
        )

    def _has_ended(self, job: Awaited) -> bool:
        if self._run and self._run < job.run:
            record = self._polling.store.pushed().records.find(job.id)
            return record is None or all(each.end for each in record.attempts if each.run == self._run)
        return job.phase in FINAL or bool(job.why_never)

    def _why(self, name: str, waited: Waited) -> tuple[str, object]:
        """How the jobs stand in words, and the gist of that. Only a decision gives amounts and an expected start."""
        if not waited.jobs:
            return f"{name} has no job yet.", name
        gist = tuple((job.phase, job.record.reason, len(job.record.attempts)) for job in waited.jobs if job.record)
        text = f"{progress_text(waited).rstrip('.')}."
        if not any(job.phase is Phase.QUEUED for job in waited.jobs):
            return text, gist
        polling = self._polling
        with suppress(NoSnapshot, BadSnapshot, UsageError):
            offline = decide_offline(polling.source, polling.store, wall_clock(), polling.generation)
            jobs = explain(offline, name, partial(finished_records, polling.store), absence=self._absence).jobs
            if waiting := [job for job in jobs if job.row.action is Action.WAIT]:
                first = min(waiting, key=lambda job: job.estimate.position if job.estimate else inf)
                row, start = first.row, first.estimate.start if first.estimate else None
                why = f"{row.id} waits: {reason_text(row.reason, row.message).rstrip('.')}."
                why += f" Expected start: {minute(start)} UTC." if start else ""
                if first.estimate and first.estimate.likely:
                    why += f" Likely start: {minute(first.estimate.likely)} UTC."
                text = why if row.id == name else f"{text} {why}"
        return text, gist


def _context(specs: Specs, jobs: list[Awaited]) -> str | None:
    """The context of the cluster that the jobs are in. One that has started counts before those that wait."""
    records = sorted((job.record for job in jobs if job.record), key=lambda record: record.phase is Phase.QUEUED)
    for record in records:
        queue = specs.queues.get(record.queue)
        cluster = by_key(specs.shared.clusters).get(queue.cluster) if queue else None
        if cluster:
            return cluster.context
    return None


@contextmanager
def open_standings(repo: str | None, ref: str | None, name: str, run: int | None) -> Iterator[Standings | None]:
    """The standings in the repository that is named, or that the current folder is part of. None if there is none.

    `logs` needs none, so one that is unreachable, or was only found and cannot be read, does not fail it.
    """
    folders = (Path.cwd(), *Path.cwd().parents)
    with ExitStack() as stack:
        standings = None
        if repo or any((folder / SETTINGS_FILE).is_file() for folder in folders):
            try:
                source = stack.enter_context(closing(Source(repo or ".", ref, commits_only=True)))
                standings = Standings(source, name, run)
            except ReconcilerError as error:
                if repo and not isinstance(error, Unreachable):
                    raise
                log.warning("Going on without the job's record: %s", error)
        yield standings
