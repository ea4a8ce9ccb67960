"""The rows of a lane: which jobs share one, and which are drawn when there is no room for all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from reconciler.model.phases import Phase
from reconciler.model.plan import InTheWay
from reconciler.ui import addresses
from reconciler.ui.pages.timeline.axis import Axis
from reconciler.ui.pages.timeline.shapes import Area, accelerators, area, marks
from reconciler.ui.pages.timeline.tracks import WAITS, Track


class Row(NamedTuple):
    """One job, or the jobs of one matrix or schedule in one queue."""

    anchor: str
    tracks: Sequence[Track]
    """In their order."""

    @property
    def is_group(self) -> bool:
        return len(self.tracks) > 1

    @property
    def lead(self) -> Track:
        """The job that stands for the row: the next to start, or else the last to end."""
        return next((each for each in self.tracks if each.state == "waiting"), self.tracks[-1])

    @property
    def phases(self) -> list[tuple[Phase, int]]:
        counts = Counter(each.row.phase for each in self.tracks)
        return [(phase, counts[phase]) for phase in Phase if counts[phase]]

    def at_once(self, axis: Axis) -> Area:
        """How many of its jobs run at each time."""
        held = (each for track in self.tracks for each in track.stretches if each.kind not in WAITS)
        return area(((each.start, each.end, 1) for each in held), axis)

    def mishaps(self, axis: Axis) -> list[tuple[str, float]]:
        stretches = (each for track in self.tracks for each in track.stretches)
        return marks((each for each in stretches if each.ending in ("failed", "evicted")), axis)


class Anchors:
    """Finds the row of a chart that a job is in. That is its own, if it is in a group as well."""

    def __init__(self, rows: Iterable[Row]) -> None:
        groups_first = sorted(rows, key=lambda row: not row.is_group)
        self._row_of = {track.id: row for row in groups_first for track in row.tracks}

    def has_own_row(self, job_id: str) -> bool:
        return job_id in self._row_of and not self._row_of[job_id].is_group

    def of(self, jobs: Iterable[Track | InTheWay]) -> list[str]:
        """The anchors of the rows that these jobs are in, in their order."""
        return list(dict.fromkeys(self._row_of[job.id].anchor for job in jobs if job.id in self._row_of))


def own_row(track: Track) -> Row:
    return Row(addresses.job_anchor(track.id), [track])


def rows_of(tracks: Iterable[Track], queue: str, largest_family: int) -> list[Row]:
    """A row for each job. A larger family shares one, and only the next of it to start also has its own."""
    families: dict[str, list[Track]] = {}
    for track in tracks:
        families.setdefault(track.family, []).append(track)
    rows: list[Row] = []
    for family, members in families.items():
        if not family or len(members) <= largest_family:
            rows += map(own_row, members)
            continue
        group = Row(f"group.{addresses.slug(queue)}.{addresses.job_anchor(family)}", sorted(members, key=_order))
        rows.append(group)
        if group.lead.state == "waiting":
            rows.append(own_row(group.lead))
    return rows


def most_telling(rows: Sequence[Row], most: int, *, is_long_span: bool) -> list[Row]:
    """The rows that there is room for: in turn the next to start, the largest running, and the latest ended.

    The latest would all lie at one spot of a long span, so there the ended jobs that used most are taken.
    """
    if len(rows) <= most:
        return list(rows)
    waiting = sorted((row for row in rows if row.lead.state == "waiting"), key=place_of)
    running = sorted((row for row in rows if row.lead.state == "running"), key=_size, reverse=True)
    ended = sorted((row for row in rows if row.lead.state == "ended"), key=place_of, reverse=True)
    if is_long_span:
        ended.sort(key=_used, reverse=True)
    return [row for turn in zip_longest(waiting[:most], running[:most], ended[:most]) for row in turn if row][:most]


def place_of(row: Row) -> tuple[object, ...]:
    """The key that sorts a lane. A group comes just before its next job to start."""
    return row.lead.order, not row.is_group


def _order(track: Track) -> tuple[object, ...]:
    return track.order


def _used(row: Row) -> int:
    stretches = (each for track in row.tracks for each in track.stretches)
    return sum((each.end - each.start) * accelerators(each.requests) for each in stretches)


def _size(row: Row) -> int:
    return sum(accelerators(each.row.requests) for each in row.tracks if each.state == "running")
