"""Plays recorded jobs under some specs, on some nodes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from reconciler.analysis.replay.engine import replay
from reconciler.analysis.timeline import Timeline
from reconciler.model.clusters import unqualified
from reconciler.model.phases import Phase, Reason
from reconciler.model.pods import PodSet
from reconciler.model.recorded_jobs import RecordedJobs
from reconciler.model.recorded_runs import concealed, reworded, reworded_topology
from reconciler.model.records import Records
from reconciler.model.replays import Request
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.views import History, SimulatedJob
from reconciler.planning.policy import policy_of


def play(
    recorded: RecordedJobs,
    specs: Specs,
    snapshot: Snapshot,
    progress: Callable[[int, int], None] = lambda _done, _total: None,
    on_pass: Callable[[Timeline], None] | None = None,
) -> History:
    """The replay, with its jobs in the order of `recorded.real`. `progress` and `on_pass` are as for the engine.

    A queue that the specs rename takes over the jobs of its old name, as it would in a pass.
    """
    words = {concealed(word): word for word in _words(specs, snapshot)}
    revealed = cache(lambda request: _reworded(request, lambda word: words.get(word, word)))
    jobs = [replace(job, request=revealed(job.request)) if job.parent else job for job in recorded.scenario.jobs]
    renames = policy_of(specs, snapshot, Records(queues=recorded.queues)).renames
    history = replay(replace(recorded.scenario, jobs=jobs, renames=renames), specs, snapshot, progress, on_pass)
    return replace(history, jobs=[_in_real_words(*pair) for pair in zip(history.jobs, recorded.real, strict=True)])


def _words(specs: Specs, snapshot: Snapshot) -> Iterator[str]:
    """Every word that a node constraint could match. A trial's record has only the hashes of those in its own."""
    for node in snapshot.nodes:
        yield from (unqualified(node.name), *node.labels.keys(), *node.labels.values())
        yield from (word for taint in node.taints for word in (taint.key, taint.value))
    for flavor in filter(None, specs.shared.flavors.values()):
        yield from (*flavor.node_selector.keys(), *flavor.node_selector.values(), *flavor.topology_levels)
    yield "metadata.name"


def _reworded(request: Request, word: Callable[[str], str]) -> Request:
    def pods(each: PodSet) -> PodSet:
        shape = replace(each.shape, rules=reworded(each.shape.rules, word))
        return replace(each, shape=shape, topology=reworded_topology(each.topology, word))

    return request._replace(
        pod_sets=tuple(map(pods, request.pod_sets)), topology=reworded_topology(request.topology, word)
    )


def _in_real_words(job: SimulatedJob, real: SimulatedJob) -> SimulatedJob:
    """A job with its real phase and reason, if a hold or a stop only stood in for those."""
    was_skipped = real.phase is Phase.SKIPPED and not job.attempts
    is_blocked = job.reason == Reason.JOB_HELD and real.phase is Phase.QUEUED and bool(real.reason)
    return replace(job, phase=real.phase, reason=real.reason) if was_skipped or is_blocked else job
