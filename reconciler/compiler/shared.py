"""Compiles the platform's documents other than Queues: Sizes, Volumes, Clusters, Flavors and Reservations."""

from dataclasses import replace
from typing import Any

from reconciler.compiler.confinement import Confinement
from reconciler.compiler.declarations import Files, SharedValue
from reconciler.compiler.duplicates import choose
from reconciler.compiler.flavors import catch_all_warnings, flavor_of
from reconciler.compiler.last_good import is_hidden, with_last_good
from reconciler.compiler.record_facts import RecordFacts
from reconciler.compiler.reservations import reservation_of
from reconciler.compiler.runtimes import compile_runtimes
from reconciler.model.clusters import DeclaredCluster
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.node_health import QuarantineRules
from reconciler.model.specs import SharedSpecs, Volume
from reconciler.specs.documents.flavor import FlavorDocument
from reconciler.specs.documents.reservation import ReservationDocument
from reconciler.specs.documents.shared import ClusterDocument, SizeDocument, VolumeDocument
from reconciler.specs.kinds import DOCUMENTS
from reconciler.specs.validation import validate, validated
from reconciler.specs.yaml.reading import Document


def compile_shared(
    files: Files, confinement: Confinement, records: RecordFacts
) -> tuple[SharedSpecs, list[Diagnostic]]:
    """The shared documents of all files, and the errors of those that are misplaced or declared twice."""
    everything = [each for declared in files.values() for each in declared.shared]
    by_name, diagnostics = confinement.permitted(everything)
    # A cluster that is in use and is refused in its file counts as unreachable, and not as removed.
    refused = (each.name for each in everything if each.kind == "Cluster" and confinement.refusal(each.kind, each.file))
    unreachable = {name: None for name in refused if name in records.cluster_names()}
    values: dict[str, dict[str, Any]] = {kind: {} for kind in DOCUMENTS} | {"Cluster": unreachable}
    team_sizes = {}
    for (kind, name), declarations in by_name.items():
        # A team may declare a Size, but must not freeze the jobs that use the platform's Size of that name.
        platform = [each.file for each in declarations if not confinement.belongs_to_a_team(each.file)]
        owner = platform[0] if len(platform) == 1 else ""
        if kind == "Size" and not platform and len(declarations) > 1:
            owner = records.file_of_size(name)
        elif recorded := records.last_good().get(kind, {}).get(name):
            owner = recorded.file
        chosen, errors = choose(f'{kind} "{name}"', declarations, owner)
        if kind == "Size" and chosen and not platform:
            team_sizes[name] = chosen.file
        diagnostics += errors
        values[kind][name] = chosen.value if chosen and not files[chosen.file].bad else None
    values["Flavor"] = with_last_good("Flavor", values["Flavor"], files, confinement, records)
    diagnostics += catch_all_warnings(values["Flavor"])
    shared = SharedSpecs(
        sizes=values["Size"],
        volumes=values["Volume"],
        has_unknown_volume=is_hidden("Volume", files, confinement) or None in values["Volume"].values(),
        clusters=values["Cluster"],
        flavors=values["Flavor"],
        has_unknown_flavor=is_hidden("Flavor", files, confinement),
        reservations=values["Reservation"],
        team_sizes=team_sizes,
        runtimes=compile_runtimes(files, confinement),
    )
    return shared, diagnostics


def shared_value(document: Document, kind: str) -> SharedValue:
    """What a shared document declares. Raises Invalid."""
    parsed = validated(DOCUMENTS[kind], document.value)
    if isinstance(parsed, SizeDocument):
        return parsed.spec.resources
    if isinstance(parsed, ClusterDocument):
        return _cluster(parsed)
    if isinstance(parsed, FlavorDocument):
        return flavor_of(document, parsed)
    if isinstance(parsed, ReservationDocument):
        return reservation_of(document, parsed)
    assert isinstance(parsed, VolumeDocument)
    spec = parsed.spec
    return Volume(
        name=parsed.metadata.name,
        claim=spec.claim_name or parsed.metadata.name,
        source=spec.source,
        capacity=spec.capacity or "",
        queues=None if spec.queues is None else tuple(spec.queues),
        read_only=spec.read_only,
        on_remove=spec.on_remove,
    )


def cluster_but_for_slips(document: Document) -> DeclaredCluster | None:
    """What a Cluster document with errors declares, if they all lie in its `quarantine` or its `prices`.

    Any other error makes the cluster count as unreachable, which a slip in these settings is not worth.
    """
    spec = document.value.get("spec")
    if not isinstance(spec, dict):
        return None
    for dropped in (["prices"], ["quarantine"], ["prices", "quarantine"]):
        parsed, _ = validate(ClusterDocument, {**document.value, "spec": spec | dict.fromkeys(dropped)})
        if parsed:
            cluster = replace(_cluster(parsed), prices=None) if "prices" in dropped else _cluster(parsed)
            return replace(cluster, quarantine=None) if "quarantine" in dropped else cluster
    return None


def _cluster(document: ClusterDocument) -> DeclaredCluster:
    stated = document.spec.quarantine
    rules = QuarantineRules(**stated.model_dump()) if stated else QuarantineRules(enabled=False)
    ignored = tuple(document.spec.ignored_resources)
    others = document.spec.model_dump(exclude={"quarantine", "ignored_resources"})
    return DeclaredCluster(document.metadata.name, **others, ignored_resources=ignored, quarantine=rules)
