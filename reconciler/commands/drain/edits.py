"""The changes that `drain` and `undrain` make, with what the user is told and asked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.analysis.occupancy import jobs_by_node
from reconciler.commands.changes.types import Base, Change
from reconciler.commands.drain.files import Drains, is_for_cluster_of
from reconciler.commands.drain.names import nodes_named
from reconciler.commands.shared.offline import NoSnapshot, decide_from, stored_snapshot
from reconciler.git.status.snapshots import BadSnapshot, Dated
from reconciler.model.clusters import called, cluster_key, qualified, unqualified
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.reservations import Reservation
from reconciler.model.times import DAY, LAST_INSTANT, MINUTE, Instant, format_duration, format_instant, parse_duration
from reconciler.reports.status.occupancy import Occupancy
from reconciler.scheduling.reservations.access import LOOK_AHEAD
from reconciler.specs.fields import parse_zoned_time

_NAMED = 4
_OLD = DAY
"""From this age on, a snapshot is worth a warning. That of a quiet cluster is often hours old."""


class Deadline(NamedTuple):
    """The value of `--by`: a time, or a number of seconds from now."""

    seconds: int
    is_relative: bool

    @classmethod
    def parse(cls, text: str) -> "Deadline":
        """Raises UsageError unless the text is `now`, a duration, or a time with a zone."""
        try:
            return cls(0 if text.strip().lower() == "now" else parse_duration(text.lstrip("+")), is_relative=True)
        except ValueError:
            pass
        try:
            return cls(parse_zoned_time(text), is_relative=False)
        except ValueError as error:
            raise UsageError(
                f"--by {str(error).rstrip('.')}. A duration like 4h will do too, and so will now."
            ) from None

    def at(self, now: int) -> Instant:
        return min(now + self.seconds, LAST_INSTANT) if self.is_relative else self.seconds


def drain(typed: Sequence[str], by: Deadline | None, base: Base) -> tuple[Change, Occupancy | None]:
    """The change that drains these nodes, and their jobs as they fare after it. With no snapshot those are unknown."""
    dated, drains = _snapshot(base), Drains(base)
    known = [node.name for node in dated.snapshot.nodes] if dated else None
    nodes = nodes_named(typed, known, base.specs, dated.snapshot.outages if dated else ())
    # With no deadline the window opens at once, so the node is free as soon as can be and a sick one gets no more work.
    # It is set back a little, in case this clock is ahead of the reconciler's.
    start = by.at(base.now) if by else base.now - MINUTE
    moved = [node for node in nodes if not any(_serves(each, by, base.now) for each in drains.of(node))]
    if moved and by and start < base.now:
        raise UsageError(
            f"--by {format_instant(start)} was {format_duration(base.now - start)} ago. "
            "Check the date and the zone. To evict at once, write --by now."
        )
    notes = _already_drained(sorted(set(nodes) - set(moved)), drains)
    earlier = {each.name: each for node in moved for each in drains.of(node) if not each.is_over(base.now)}
    notes += (_replacing(each, start, base.now) for each in earlier.values())
    questions = [
        f"With no --by, this calls off the evictions for {format_instant(each.start)} of Reservation {each.name}."
        for each in earlier.values()
        if each.evict and by is None
    ]
    drains.remove(moved)
    added = drains.add(moved, start, evict=by is not None)
    notes += (f"Reservation {each.name} goes in {each.file}." for each in added)
    occupancy = None
    if dated:
        decision, age = decide_from(drains.specs(), dated, base.records, base.now)
        occupancy = Occupancy(
            jobs_by_node(decision, set(nodes)), decision.context.now, age, base.simulated, base.absence
        )
    notes += _doubts(base, occupancy, start)
    if moved:
        questions += _unseen_harm(moved, dated, occupancy, evict=by is not None)
    message = f"Drain {first_few(moved, _NAMED)}" + (f" by {format_instant(start)}" if by else "")
    # It names no `jobs`, or an error in the file of one that runs on these nodes would count against it.
    return Change(message, drains.files, notes=notes, questions=questions), occupancy


def undrain(typed: Sequence[str], base: Base) -> Change:
    """The change that gives these nodes back. A Reservation that `drain` did not write is left as it is."""
    dated, drains = _snapshot(base), Drains(base)
    present = {node.name: node for node in dated.snapshot.nodes} if dated else {}
    reservations = [each for each in base.specs.shared.reservations.values() if each]
    is_fleet = len(base.specs.shared.clusters) > 1
    # A node is often drained in order to be removed, so one that only a Reservation still names is known too.
    listed = {qualified(each.cluster if is_fleet else "", node) for each in reservations for node in each.nodes}
    listed -= {unqualified(name) for name in present if is_fleet}
    nodes = nodes_named(typed, {*present, *listed}, base.specs, dated.snapshot.outages if dated else ())
    drained, notes = [], []
    for node in nodes:
        labels = present[node].labels if node in present else {}
        others = [
            f"{each.file}:{each.line}: Reservation {each.name} takes {node}, and `drain` did not write it. "
            "To give the node back, edit or remove it by hand."
            for each in reservations
            if not (each.is_drain and each.nodes) and not each.is_over(base.now)
            if is_for_cluster_of(each, node) and each.takes(unqualified(node), labels)
        ]
        if drains.of(node):
            drained.append(node)
            notes += others
        elif others:
            raise ReconcilerError(others[0])
        else:
            notes.append(f"{node} is not drained.")
    drains.remove(drained)
    if unusable := [unqualified(node) for node in nodes if node in present and not present[node].usable]:
        notes.append(f"Cordoned or not ready: {first_few(unusable, _NAMED)}. Jobs return after `kubectl uncordon`.")
    return Change(f"Undrain {first_few(drained, _NAMED)}", drains.files, notes=notes)


def _snapshot(base: Base) -> Dated | None:
    try:
        return stored_snapshot(base.store)
    except (NoSnapshot, BadSnapshot):
        return None


def _serves(drain: Reservation, by: Deadline | None, now: int) -> bool:
    """Whether a drain that exists already does what is asked for."""
    if drain.end is not None or drain.queues:
        return False
    if by is None:
        return drain.start <= now
    return drain.evict and (drain.start == by.at(now) or max(drain.start, by.at(now)) <= now)


def _already_drained(nodes: Sequence[str], drains: Drains) -> list[str]:
    by_drain: dict[str, list[str]] = {}
    for node in nodes:
        by_drain.setdefault(drains.of(node)[0].name, []).append(node)
    return [f"Reservation {name} already drains {first_few(own, _NAMED)}." for name, own in by_drain.items()]


def _replacing(earlier: Reservation, start: int, now: int) -> str:
    terms = f"by {format_instant(earlier.start)}" if earlier.evict else "with no deadline"
    reopens = " Short jobs may start there again until the new time." if earlier.start <= now < start else ""
    return f"For these nodes, this replaces the drain {terms} of Reservation {earlier.name}.{reopens}"


def _doubts(base: Base, occupancy: Occupancy | None, start: int) -> Iterator[str]:
    """Warnings of what may make the times that were given wrong."""
    if occupancy and occupancy.age and occupancy.age.seconds >= _OLD:
        yield (
            f"warning: the snapshot is from {format_instant(occupancy.age.taken_at)}. Either nothing has changed "
            "since, or nothing is reconciling and the nodes will not empty. `reconciler nodes --jobs` asks the cluster."
        )
    if start > base.now + LOOK_AHEAD:
        yield (
            f"warning: until {format_instant(start - LOOK_AHEAD)}, jobs with no time limit may still start there. "
            "They are evicted in time, unless they are not preemptible."
        )


def _unseen_harm(nodes: Sequence[str], dated: Dated | None, occupancy: Occupancy | None, *, evict: bool) -> list[str]:
    """Questions on what the plan cannot show. Those on the jobs that it evicts are asked for every change."""
    then = " Any job that is on them at that time is evicted." if evict else ""
    if dated is None or occupancy is None:
        return [f"The status branch has no snapshot to read, so neither the nodes nor their jobs are known.{then}"]
    if not evict:
        return []
    silent = sorted(dated.snapshot.outages.keys() & set(map(cluster_key, nodes)))
    questions = [f"The jobs on these nodes are not known, as {called(key)} is out of reach.{then}" for key in silent]
    there = {job.id for each in occupancy.nodes for job in each.jobs}
    coming = {job.id for each in occupancy.nodes for job in each.may_come if job.evicted_at is not None}
    return questions + [
        f"{job_id} is running elsewhere, and would be evicted if one of its later pods is on these nodes then."
        for job_id in sorted(coming - there)
    ]
