"""`simulate --history`: the recorded jobs under the queues of the specs, on the recorded nodes or those of a state."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from pathlib import Path

from reconciler.analysis.history.fidelity import fidelity
from reconciler.analysis.history.nodes import on_other_nodes
from reconciler.analysis.history.playing import play
from reconciler.commands.shared.history import read_history
from reconciler.commands.shared.time_flags import instant_of
from reconciler.commands.simulate.trace import OnPass, Progress
from reconciler.commands.simulate.virtual_time import VirtualClock
from reconciler.model.clusters import by_key
from reconciler.model.errors import UsageError
from reconciler.model.objects import JOB_LABEL, Manifest, dig
from reconciler.model.recorded_jobs import Replayed
from reconciler.model.records import Records
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.times import format_instant, parse_duration
from reconciler.model.views import History
from reconciler.service.dry_runs.stored import learnt_from_real_clusters
from reconciler.service.own_objects import own_objects
from reconciler.service.specs.source import Source
from reconciler.service.state_file import load_state
from reconciler.service.target import Simulation
from reconciler.service.wiring import wall_clock

_OWNER = "simulation"


def simulate_history(
    repo: str,
    ref: str | None,
    state: Path | None,
    progress_bar: Callable[[], AbstractContextManager[Progress]],
    *,
    since: str | None = None,
    until: str | None = None,
    on_pass: OnPass = None,
) -> Replayed:
    """Replay the records. `since` and `until` are the flags of those names, and `on_pass` is as for the engine."""
    first, last, length = _period(since, until)
    objects = load_state(state) if state else None
    with closing(Source(repo, ref)) as source:
        source.fetch()
        specs = source.specs(Records())
        with progress_bar() as progress:
            recorded = read_history(source, specs, since=first, until=last, length=length, progress=progress)
            if objects is not None:
                ids = {job.id for job in recorded.real}
                recorded = on_other_nodes(recorded, snapshot_of_state(objects, source, specs, ids))
            if recorded.snapshot is None:
                raise UsageError("The status branch has no snapshot of the nodes that can be read. Give --state.")
            history = play(recorded, specs, recorded.snapshot, progress, on_pass)
    shown = replace(_from_its_start(history), diagnostics=sorted({*specs.diagnostics, *history.diagnostics}))
    return Replayed(shown, recorded, fidelity(recorded, history), len(history.jobs) - len(shown.jobs), bool(state))


def _period(since: str | None, until: str | None) -> tuple[int | None, int | None, int | None]:
    """The start, and the end or else the length. A duration counts back from now for the one, and on for the other."""
    first = last = length = None
    if since is not None:
        ago = _duration(since)
        first = instant_of("--since", since) if ago is None else max(0, wall_clock() - ago)
    if until is not None:
        length = _duration(until)
        last = instant_of("--until", until) if length is None else None
    if length == 0 or (last is not None and first is not None and last <= first):
        start = "" if first is None else f", which is {format_instant(first)}"
        raise UsageError(f'--until "{until}" is not after the start{start}. Make it later.')
    return first, last, length


def _duration(text: str) -> int | None:
    with suppress(ValueError):
        return parse_duration(text)
    return None


def snapshot_of_state(objects: list[Manifest], source: Source, specs: Specs, job_ids: Collection[str]) -> Snapshot:
    """The snapshot of a state, without the pods of the jobs that are replayed. Those would be counted twice."""
    replayed = [
        each
        for each in objects
        if f"{dig(each, 'metadata', 'namespace')}/{dig(each, 'metadata', 'labels', JOB_LABEL)}" in job_ids
    ]
    target = Simulation(objects, VirtualClock(wall_clock()))
    target.left_out = [*replayed, *own_objects(objects, source, lambda: specs, _OWNER)]
    target.tolerating = learnt_from_real_clusters(source).tolerating
    with closing(target.fleet(_OWNER)) as fleet:
        return fleet.observe(by_key(specs.shared.clusters), {}).snapshot


def _from_its_start(history: History) -> History:
    """The history of the jobs that came within its period. Of earlier ones it keeps only what they held."""
    earlier = [span for job in history.jobs if job.submit < 0 for span in job.attempts]
    return replace(history, jobs=[job for job in history.jobs if job.submit >= 0], earlier=earlier)
