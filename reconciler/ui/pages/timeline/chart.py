"""What one address of the timeline shows: an axis, the reservations on it, and a lane of rows for each queue."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from reconciler.model.plan import ReservationPlan
from reconciler.model.reservations import FOREVER
from reconciler.reports.text import by_interest
from reconciler.ui.pages.overview.queues import QueueRow, queue_rows
from reconciler.ui.pages.timeline.axis import SPANS, Axis, fitted, fixed
from reconciler.ui.pages.timeline.blocking import Blocking
from reconciler.ui.pages.timeline.rows import Row, most_telling, own_row, place_of, rows_of
from reconciler.ui.pages.timeline.shapes import Area, area
from reconciler.ui.pages.timeline.tracks import WAITS, EndedTracks, Track, live_tracks
from reconciler.ui.reading import Reading

_MOST_ROWS, _MOST_LANES, _MOST_RESERVATIONS = 120, 60, 12
LISTED, LISTED_ALONE = 5, 10
"""How many of those in a job's way its details name and its chart draws: among other jobs, and on its own timeline."""
_MANY_LANES = 12
"""With more lanes than this, a long span shows only their use."""
_LATEST = 20
"""How many finished jobs a fitted axis reaches back for."""


class Use(NamedTuple):
    """What a queue and those below it hold of one resource over time, against its bounds."""

    resource: str
    area: Area
    min: int
    max: int | None


@dataclass(frozen=True, slots=True)
class Lane:
    """The part of a chart for one queue."""

    name: str
    rows: Sequence[Row]
    queue: QueueRow | None = None
    """None if the queue has no record, or only lends the chart some jobs that are in the way."""
    use: Use | None = None
    left_out: Sequence[tuple[str, int]] = ()
    """How many jobs in each state are on the axis and in no row."""


@dataclass(frozen=True, slots=True)
class Chart:
    """All that is drawn."""

    axis: Axis
    lanes: Sequence[Lane]
    reservations: Sequence[ReservationPlan]
    """All that meet the axis, of which `drawn_reservations` have rows."""
    other_queues: Sequence[str] = ()
    """The queues that have no lane, since they are idle or there are too many."""

    @property
    def drawn_reservations(self) -> Sequence[ReservationPlan]:
        over_last = sorted(self.reservations, key=lambda row: row.reservation.is_over(self.axis.now))
        return sorted(over_last[:_MOST_RESERVATIONS], key=lambda row: row.reservation.start)


@dataclass(frozen=True, slots=True)
class View:
    """A choice of queues and of a span. It is also the index that makes their chart."""

    queue: str = ""
    """The queue to show with those below it, or nothing for all."""
    span: str = ""
    """A key of `SPANS`, or nothing for an axis that fits the jobs."""
    most_rows: int = _MOST_ROWS

    def __call__(self, reading: Reading) -> Chart:
        queues = {row.name: row for row in reading.cached(queue_rows)}
        jobs = _JobsByQueue(reading)
        unrecorded = sorted(jobs.queues - queues.keys())
        names = [name for name in (*queues, *unrecorded) if self._shows(name, queues)]
        axis = fixed(SPANS[self.span], reading.now) if self.span else fitted(jobs.recent(names), reading.now)
        tracks = {name: jobs.since(name, axis.start) for name in names}
        busy = {each for name in names if tracks[name] for each in _line(name, queues)}
        drawn = [name for name in names if name in busy][:_MOST_LANES]
        rows = self._rows({name: tracks[name] for name in drawn}, reading)
        use = _uses([track for each in tracks.values() for track in each], queues, drawn, axis, reading)
        lanes = [
            Lane(name, sorted(own, key=place_of), queues.get(name), use.get(name), _left_out(tracks[name], own))
            if name in drawn
            else Lane(name, sorted(own, key=place_of))
            for name, own in rows.items()
        ]
        return Chart(axis, lanes, _reservations(reading, axis), [name for name in names if name not in drawn])

    def with_fewer_rows(self) -> "View":
        return replace(self, most_rows=self.most_rows // 2)

    def _shows(self, name: str, queues: Mapping[str, QueueRow]) -> bool:
        return not self.queue or self.queue in _line(name, queues)

    def _rows(self, tracks: Mapping[str, Sequence[Track]], reading: Reading) -> dict[str, list[Row]]:
        """The rows of each lane. A third as many again go to the jobs that those wait for, in whichever queue."""
        with_jobs = sum(map(bool, tracks.values()))
        is_long = self.span in ("week", "month")
        room = min(max(1, self.most_rows // max(1, with_jobs)), 60 if with_jobs == 1 else 20)
        if is_long and with_jobs > _MANY_LANES:
            return {name: [] for name in tracks}
        largest_family = 12 if self.queue and with_jobs == 1 else 3
        rows = {
            name: most_telling(rows_of(each, name, largest_family), room, is_long_span=is_long)
            for name, each in tracks.items()
        }
        drawn = [row for each in rows.values() for row in each]
        seen = {track.id for row in drawn for track in row.tracks}
        blockers = [reading.cached(Blocking).of(row.lead.id) for row in sorted(drawn, key=place_of)]
        # Every waiting job gets its first blocker before any gets its second.
        wanted = {each[at].id: each[at] for at in range(LISTED) for each in blockers if at < len(each)}
        for track in [each for each in wanted.values() if each.id not in seen][: self.most_rows // 3]:
            rows.setdefault(track.row.queue, []).append(own_row(track))
        return rows


def chart_of_job(reading: Reading, track: Track) -> Chart:
    """One job, below the first of those that are in its way."""
    tracks = [*reading.cached(Blocking).of(track.id)[:LISTED_ALONE], track]
    rows: dict[str, list[Row]] = {}
    for each in tracks:
        rows.setdefault(each.row.queue, []).append(own_row(each))
    lanes = [Lane(name, sorted(own, key=place_of)) for name, own in rows.items()]
    axis = fitted(tracks, reading.now)
    return Chart(axis, sorted(lanes, key=lambda lane: lane.name == track.row.queue), _reservations(reading, axis))


class _JobsByQueue:
    """The live and the finished jobs of each queue, under its present name."""

    def __init__(self, reading: Reading) -> None:
        self._ended, self._tracks = reading.history.cached(EndedTracks), reading.cached(live_tracks)
        self._live: dict[str, list[Track]] = {}
        for track in self._tracks.values():
            self._live.setdefault(track.row.queue, []).append(track)
        self._recorded_as: dict[str, list[str]] = {}
        renames = reading.records.renames()
        for name in self._ended.queues:
            self._recorded_as.setdefault(renames.get(name, name), []).append(name)
        self.queues = {*self._live, *self._recorded_as}

    def since(self, queue: str, start: int) -> list[Track]:
        ended = (track for name in self._recorded_as.get(queue, ()) for track in self._ended.since(name, start))
        # A finished job that is asked to run again has a live track, with its past.
        return [*(track for track in ended if track.id not in self._tracks), *self._live.get(queue, ())]

    def recent(self, queues: Sequence[str]) -> list[Track]:
        """The live jobs of these queues, and the last few that finished."""
        names = [name for queue in queues for name in self._recorded_as.get(queue, ())]
        ended = sorted((each for name in names for each in self._ended.latest(_LATEST, name)), key=lambda t: t.order)
        return [*ended[-_LATEST:], *(track for queue in queues for track in self._live.get(queue, ()))]


def _line(name: str, queues: Mapping[str, QueueRow]) -> list[str]:
    """The queue and those above it."""
    return [*queues[name].above, name] if name in queues else [name]


def _left_out(tracks: Sequence[Track], rows: Sequence[Row]) -> list[tuple[str, int]]:
    drawn = {track.id for row in rows for track in row.tracks}
    counts = Counter(track.state for track in tracks if track.id not in drawn)
    return sorted(counts.items())


def _uses(
    tracks: Sequence[Track], queues: Mapping[str, QueueRow], drawn: Sequence[str], axis: Axis, reading: Reading
) -> dict[str, Use]:
    """The use of each drawn queue, of the resource that the Overview names first for it."""
    resources = {name: queues[name].shares[0].resource for name in drawn if name in queues and queues[name].shares}
    for name in drawn:
        if name in queues and name not in resources:
            resources[name] = _first_asked_for([track for track in tracks if track.row.queue == name])
    lines = {name: [each for each in _line(name, queues) if each in resources] for name in queues}
    lines |= {former: lines[name] for former, name in reading.records.renames().items() if name in lines}
    held: dict[str, list[tuple[int, int, int]]] = {name: [] for name in resources}
    for stretch in (each for track in tracks for each in track.stretches if each.kind not in WAITS):
        for name in lines.get(stretch.queue, ()):
            held[name].append((stretch.start, stretch.end, stretch.requests.get(resources[name], 0)))
    uses = {}
    for name, resource in resources.items():
        spec = reading.records.queues[name].spec
        least = spec.min.get(resource) or sum(quota.min.get(resource, 0) for quota in spec.flavors)
        most = spec.max.get(resource)
        uses[name] = Use(resource, area(held[name], axis, max(least, most or 0)), least, most)
    return uses


def _first_asked_for(tracks: Sequence[Track]) -> str:
    """The resource to show of a queue that has no bounds and holds nothing now."""
    asked = {name for track in tracks for name in track.row.requests}
    return next(iter(by_interest(asked)), "cpu")


def _reservations(reading: Reading, axis: Axis) -> list[ReservationPlan]:
    recorded = [ReservationPlan(each, None) for each in reading.records.summary.reservations.values()]
    rows = reading.plan.reservations if reading.decision else recorded
    return [row for row in rows if axis.meets(row.reservation.start, row.reservation.end or FOREVER)]
