"""Makes one reading of a repository after another, by the functions of `status` and `explain`."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from reconciler.analysis.forecast import forecast
from reconciler.commands.shared.absence import absence_of, without_starts
from reconciler.commands.shared.offline import NoSnapshot, decide_offline
from reconciler.git.specs.dates import commit_time
from reconciler.git.status.branch import StatusBranch, Stored
from reconciler.git.status.mirror import Mirror
from reconciler.git.status.run_times import read_run_times
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.records import QueueRecord, Record, Records
from reconciler.model.specs import Tree
from reconciler.model.times import MINUTE
from reconciler.reports.status.records import Forecast
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.wiring import wall_clock
from reconciler.ui.history import History, damaged_in, without_stand_ins
from reconciler.ui.reading import Reading

log = logging.getLogger(__name__)

READ_AGAIN_AFTER = MINUTE
"""Time limits and estimates move with the clock, so a reading is made anew this often even if Git has no news."""


class Reader:
    """A repository and its latest reading. One thread calls `read`, and any may use the readings meanwhile."""

    def __init__(
        self, repo: str, ref: str | None = None, *, simulated: bool = False, clock: Callable[[], int] = wall_clock
    ) -> None:
        self._source, self._only_simulated, self._clock = Source(repo, ref, commits_only=True), simulated, clock
        assert self._source.repository is not None
        self._clone = self._source.repository.clone
        self._remote = self._source.repository.address()
        self._name = Path(self._remote.removesuffix("/.git")).name.removesuffix(".git")
        self._lock = threading.RLock()
        """Held while the source is used, but not for the remote, the records or the forecast, which take long."""
        self._mirror, self._history = Mirror(self._clone), History({})
        self._branches: dict[str, StatusBranch] = {}
        self._store, self._generation = RecordStore(None), 0
        self._fetched_at: int | None = None
        self.latest = Reading(self._name, 0)
        """The last reading that was made."""

    def close(self) -> None:
        self._source.close()

    def read(self) -> Reading:
        """Fetch, and return a reading of what Git has now. That is the last one, if it still holds.

        It raises nothing: the reading says what has failed. If no records can be read, it keeps the last ones.
        """
        last = self.latest
        try:
            reading = self._next()
        except Unreachable as error:
            reading = replace(last, outage=self._source.outage or error)
        except Exception as error:
            reading = self._failed(_as_failure(error, "Reading Git"))
        if reading.version == last.version:
            return last
        if reading.history is not last.history:
            reading.history.warm_like(last.history)
        reading.warm_like(last)
        self.latest = reading
        return reading

    def _failed(self, error: ReconcilerError) -> Reading:
        """The last reading with a failure, or one with only the specs if there has been no reading of records."""
        if self.latest.commit:
            return replace(self.latest, failure=error)
        reading = Reading(self._name, self._clock(), self._fetched_at, failure=error)
        with suppress(ReconcilerError), self._lock:
            reading = replace(reading, tree=self._source.tree())
        return reading

    def _next(self) -> Reading:
        branch, simulated = self._fetch()
        source, last, now, commit = self._source, self.latest, self._clock(), branch.tip()
        tree = source.tree()
        is_same = tree is last.tree and commit == last.commit and bool(source.outage) == bool(last.outage)
        is_same = is_same and (commit is None or simulated == last.simulated)
        if is_same and not last.failure and now - last.now < READ_AGAIN_AFTER:
            return last
        reading = Reading(self._name, now, self._fetched_at, remote=self._remote, tree=tree, outage=source.outage)
        if commit is None:
            return reading
        reading = self._with_records(replace(reading, commit=commit, simulated=simulated), branch, commit)
        return replace(self._with_decision(reading), source=partial(self._lend, tree))

    def _fetch(self) -> tuple[StatusBranch, bool]:
        """Move on to the newest specs. Returns the branch with the records, and whether those are simulated."""
        self._source.outage = None
        self._ask(self._source.fetch)
        with self._lock:
            self._source.refresh()
        if self._fetched_at is None and self._source.outage is None:
            self._source.fetch_history()
        branch, simulated = self._branch(simulated=self._only_simulated), self._only_simulated
        if not simulated and branch.tip() is None:
            branch, simulated = self._branch(simulated=True), True
        if self._source.outage is None:
            self._fetched_at = self._clock()
        return branch, simulated

    def _branch(self, *, simulated: bool) -> StatusBranch:
        """The status branch, freshly fetched. The same object is kept, since it caches the stored snapshot."""
        with self._lock:
            named = self._source.status_branch(simulated=simulated)
        assert named is not None
        branch = self._branches.setdefault(named.name, named)
        self._ask(partial(branch.fetch, history=False))
        return branch

    def _ask(self, fetch: Callable[[], None]) -> None:
        """Fetch, unless Git has just failed to answer. What an earlier fetch has left will do then."""
        if self._source.outage is None:
            try:
                fetch()
            except Unreachable as error:
                if self.latest.now and not self.latest.outage:
                    log.warning("Git does not answer, and is asked again: %s", error)
                self._source.outage = error

    def _with_records(self, reading: Reading, branch: StatusBranch, commit: str) -> Reading:
        summary = branch.summary(commit)
        live, queues, finished = (self._mirror.files(commit, folder) for folder in ("jobs", "queues", "finished"))
        if finished is not self._history.files:
            self._history = History(finished)
        history = self._history
        if commit != self._store.pushed().commit:
            records = Records(
                {each.id: each for each in live.values() if isinstance(each, Record)},
                history,
                {each.spec.name: each for each in queues.values() if isinstance(each, QueueRecord)},
                summary,
                cache(partial(read_run_times, self._clone.objects, commit, lambda _: iter(history.jobs.values()))),
            )
            self._store, self._generation = RecordStore(branch, Stored(commit, records)), self._generation + 1
        return replace(
            reading,
            changed_at=commit_time(self._clone, commit),
            records=self._store.pushed().records,
            history=history,
            damaged=[*damaged_in(queues), *damaged_in(live), *history.damaged],
        )

    def _with_decision(self, reading: Reading) -> Reading:
        """The reading with its forecast. The records are worth showing even if none can be made."""
        with self._lock:
            absence = absence_of(self._source, self._store, simulated=reading.simulated)
        reading = replace(reading, forecast=Forecast(absence=absence))
        try:
            with self._lock:
                offline = decide_offline(self._source, self._store, reading.now, self._generation)
            plan = without_stand_ins(forecast(offline.decision), reading.history, reading.records.live)
        except NoSnapshot:
            return reading
        except Exception as error:
            return replace(reading, failure=_as_failure(error, "The forecast"))
        shown = Forecast(without_starts(plan, absence), offline.age, None, absence)
        return replace(reading, now=offline.decision.context.now, offline=offline, foreseen=plan, forecast=shown)

    @contextmanager
    def _lend(self, tree: Tree) -> Iterator[Source | None]:
        with self._lock:
            yield self._source if self._source.tree() is tree else None


def _as_failure(error: Exception, work: str) -> ReconcilerError:
    """The error to show. The text of one that nobody foresaw is left out, as it may quote a secret."""
    if isinstance(error, ReconcilerError):
        return error
    return ReconcilerError(f"{work} met {contain(error, 'the pages')}.")
