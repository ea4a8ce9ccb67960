"""Compiles the Reservation documents, and checks the queues, the flavor and the cluster that each names."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from reconciler.compiler.confinement import Confinement
from reconciler.compiler.declarations import Files
from reconciler.compiler.flavors import unknown_flavor
from reconciler.compiler.last_good import is_hidden, with_last_good
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.quantities import parse_resources
from reconciler.model.queues import Queue
from reconciler.model.reservations import DRAIN_ANNOTATION, Reservation
from reconciler.model.specs import SharedSpecs
from reconciler.scheduling.quota import QuotaTree
from reconciler.specs.documents.reservation import ReservationDocument
from reconciler.specs.problems import hint
from reconciler.specs.yaml.reading import Document


def reservation_of(document: Document, parsed: ReservationDocument) -> Reservation:
    """What a valid Reservation document declares."""
    spec = parsed.spec
    lines = {key: document.line(("spec", key)) for key in document.value["spec"]}
    for key, items in (("nodes", spec.nodes or ()), ("queues", spec.queues)):
        lines |= {f"{key}.{index}": document.line(("spec", key, index)) for index in range(len(items))}
    return Reservation(
        name=parsed.metadata.name,
        start=spec.start,
        end=spec.until,
        file=document.file,
        line=document.line(("metadata", "name")),
        node_selector=spec.node_selector or {},
        nodes=tuple(spec.nodes or ()),
        resources={name: amount for name, amount in parse_resources(spec.resources).items() if amount},
        flavor=spec.flavor or "",
        queues=tuple(spec.queues),
        evict=spec.evict,
        cluster=spec.cluster or "",
        lines=lines,
        is_drain=parsed.metadata.annotations.get(DRAIN_ANNOTATION) == "true",
    )


def with_reservations_checked(
    shared: SharedSpecs, queues: Mapping[str, Queue], files: Files, confinement: Confinement, records: RecordFacts
) -> tuple[SharedSpecs, list[Diagnostic]]:
    """The shared specs with the Reservations that are in force, and the errors in the names that those use.

    `shared` has them as they are declared. One with an error is replaced by its last good spec, and is in doubt.
    """
    if not shared.reservations and not records.last_good()["Reservation"]:
        return shared, []
    names = {*queues, *(each.name for declared in files.values() for each in declared.queues)}
    may_be_hidden = is_hidden("Queue", files, confinement)
    checked: dict[str, Reservation | None] = dict.fromkeys(shared.reservations)
    errors: list[Diagnostic] = []
    for reservation in filter(None, shared.reservations.values()):
        unknown = list(_unknown_queues(reservation, names))
        cluster, misplaced = _cluster_of(reservation, queues, shared.clusters)
        # A name that an unreadable file may declare is no error of this one. It is not in force until that is known.
        found = [*([] if may_be_hidden else unknown), *_flavor_errors(reservation, shared)]
        errors += found or ([] if unknown else misplaced)
        has_flavor = not reservation.flavor or shared.flavors.get(reservation.flavor)
        if has_flavor and not (unknown or misplaced):
            checked[reservation.name] = replace(reservation, cluster=cluster)
    in_force = with_last_good("Reservation", checked, files, confinement, records)
    in_doubt = frozenset(name for name in in_force if checked.get(name) is None)
    return replace(shared, reservations=in_force, reservations_in_doubt=in_doubt), errors


def _unknown_queues(reservation: Reservation, names: Collection[str]) -> Iterator[Diagnostic]:
    for index, name in enumerate(reservation.queues):
        if name not in names:
            message = f'unknown queue "{name}". {hint(name, sorted(names))}'
            yield error(reservation.file, reservation.line_of(f"queues.{index}"), message)


def _flavor_errors(reservation: Reservation, shared: SharedSpecs) -> Iterator[Diagnostic]:
    if reservation.flavor and reservation.flavor not in shared.flavors and not shared.has_unknown_flavor:
        yield error(reservation.file, reservation.line_of("flavor"), unknown_flavor(reservation.flavor, shared))


def _cluster_of(
    reservation: Reservation, queues: Mapping[str, Queue], clusters: Collection[str]
) -> tuple[str, list[Diagnostic]]:
    """The name of the reservation's cluster, or an error. It is empty if neither it nor its queues tell."""
    stated, tree = reservation.cluster, QuotaTree(queues)
    if stated and stated not in clusters:
        problem = f'unknown cluster "{stated}". {hint(stated, sorted(clusters))}'
        return "", [error(reservation.file, reservation.line_of("cluster"), problem)]
    if len(clusters) < 2:
        return stated, []
    listed = (name for name in queues if any(above.name in reservation.queues for above in tree.chain(name)))
    used = {queues[name].cluster for name in listed} - {""}
    if stated and used and stated not in used:
        problem = f'none of its queues runs jobs in cluster "{stated}". Use one of: {", ".join(sorted(used))}'
        return "", [error(reservation.file, reservation.line_of("cluster"), problem)]
    return stated or (min(used) if len(used) == 1 else ""), []
