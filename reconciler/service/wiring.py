"""Opens a repository, its records and its clusters for one command, and closes them again."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from reconciler.cluster.api import Api
from reconciler.cluster.background import Background
from reconciler.cluster.kubernetes import connect
from reconciler.cluster.leader.election import Leadership
from reconciler.cluster.leader.lease import DURATION
from reconciler.cluster.simulated import default_objects
from reconciler.model.errors import NoContext, Unreachable, UsageError
from reconciler.service.dry_runs.rounds import PodDryRuns
from reconciler.service.dry_runs.stored import Learnt, learnt_from_real_clusters
from reconciler.service.kept_logs import KeptLogs
from reconciler.service.notifications.outbox import OutboxFile
from reconciler.service.notifications.receipts import Receipts
from reconciler.service.own_objects import own_objects
from reconciler.service.reconciler import Reconciler
from reconciler.service.records.installation import (
    CannotTellYet,
    find_installation,
    find_simulated_installation,
    require_no_former_name,
)
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.state_file import load_state
from reconciler.service.target import Simulation, Target

log = logging.getLogger(__name__)

ClusterFlags = tuple[Path | None, Path | None, str | None]
"""The values of `--state`, `--kubeconfig` and `--context`, which together choose a real or a simulated cluster."""


def wall_clock() -> int:
    return int(time.time())


def open_record_store(
    source: Source, *, simulated: bool = False, tolerant: bool = False, history: bool = True
) -> RecordStore:
    """Fetch the specs and the records. If `tolerant`, a clone from an earlier fetch will do while Git is down.

    Only a command that checks a cluster's status anchor needs the `history` of the records.
    """
    outage = _outage_of(source.fetch, tolerant=tolerant)
    try:
        source.refresh()
        branch = source.status_branch(simulated=simulated)
        if branch and not outage:
            outage = _outage_of(lambda: branch.fetch(history=history), tolerant=tolerant)
        store = RecordStore(branch)
    except Unreachable as error:
        raise (outage or error) from None
    source.outage = outage
    if outage:
        log.warning("Going on with what was last fetched: %s", outage)
    return store


def _outage_of(fetch: Callable[[], None], *, tolerant: bool) -> Unreachable | None:
    """Fetch, and return the error if Git is unreachable. Unless `tolerant`, that error is raised."""
    try:
        fetch()
    except Unreachable as error:
        if not tolerant:
            raise
        return error
    return None


@contextmanager
def open_records(repo: str, ref: str | None, *, simulated: bool) -> Iterator[tuple[Source, RecordStore, bool]]:
    """The committed specs and the records for a command that only reads, and whether those records are simulated.

    They are simulated if no real ones exist. While Git is down they are those last fetched, and the source's `outage`
    says so.
    """
    with closing(Source(repo, ref, commits_only=True)) as source:
        store = open_record_store(source, simulated=simulated, tolerant=True, history=False)
        if source.outage and store.pushed().commit is None:
            raise source.outage
        if not simulated and store.pushed().commit is None:
            other = open_record_store(source, simulated=True, history=False)
            if other.pushed().commit:
                store, simulated = other, True
        yield source, store, simulated


@contextmanager
def open_reconciler(
    source: Source,
    target: Target,
    *,
    writes: bool,
    on_change: Callable[[], None] | None = None,
    lease_duration: int | None = DURATION,
    accept_loss: bool = False,
) -> Iterator[Reconciler]:
    """A reconciler for the source and the target. All three are closed when the context ends.

    One that `writes` to a real cluster needs its lease. A single command waits for the lease here. `run`, which gives
    `on_change`, competes for it in the background.
    """
    with ExitStack() as stack:
        stack.callback(source.close)
        stack.callback(target.close)
        store = open_record_store(source, simulated=target.simulated, tolerant=writes)
        if writes and source.outage is None:
            source.fetch_history()
        learnt = Learnt()
        if isinstance(target, Simulation) and source.repository:
            _resume_simulation(source, store, target, source.repository.git_dir)
            learnt = learnt_from_real_clusters(source)
            target.tolerating = learnt.tolerating
            if writes:
                stack.callback(target.save, source.repository.git_dir)
        target.advance()
        owner, leadership = _installation_name(source, store, target, writes=writes, accept_loss=accept_loss), None
        if writes and lease_duration and not target.simulated:
            leadership = Leadership(target.home(), owner, lease_duration, on_change)
            stack.callback(leadership.close)
            if on_change:
                leadership.lease.keep()
            else:
                leadership.win()
                # The last holder may have acted on a commit that came after our fetch.
                store = open_record_store(source, tolerant=True) if source.outage is None else store
        if writes and store.branch and not target.simulated:
            store.place = source.installation.place(store.branch)
            store.outbox = OutboxFile(Receipts(target.home, owner))
        if isinstance(target, Simulation):
            specs = partial(source.specs, store.records(), store.generation)
            target.left_out = own_objects(target.objects, source, specs, owner)
        check = _cluster_check(source, store, target, owner)
        fleet = stack.enter_context(closing(target.fleet(owner, on_change, leadership, check)))
        reconciler = Reconciler(source, store, fleet, target.clock, leadership)
        if target.simulated:
            reconciler.pod_verdicts = learnt.pod_verdicts
        else:
            reconciler.dry_runs = PodDryRuns(target.clock, Background(on_change), writes=writes)
            if writes:
                reconciler.logs = stack.enter_context(closing(KeptLogs(owner, target.clock)))
        yield reconciler


def _cluster_check(source: Source, store: RecordStore, target: Target, owner: str) -> Callable[[str, Api], None] | None:
    """What each real cluster has to pass before it is used with these records."""
    if store.branch is None or target.simulated:
        return None
    return partial(require_no_former_name, store, source.installation.place(store.branch), owner)


def _resume_simulation(source: Source, store: RecordStore, simulation: Simulation, git_dir: Path) -> None:
    """Go on with the saved simulation, unless its status branch was deleted in order to start afresh."""
    if store.branch and store.pushed().commit is None:
        saved = simulation.saved(git_dir).values()
        source.installation.known_name = find_simulated_installation(source, store.branch, saved) or ""
    if store.pushed().commit or source.installation.known_name:
        simulation.resume(git_dir)


def _installation_name(source: Source, store: RecordStore, target: Target, *, writes: bool, accept_loss: bool) -> str:
    """The name that the installation's workloads carry. With no records to tell it, the clusters are asked."""
    installation = source.installation
    if store.branch and store.pushed().commit is None and not target.simulated:
        try:
            installation.known_name = find_installation(source, store.branch, target, accept_loss=accept_loss) or ""
        except CannotTellYet:
            # A plan records nothing, and shows the cause better than this error does.
            if writes:
                raise
    installation.known_name = source.identity(store.records().summary).installation
    return installation.known_name


def choose_target(
    state: Path | None, kubeconfig: Path | None, context: str | None, clock: Callable[[], int] = wall_clock
) -> Target:
    """The simulation that `state` describes, or else the kubeconfig's clusters, or else a default simulation."""
    if state and (kubeconfig or context):
        raise UsageError("--state gives a simulated cluster. Leave out either it, or --kubeconfig and --context.")
    if state:
        return Simulation(load_state(state), clock)
    try:
        api = connect(kubeconfig, context)
    except NoContext as error:
        return Target(error, clock, kubeconfig, context)
    return Target(api, clock, kubeconfig, context) if api else Simulation(default_objects(), clock)
