"""Which jobs have a page, and how a job is tied to others: by `after`, by its matrix and by its schedule."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reconciler.model.jobs import namespace_of
from reconciler.model.phases import Phase
from reconciler.model.records import Record
from reconciler.ui import addresses
from reconciler.ui.history import History
from reconciler.ui.pages.jobs.entries import Entry, entry_of, newest_first
from reconciler.ui.reading import Reading


class Related(NamedTuple):
    """A job or a matrix that another runs after, or before."""

    id: str
    address: str
    """Empty if it has no page."""
    phases: dict[Phase, int]
    """How many of its jobs are in each phase."""
    when: str
    """`succeeded` or `finished`, or empty if only the record tells of the dependency."""


class _Families:
    """Some records by their matrix and by their schedule."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.phases: dict[str, Counter[Phase]] = {}
        self.times: dict[str, list[Record]] = {}
        for record in records:
            if record.parent:
                self.phases.setdefault(record.parent, Counter())[record.phase] += 1
            if record.time_of:
                self.times.setdefault(record.time_of, []).append(record)


def _finished_families(history: History) -> _Families:
    return _Families(history.jobs.values())


class Relations:
    """The ties between the jobs of one reading."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._live = _Families(reading.records.live.values())
        self._finished = reading.history.cached(_finished_families)
        self._specs = reading.decision.context.specs.jobs if reading.decision else {}
        self.schedules = {*reading.records.summary.schedules, *(row.id for row in reading.plan.schedules)}
        self.schedules.update(self._live.times, self._finished.times)
        """The ids of the schedules, with those of which only jobs are left."""
        self._others = {*reading.plan.jobs, *self.schedules, *(each.job for each in reading.damaged if each.job)}
        self._dependents: dict[str, dict[str, str]] = {}
        for spec in self._specs.values():
            for each in spec.after:
                self._dependents.setdefault(f"{spec.namespace}/{each.name}", {})[spec.parent or spec.id] = each.when

    def ids(self) -> list[str]:
        """The id of everything that has a page."""
        return sorted({*self._reading.records.live, *self._reading.history.jobs, *self._others})

    def has_page(self, key: str) -> bool:
        return key in self._others or self.record(key) is not None

    def record(self, key: str) -> Record | None:
        return self._reading.records.live.get(key) or self._reading.history.jobs.get(key)

    def address(self, key: str) -> str:
        """The address of a job, a schedule or a matrix. It is empty if there is no such page."""
        if self.has_page(key):
            return addresses.job(key)
        return addresses.matrix(key) if key in self._live.phases or key in self._finished.phases else ""

    def jobs_of(self, schedule: str) -> list[Entry]:
        """The jobs of a schedule: the live ones, and then the newest."""
        live = [entry_of(self._reading.jobs[each.id]) for each in self._live.times.get(schedule, ())]
        return [*live, *newest_first(self._finished.times.get(schedule, ()))]

    def after(self, key: str) -> list[Related]:
        """What a job runs after, by its spec or else by its record."""
        spec, record = self._specs.get(key), self.record(key)
        names = dict.fromkeys(record.runs[-1].after if record and record.runs else (), "")
        if spec:
            names = {each.name: each.when for each in spec.after}
        return [self._related(f"{namespace_of(key)}/{name}", when) for name, when in names.items()]

    def before(self, key: str, matrix: str) -> Iterator[Related]:
        """What is declared to run after a job, or after its matrix."""
        waiting = self._dependents.get(matrix, {}) | self._dependents.get(key, {})
        return (self._related(other, when) for other, when in waiting.items())

    def _related(self, key: str, when: str) -> Related:
        phases = self._live.phases.get(key, Counter()) + self._finished.phases.get(key, Counter())
        if job := self.record(key) or self._reading.plan.jobs.get(key):
            phases = Counter([job.phase])
        return Related(key, self.address(key), dict(phases), when)
