"""`plan`: a review of the specs, against a cluster or against the snapshot on the status branch."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

from reconciler.analysis.diff import Side, compare, whole
from reconciler.analysis.forecast import forecast
from reconciler.commands.plan.actors import actor_diagnostics
from reconciler.commands.plan.dry_run import plan_with_dry_run
from reconciler.commands.plan.proposal import Proposal
from reconciler.commands.shared.offline import NoSnapshot, decide_from, stored_snapshot
from reconciler.model.backtests import Backtest
from reconciler.model.errors import Unreachable
from reconciler.model.records import Records
from reconciler.model.specs import Specs
from reconciler.model.views import Review
from reconciler.planning.context import Context, as_declared
from reconciler.planning.decide import Decision, decide
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.target import Target
from reconciler.service.wiring import open_reconciler, open_record_store

Reviewer = Callable[[], Review]
"""Reviews the tree that the source was last refreshed to."""
Backtests = Callable[[Source, Context, Context, Callable[[Backtest], None]], Backtest] | None
"""Makes the backtest of a change, from what the base's plan and the change's were decided from."""
Meanwhile = Callable[[Review], None]
"""Is given the review before a backtest that will take a while."""


@contextmanager
def live_reviewer(
    source: Source, target: Target, backtests: Backtests = None, meanwhile: Meanwhile = lambda _: None
) -> Iterator[Reviewer]:
    def side(decision: Decision) -> Side:
        apis = {key: cluster.api for key, cluster in reconciler.fleet.clusters().items()}
        plan = forecast(decision) if target.simulated else plan_with_dry_run(decision, apis)
        return Side.of(decision, plan)

    with open_reconciler(source, target, writes=False) as reconciler:

        def review() -> Review:
            target.advance()
            head = side(reconciler.decision())
            snapshot, records, now = head.context.given, head.context.records, head.context.now

            def base(specs: Specs) -> Side:
                return side(decide(specs, as_declared(snapshot, specs), records, now))

            labelled = partial(replace, simulated=target.simulated)
            return labelled(_review(source, head, records, base, backtests, lambda early: meanwhile(labelled(early))))

        yield review


@contextmanager
def offline_reviewer(
    source: Source, clock: Callable[[], int], backtests: Backtests = None, meanwhile: Meanwhile = lambda _: None
) -> Iterator[Reviewer]:
    with closing(source):
        store, simulated = _open_records(source)
        try:
            dated = stored_snapshot(store)
        except NoSnapshot as error:
            raise NoSnapshot(f"{error} In a fork, name the repository that has it with --upstream.") from None

        def review() -> Review:
            now, records = clock(), store.pushed().records
            records = replace(records, summary=source.identity(records.summary))

            def side(specs: Specs) -> Side:
                decision = decide_from(specs, dated, records, now).decision
                return Side.of(decision, forecast(decision))

            head = side(source.specs(records))
            labelled = partial(replace, simulated=simulated, snapshot_at=dated.taken_at)
            return labelled(_review(source, head, records, side, backtests, lambda early: meanwhile(labelled(early))))

        yield review


def _review(
    source: Source,
    head: Side,
    records: Records,
    side: Callable[[Specs], Side],
    backtests: Backtests,
    meanwhile: Meanwhile,
) -> Review:
    if not isinstance(source, Proposal):
        return whole(head)
    base = source.base_specs(records)
    before, breaches = side(base), source.breaches(head.context.specs, base, records)
    breaches += actor_diagnostics(source, records, before.plan, head.plan)
    review = compare(head, before, source.merged().touched, breaches)
    if not backtests:
        return review
    backtest = backtests(source, before.context, head.context, lambda early: meanwhile(replace(review, backtest=early)))
    return replace(review, backtest=backtest)


def _open_records(source: Source) -> tuple[RecordStore, bool]:
    """The real records, or with none the simulated ones. A CI job may have no credentials left to fetch them with."""
    try:
        store = open_record_store(source, tolerant=True, history=False)
    except Unreachable as error:
        if source.path is None or source.home is None or source.home.remote is None:
            raise
        remote = source.home.remote
        command = f"git fetch {remote.address} '+refs/heads/*:{remote.tracking('*')}'"
        deepen = ", then `git fetch --unshallow`" if source.home.is_shallow else ""
        raise Unreachable(
            f"{error}. To fetch the base and the status branch yourself, run `{command}`{deepen}."
        ) from None
    if store.pushed().commit is None and (branch := source.status_branch(simulated=True)):
        with suppress(Unreachable):
            if not source.outage:
                branch.fetch(history=False)
            if branch.tip():
                return RecordStore(branch), True
    return store, False
