"""All entries of the list of jobs, and the filters that choose among them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from reconciler.model.phases import Phase
from reconciler.model.users import user_key
from reconciler.reports.status.lineage import lineage
from reconciler.ui import addresses
from reconciler.ui.pages.jobs.entries import Entry, finished_entries, live_entries
from reconciler.ui.reading import Reading


class View(NamedTuple):
    """The filters of a list. An empty one lets every job through."""

    queue: str = ""
    """A queue, which stands for those below it too."""
    phase: str = ""
    """A phase in lower case."""
    user: str = ""
    """A `user_key`."""

    def address(self, page: int = 1) -> str:
        return addresses.jobs(queue=self.queue, phase=self.phase, user=self.user, page=page)


class Catalog:
    """The entries of one reading, in the order of the list."""

    def __init__(self, reading: Reading) -> None:
        records = reading.records
        self.entries = [*live_entries(reading), *reading.history.cached(finished_entries)]
        self.all = [each for entry in self.entries for each in (entry, *entry.members)]
        """The same, with the jobs of each group after the group's own entry."""
        names = {*records.queues, *(row.queue.name for row in reading.plan.queues)}
        names.update(entry.queue for entry in self.all)
        renames = records.renames()
        self._lineages = {name: {name, *lineage(records, renames.get(name, name))} for name in names}
        users = Counter(entry.user for entry in self.all)
        users.update(row.user for row in reading.plan.jobs.values())
        spellings: dict[str, str] = {}
        for name, _ in users.most_common():
            spellings.setdefault(user_key(name), name)
        self.choices = {
            "queue": {name: name for name in sorted(names) if name},
            "phase": {phase.lower(): phase.value for phase in Phase},
            "user": {key: name for key, name in spellings.items() if key},
        }
        """The name to show for each value of each filter. The users with the most jobs come first."""
        self.by_slug = {key: {addresses.slug(value): value for value in some} for key, some in self.choices.items()}
        self.listed = lru_cache(maxsize=16)(self._listed)
        """Gives the entries that a view lets through."""

    def single_views(self) -> Iterator[View]:
        """Each view that has one filter."""
        for key, values in self.choices.items():
            yield from (View(**{key: value}) for value in values)

    def test_of(self, view: View) -> Callable[[Entry], bool]:
        """The function that tells whether a view's filters let an entry through."""
        queues = {name for name, above in self._lineages.items() if not view.queue or view.queue in above}
        return lambda entry: (
            entry.queue in queues
            and (not view.phase or entry.phase.lower() == view.phase)
            and (not view.user or user_key(entry.user) == view.user)
        )

    @cached_property
    def searchable(self) -> list[tuple[Entry, str]]:
        """Each of `all` with its text."""
        return [(entry, entry.text) for entry in self.all]

    def matching(self, view: View, words: Sequence[str]) -> list[Entry]:
        """The entries of a view whose text has all the words. A group that matches stands for its jobs."""
        passes, found, grouped = self.test_of(view), [], set[str]()
        candidates = self.searchable
        for word in words:
            candidates = [each for each in candidates if word in each[1]]
        for entry, _ in candidates:
            if passes(entry) and (entry.members or entry.id not in grouped):
                found.append(entry)
                grouped.update(each.id for each in entry.members)
        return found

    def _listed(self, view: View) -> list[Entry]:
        passes, found = self.test_of(view), []
        for entry in self.entries:
            if passes(entry):
                found.append(entry)
            elif entry.members:
                found += filter(passes, entry.members)
        return found
