"""The records of a period as the input of a replay."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from reconciler.analysis.history.assumptions import Assumed, summed_up
from reconciler.analysis.history.dependencies import Dependencies
from reconciler.analysis.history.jobs import real_job, replay_job
from reconciler.analysis.history.nodes import is_out_of_use, with_nodes_restored
from reconciler.analysis.history.presumed import Presumptions
from reconciler.analysis.history.runs import PastRun, is_plausible, runs_of
from reconciler.model.clusters import unqualified
from reconciler.model.phases import FINAL
from reconciler.model.recorded_jobs import Readable, RecordedJobs
from reconciler.model.records import PastUse, Records, spans
from reconciler.model.replays import Scenario
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.views import SimulatedJob
from reconciler.scheduling.ordering.fair_share import with_attempt


def recorded_jobs(
    records: Readable,
    snapshot: Snapshot | None,
    specs: Specs,
    *,
    since: int | None = None,
    until: int | None = None,
    length: int | None = None,
    taken_at: int = 0,
) -> RecordedJobs:
    """The runs that waited or ran from `since` on and before `until`. The specs only fill in old records.

    `length` sets `until` from the start. While some run has not ended, the period ends at the latest with the last
    instant that the records tell of, or with `taken_at`, the time of their snapshot.
    """
    presumptions = Presumptions(specs, snapshot or Snapshot(), records.queues)
    every = [run for record in records.jobs if is_plausible(record) for run in runs_of(record, presumptions)]
    every.sort(key=lambda run: (run.note.submit, run.key))
    last = max([taken_at, *(run.last_time for run in every)])
    start = next((run.note.submit for run in every if run.note.asked), last) if since is None else since
    until = until if length is None else start + length
    within = [run for run in every if _is_within(run, since, until)]
    runs = [run for run in within if run.note.asked]
    until = _cut_off(runs, until and max(start + 1, until), max(start, last))

    dependencies, end = Dependencies(run for run in every if run.note.asked), max(last, (until or 0) - 1)
    jobs = [replay_job(run, dependencies, start, end) for run in runs]
    scenario = Scenario(jobs, start, until, _past_use(every, start), Records(queues=records.queues).renames())
    real = [real_job(run, start, until) for run in runs]

    damaged = [*records.damaged, *(record.id for record in records.jobs if not is_plausible(record))]
    concerned = defaultdict[Assumed, list[str]](list, {Assumed.DAMAGED: damaged})
    for run in within:
        for kind in run.assumed:
            concerned[kind].append(run.record.id)
    if snapshot:
        snapshot, about_nodes = _on_these_nodes(real, snapshot)
        concerned.update(about_nodes)
    unmeasured = frozenset(run.key for run in runs if run.note.unqueued or Assumed.NO_SUBMIT in run.assumed)
    return RecordedJobs(scenario, real, snapshot, summed_up(concerned), queues=records.queues, unmeasured=unmeasured)


def _is_within(run: PastRun, since: int | None, until: int | None) -> bool:
    submit, end = run.note.submit, run.end
    return (until is None or submit < until) and (since is None or submit >= since or end is None or end > since)


def _cut_off(runs: Sequence[PastRun], until: int | None, last: int) -> int | None:
    """The first instant that is left out. Nothing is known after `last` of a run that had not ended by then."""
    if all(run.phase in FINAL for run in runs):
        return until
    return last + 1 if until is None else min(until, last + 1)


def _past_use(runs: Iterable[PastRun], start: int) -> dict[str, PastUse]:
    """What each queue's attempts that were over by `start` had used, for fair share and budgets."""
    past: dict[str, PastUse] = defaultdict(PastUse)
    for run in runs:
        for attempt in run.attempts:
            if attempt.start < start and attempt.end is not None and attempt.end <= start:
                for span in spans(attempt, start):
                    use, user = past[span.queue], span.user or run.user
                    past[span.queue] = with_attempt(use, span.requests, span.start, span.end, attempt.flavor, user)
    return dict(past)


def _on_these_nodes(real: Sequence[SimulatedJob], snapshot: Snapshot) -> tuple[Snapshot, Mapping[Assumed, list[str]]]:
    """The snapshot with the nodes that the jobs really used in working order, and the jobs whose nodes are not so."""
    known = {unqualified(node.name) for node in snapshot.nodes}
    out_of_use = {unqualified(node.name) for node in snapshot.nodes if is_out_of_use(node)}
    used = [(job.id, {unqualified(node) for span in job.attempts for node in span.nodes}) for job in real]
    concerned = {
        Assumed.NODES_GONE: [job_id for job_id, nodes in used if nodes - known],
        Assumed.NODES_DOWN: [job_id for job_id, nodes in used if nodes & out_of_use],
    }
    return with_nodes_restored(snapshot, {node for _, nodes in used for node in nodes & out_of_use}), concerned
