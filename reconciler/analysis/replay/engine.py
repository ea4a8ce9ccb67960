"""A replay from its start to its `History`."""

from collections.abc import Callable, Iterator, Mapping

from reconciler.analysis.replay.playback import Playback, Played
from reconciler.analysis.replay.terms import Site
from reconciler.analysis.timeline import Timeline
from reconciler.model.diagnostics import Diagnostic, first_few, warning
from reconciler.model.phases import Phase, Reason
from reconciler.model.quantities import total
from reconciler.model.replays import Scenario
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import SETTINGS_FILE, Specs
from reconciler.model.views import History, SimulatedJob
from reconciler.scheduling.types import Wait

_NAMED = 3


def replay(
    scenario: Scenario,
    specs: Specs,
    snapshot: Snapshot,
    progress: Callable[[int, int], None] = lambda _done, _total: None,
    on_pass: Callable[[Timeline], None] | None = None,
) -> History:
    """Play the jobs under the queues, flavors and reservations of the specs, on the nodes of the snapshot.

    The result has the jobs in the scenario's order. `progress` is told how many have ended, of how many, and `on_pass`
    is called after each scheduling cycle.
    """
    site = Site(scenario, specs, snapshot)
    playback = Playback(scenario, site)
    count, left = len(scenario.jobs), -1
    for _ in playback:
        if on_pass:
            on_pass(playback)
        if playback.left != left:
            left = playback.left
            progress(count - left, count)
    progress(count, count)
    waits = playback.waits()
    return History(
        jobs=[_result(each, playback, waits, site, scenario) for each in playback.played.values()],
        capacity=total(node.allocatable for node in site.nodes if node.usable),
        diagnostics=sorted({*site.diagnostics, *_never_started(playback.played, site)}),
        start=scenario.start,
        until=None if scenario.until is None else scenario.until - scenario.start,
        reservations=sorted(filter(None, specs.shared.reservations.values()), key=lambda each: each.start),
        is_replay=True,
    )


def _result(
    played: Played, playback: Playback, waits: Mapping[str, Wait], site: Site, scenario: Scenario
) -> SimulatedJob:
    """What became of a job. An attempt that still runs ends with the replay."""
    job, spans = played.job, played.spans
    if running := playback.running.get(job.id):
        phase, reason = Phase.RUNNING, ""
        spans = [*spans, playback.span_of(running, scenario.until or playback.now)]
    elif played.ending:
        phase, reason = played.ending.phase, played.ending.reason
    elif wait := played.refusal or waits.get(job.id):
        phase, reason = Phase.QUEUED, wait.reason
    else:
        phase, reason = Phase.QUEUED, Reason.DEPENDENCY if job.after and not spans else ""
    queue = spans[-1].queue if spans else _first_queue(played, site)
    submit, resumes = job.submit - scenario.start, bool(job.request.total_time)
    return SimulatedJob(job.shown_as or job.id, queue, phase, submit, spans, reason, job.user, resumes)


def _first_queue(played: Played, site: Site) -> str:
    """The queue that a job waits in, or else the first that it names."""
    request = played.job.request
    options = site.terms[request].options
    return options[0].queue if options else site.queue_name(next(iter(request.queues), ""))


def _never_started(played: Mapping[str, Played], site: Site) -> Iterator[Diagnostic]:
    """One warning for the jobs that a queue could never start for one kind of reason, with the words for the first."""
    groups: dict[tuple[str, Reason, str], list[Played]] = {}
    for each in played.values():
        if each.refusal and not each.ending and each.refusal.reason is not Reason.JOB_HELD:
            without_numbers = "".join(filter(str.isalpha, each.refusal.message))
            groups.setdefault((_first_queue(each, site), each.refusal.reason, without_numbers), []).append(each)
    for (name, _, _), (first, *others) in groups.items():
        assert first.refusal is not None
        ids = first_few([each.job.shown_as or each.job.id for each in (first, *others)], _NAMED)
        message = (
            f"{ids} can never start in this replay{', as for the first' if others else ''}: {first.refusal.message}"
        )
        queue = site.queues.get(name)
        yield warning(queue.file, queue.line, message) if queue else warning(SETTINGS_FILE, 1, message)
