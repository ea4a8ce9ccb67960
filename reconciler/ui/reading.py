"""One reading of Git, from which every page is rendered, and the options that say how."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from reconciler.commands.shared.offline import Offline
from reconciler.commands.shared.trial_values import values_of
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.plan import Plan
from reconciler.model.records import Record, Records
from reconciler.model.specs import Tree
from reconciler.model.times import Instant
from reconciler.planning.decide import Decision
from reconciler.reports.status.records import Forecast, with_planned_reason
from reconciler.service.specs.source import Source
from reconciler.ui.history import Damaged, History
from reconciler.ui.indexes import Indexed


@dataclass(frozen=True, slots=True)
class Options:
    """How a site is shown."""

    show_values: bool = False
    """Matrix values may be shown. They can be arguments, so they are not on the status branch."""
    exported: bool = False
    """The pages are static files, which nothing keeps current but a later export."""


@dataclass(frozen=True, eq=False)
class Reading(Indexed):
    """What Git said at one time. Nothing in it changes, so any thread may render from it."""

    name: str
    """The name of the repository, with no host or path."""
    now: Instant
    """The time that the pages are as of."""
    fetched_at: Instant | None = None
    """When Git last answered. None if it has not since this process began."""
    commit: str | None = None
    """The status commit. None while there are no records."""
    changed_at: Instant | None = None
    """When that commit was made. An idle site makes none, so this says nothing about the data being old."""
    remote: str = ""
    """The address of the repository, with no credentials."""
    simulated: bool = False
    records: Records = field(default_factory=Records)
    history: History = field(default_factory=lambda: History({}))
    damaged: Sequence[Damaged] = ()
    tree: Tree | None = None
    """The spec files. None if the repository has no commit."""
    offline: Offline | None = None
    """The decision from the stored snapshot. None if there is no snapshot, or with a `failure`."""
    foreseen: Plan = field(default_factory=Plan)
    """The decision's plan with its estimates, as if a reconciler were at work."""
    forecast: Forecast = field(default_factory=Forecast)
    """What `status` has beside the records: the plan to show, the snapshot's age and the reconciler's absence."""
    failure: ReconcilerError | None = None
    """Why the specs, the records or the snapshot could not be read."""
    outage: Unreachable | None = None
    """Why this may not be the newest that Git has."""
    source: Callable[[], AbstractContextManager[Source | None]] = field(default=nullcontext)
    """Lends the source to one thread at a time, as for remedies. It gives None once that has moved to other specs."""

    def __post_init__(self) -> None:
        # A frozen class takes attributes only this way.
        vars(self).update(vars(Indexed()))

    @property
    def decision(self) -> Decision | None:
        """The decision, whose `context` has the specs and the stored snapshot."""
        return self.offline.decision if self.offline else None

    @property
    def plan(self) -> Plan:
        """The plan to show, with its estimates. It promises no start if the reconciler has ended."""
        return self.forecast.plan

    @property
    def jobs(self) -> Mapping[str, Record]:
        """Every sound record, sorted by id. A waiting job's has the reason and the message that `status` gives."""
        return self.cached(_jobs)

    @property
    def version(self) -> str:
        """A text that differs between two readings whose pages differ."""
        revision = self.tree.revision if self.tree else None
        facts = (self.commit, revision, self.simulated, self.now, bool(self.outage), str(self.failure))
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]

    def values(self, options: Options) -> Mapping[str, Mapping[str, str]]:
        """The matrix values of each trial that is still declared, by id. There are none unless they may be shown."""
        return self.cached(_values) if options.show_values else {}


def _jobs(reading: Reading) -> dict[str, Record]:
    live = {job.id: with_planned_reason(job, reading.forecast) for job in reading.records.live.values()}
    jobs = {**reading.history.jobs, **live}
    return {job_id: jobs[job_id] for job_id in sorted(jobs)}


def _values(reading: Reading) -> Mapping[str, Mapping[str, str]]:
    declared = reading.decision.context.specs.jobs.values() if reading.decision else ()
    return values_of((*reading.jobs.values(), *declared), reading.tree) if reading.tree else {}
