"""The Sizes, Volumes and Clusters in force."""

from collections.abc import Mapping
from typing import Any

from reconciler.compiler.confinement import Confinement
from reconciler.compiler.duplicates import settle
from reconciler.compiler.file import Declarations
from reconciler.compiler.record_facts import RecordFacts
from reconciler.compiler.shared import SharedClaim
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.shared_specs import SharedSpecs


def check_library(
    files: Mapping[str, Declarations], confinement: Confinement, records: RecordFacts
) -> tuple[SharedSpecs, list[Diagnostic]]:
    diagnostics: list[Diagnostic] = []
    by_name: dict[tuple[str, str], list[SharedClaim]] = {}
    values: dict[str, dict[str, Any]] = {"Size": {}, "Volume": {}, "Cluster": {}}
    for claim in (claim for declared in files.values() for claim in declared.shared):
        if message := confinement.objection(claim.kind, claim.file):
            diagnostics.append(error(claim.file, claim.line, message))
            # One that is in use is out of reach, and not removed.
            if claim.kind == "Cluster" and claim.name in records.cluster_names():
                values["Cluster"][claim.name] = None
        else:
            by_name.setdefault((claim.kind, claim.name), []).append(claim)
    for (kind, name), claims in by_name.items():
        # A team may declare a Size, but must not freeze the jobs that use the platform's Size of that name.
        platform = [claim.file for claim in claims if not confinement.belongs_to_a_team(claim.file)]
        keeper, errors = settle(f'{kind} "{name}"', claims, platform[0] if len(platform) == 1 else "")
        diagnostics += errors
        values[kind][name] = keeper.value if keeper and not files[keeper.file].bad else None
    hidden = any(each.hides_volume and not confinement.objection("Volume", file) for file, each in files.items())
    in_doubt = hidden or None in values["Volume"].values()
    return SharedSpecs(values["Size"], values["Volume"], in_doubt, values["Cluster"]), diagnostics
