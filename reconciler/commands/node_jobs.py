"""`nodes --jobs`: which jobs hold each node, from the clusters or from the snapshot on the status branch."""

from contextlib import closing, suppress
from pathlib import Path

from reconciler.analysis.occupancy import jobs_by_node
from reconciler.commands.shared.absence import absence_of
from reconciler.commands.shared.offline import NoSnapshot, decide_offline
from reconciler.model.errors import UsageError
from reconciler.reports.status.occupancy import Occupancy
from reconciler.service.specs.source import Source
from reconciler.service.wiring import choose_target, open_reconciler, open_records, wall_clock


def read_occupancy(
    repo: str, state: Path | None, kubeconfig: Path | None, context: str | None, *, offline: bool
) -> Occupancy:
    """Every node with its jobs. With no cluster to ask, the status branch answers if it can."""
    if offline:
        return _recorded(repo)
    target = choose_target(state, kubeconfig, context)
    with closing(Source(repo)) as found:
        has_commits = found.repository is not None and found.repository.head() is not None
    if has_commits and target.simulated and state is None:
        with suppress(NoSnapshot):
            return _recorded(repo)
    # A working tree that lacks the latest drain, or has one that is not pushed, must not decide what is called safe.
    source = Source(repo, commits_only=has_commits)
    with open_reconciler(source, target, writes=False) as reconciler:
        decision = reconciler.decision()
    if not (decision.context.specs.queues or decision.context.records.queues):
        raise UsageError(
            "--jobs needs the specs to tell whose pods are whose, and these declare no queue. "
            "Go to your clone of the specs, or name it with --repo."
        )
    return Occupancy(jobs_by_node(decision), decision.context.now, None, target.simulated)


def _recorded(repo: str) -> Occupancy:
    with open_records(repo, None, simulated=False) as (source, store, simulated):
        decision, age = decide_offline(source, store, wall_clock())
        absence = absence_of(source, store, simulated=simulated)
    return Occupancy(jobs_by_node(decision), decision.context.now, age, simulated, absence)
