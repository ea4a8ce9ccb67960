"""Which recorded runs a run had to wait for. A record has only the names in `after`, and a job may have run often."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf

from reconciler.analysis.history.runs import PastRun
from reconciler.model.jobs import namespace_of
from reconciler.model.phases import Phase


class Dependencies:
    """Resolves names to the keys of runs. The trials of a matrix get the very same set, which keeps a replay quick."""

    def __init__(self, runs: Iterable[PastRun]) -> None:
        self._named: dict[str, list[PastRun]] = defaultdict(list)
        """The runs of each job and of each matrix, in the order in which they ended."""
        for run in sorted(runs, key=lambda run: (_end(run), run.note.run)):
            self._named[run.record.id].append(run)
            if run.record.parent:
                self._named[run.record.parent].append(run)
        self._known: dict[tuple[str, int], frozenset[str]] = {}

    def of(self, run: PastRun) -> tuple[frozenset[str], ...]:
        """The runs that had to end first: for each name in its `after`, and the job's own run before this one."""
        groups = list(self._after(run))
        if run.note.run > 1:
            earlier = [each for each in self._named[run.record.id] if each.record is run.record]
            if before := [each for each in earlier if each.note.run < run.note.run]:
                groups.append(frozenset({before[-1].key}))
        return tuple(dict.fromkeys(filter(None, groups)))

    def lacks_one_of(self, run: PastRun) -> bool:
        """True if a name in its `after` has no run, as that of a job whose spec has always had an error."""
        return any(f"{namespace_of(run.record.id)}/{name}" not in self._named for name in run.note.after)

    def _after(self, run: PastRun) -> Iterator[frozenset[str]]:
        """A run that started or was skipped had waited for what had ended by then. Any other, for all that had come."""
        for name in run.note.after:
            key = f"{namespace_of(run.record.id)}/{name}"
            runs = self._named.get(key, [])
            if run.attempts or run.phase is Phase.SKIPPED:
                count = bisect_right(runs, run.attempts[0].start if run.attempts else _end(run), key=_end)
            else:
                count = len(runs)
                while count and runs[count - 1].note.submit > _end(run):
                    count -= 1
            yield self._latest(key, count)

    def _latest(self, key: str, count: int) -> frozenset[str]:
        """Each job's latest run among the first of a name. One that was skipped stands for those it was to follow."""
        if (key, count) not in self._known:
            self._known[key, count] = frozenset()
            latest = {run.record.id: run for run in self._named.get(key, [])[:count]}.values()
            skipped = [run for run in latest if run.phase is Phase.SKIPPED]
            causes = {group for run in skipped for group in self._after(run)}
            self._known[key, count] = frozenset(run.key for run in latest if run.phase is not Phase.SKIPPED).union(
                *causes
            )
        return self._known[key, count]


def _end(run: PastRun) -> float:
    return inf if run.end is None else run.end
