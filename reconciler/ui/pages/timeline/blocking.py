"""The jobs that are in a waiting job's way, as `explain` lists them."""

from collections.abc import Hashable, Sequence

from reconciler.analysis.blockers import Blockers
from reconciler.model.phases import Action
from reconciler.ui.pages.timeline.tracks import Track, live_tracks
from reconciler.ui.reading import Reading


class Blocking:
    """The index of who waits for whom. It answers only when asked, since a page shows few of a large backlog."""

    def __init__(self, reading: Reading) -> None:
        self._rows, self._tracks = reading.foreseen.jobs, reading.cached(live_tracks)
        self._blockers = Blockers(reading.decision) if reading.decision else None
        self._known: dict[Hashable, list[Track]] = {}

    def of(self, job_id: str) -> Sequence[Track]:
        row = self._rows.get(job_id)
        if self._blockers is None or row is None or row.action is not Action.WAIT:
            return ()
        alike = self._blockers.likeness(row)
        if alike not in self._known:
            self._known[alike] = [self._tracks[each] for each in self._blockers.of(row) if each in self._tracks]
        return self._known[alike]
