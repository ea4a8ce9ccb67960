"""The specs that each replay of a backtest goes by, and whether they differ in anything that a replay reads."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.analysis.backtest.renames import Renames, renames_between
from reconciler.model.clusters import by_key
from reconciler.model.diagnostics import first_few
from reconciler.model.queues import Permissions, Queue
from reconciler.model.reservations import Reservation
from reconciler.model.specs import SharedSpecs, Specs
from reconciler.planning.context import Context

_NAMED = 3
_NOT_REPLAYED = (
    "file",
    "block_drains",
    "start_timeout",
    "node_loss_timeout",
    "on_remove",
    "keep_succeeded",
    "keep_failed",
    "keep_logs",
    "notify_events",
    "notify_to",
    "has_pod_defaults",
)
"""The fields of a Queue that no replay reads. A new field counts as read until it is listed here."""


class Setups(NamedTuple):
    """What the two replays differ in."""

    base: Specs
    change: Specs
    renames: Renames
    notes: list[str]

    @property
    def are_alike(self) -> bool:
        """Whether both replays would give the same waits, use and cost."""
        return terms_of(self.base) == terms_of(self.change) and _prices(self.base) == _prices(self.change)


def setups_of(base: Context, head: Context, since: int) -> Setups:
    """The setups for the period from `since` until the time of the two plans."""
    before, after = base.specs.shared.reservations, dict(head.specs.shared.reservations)
    kept: dict[str, list[str]] = {}
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if _placeless(old) != _placeless(new) and (why := _why_kept(old, new, since, head.now)):
            kept.setdefault(why, []).append(name)
            after[name] = old
    renames = renames_between(base.specs, head.specs, head.policy.renames)
    notes = [
        f"The change to reservation {first_few(names, _NAMED)} is not replayed: {why}." for why, names in kept.items()
    ]
    notes += _notes(base.specs, head.specs, renames)
    return Setups(
        _setup(base.specs, before, head.now),
        _setup(head.specs, after, head.now),
        renames,
        notes,
    )


def _setup(specs: Specs, reservations: Mapping[str, Reservation | None], now: int) -> Specs:
    """One side's specs. A reservation that is yet to begin would hold back jobs that never knew of it, so it goes."""
    begun = {name: each for name, each in reservations.items() if each and each.start < now}
    return Specs(queues=specs.queues, shared=replace(specs.shared, reservations=begun))


def obstacle(base: Specs, head: Specs) -> str:
    """Why a replay would not show the change as it is written, or nothing."""
    shared = (each for specs in (base, head) for each in (*specs.shared.flavors.values(), *_reservations(specs)))
    files = {each.file for each in (*base.queues.values(), *head.queues.values(), *shared) if each}
    is_broken = (
        head.queues_in_doubt - base.queues_in_doubt
        or (head.bad_files - base.bad_files) & files
        or _unknown(head.shared) - _unknown(base.shared)
    )
    if head.halted or is_broken:
        return "An error keeps the change's queues, flavors or reservations from being known. Fix that first."
    if base.halted:
        return "An error in the base keeps its queues from being known."
    if ("" in by_key(base.shared.clusters)) != ("" in by_key(head.shared.clusters)):
        return "The change goes from one cluster to several, or back, so the recorded nodes do not fit both sides."
    return ""


def terms_of(specs: Specs) -> tuple[object, ...]:
    """All that decides when jobs start. Specs with equal terms give equal replays."""
    flavors = {name: each and replace(each, file="", prices={}) for name, each in specs.shared.flavors.items()}
    clusters = {
        key: each and replace(each, name="", log_url=None, context=None, prices={}, quarantine=None)
        for key, each in by_key(specs.shared.clusters).items()
    }
    queues = {name: queue_terms(queue) for name, queue in specs.queues.items()}
    return queues, flavors, clusters, {each.name: _placeless(each) for each in _reservations(specs)}


def queue_terms(queue: Queue) -> Queue:
    """The queue with defaults in the fields that no replay reads."""
    blank = Queue("", "")
    defaults = {name: getattr(blank, name) for name in _NOT_REPLAYED}
    return replace(queue, permissions=Permissions(max_priority=queue.permissions.max_priority), **defaults)


def _prices(specs: Specs) -> tuple[object, ...]:
    return tuple(
        {name: each.prices for name, each in documents.items() if each and each.prices}
        for documents in (specs.shared.flavors, by_key(specs.shared.clusters))
    )


def _reservations(specs: Specs) -> Iterator[Reservation]:
    return filter(None, specs.shared.reservations.values())


def _placeless(reservation: Reservation | None) -> Reservation | None:
    return reservation and replace(reservation, file="")


def _unknown(shared: SharedSpecs) -> set[str]:
    """The names of the documents that have errors, and nothing to stand in for them."""
    documents = (*shared.flavors.items(), *shared.reservations.items(), *shared.clusters.items())
    return {name for name, each in documents if each is None}


def _why_kept(old: Reservation | None, new: Reservation | None, since: int, now: int) -> str:
    """Why both replays get the base's form of a reservation, or nothing.

    Otherwise tidying up after maintenance would read as a gain for everyone.
    """
    forms = [each for each in (old, new) if each]
    if any(each.is_drain for each in forms):
        return "a drain is about the state of nodes, which the change cannot alter in the past"
    if all(each.start >= now or each.is_over(since) for each in forms):
        return "it lies outside the period"
    if old and not new and old.is_over(now):
        return "it is over, and removing its file does not undo it"
    return ""


def _notes(base: Specs, head: Specs, renames: Renames) -> Iterator[str]:
    for old, new in renames.queues.items():
        if old in base.queues:
            yield f"The jobs of queue {old} are replayed in {new}, which takes its place."
    for old, new in renames.flavors.items():
        yield f"Flavor {new} has the nodes that {old} had, and is taken to be its new name."
    unused = head.queues.keys() - base.queues.keys() - {*renames.queues.values()}
    if names := sorted(unused - {queue.parent for queue in head.queues.values()}):
        yield f"New, and so with no recorded job to use its quota: queue {first_few(names, _NAMED)}."
    both = base.queues.keys() & head.queues.keys()
    if names := sorted(name for name in both if base.queues[name].pod_defaults != head.queues[name].pod_defaults):
        yield f"The change to the podDefaults of {first_few(names, _NAMED)} is not replayed: pods are as recorded."
