"""Keeps the last good spec of a platform document in force while a mistake hides the declared one.

The summary on the status branch holds those specs, so they outlast a restart. `RecordFacts.last_good` reads them.
"""

from collections.abc import Mapping
from typing import Any

from reconciler.compiler.confinement import Confinement
from reconciler.compiler.declarations import Files
from reconciler.compiler.record_facts import RecordFacts


def with_last_good(
    kind: str, declared: Mapping[str, Any], files: Files, confinement: Confinement, records: RecordFacts
) -> dict[str, Any]:
    """The documents of a kind by name, with the recorded spec for each that has errors or may be hidden by one.

    `declared` has None for a document with errors, and so has the result where no spec is recorded.
    """
    recorded = records.last_good()[kind]
    in_force = {name: recorded.get(name) if value is None else value for name, value in declared.items()}
    may_have_moved = is_hidden(kind, files, confinement)
    for name, spec in recorded.items():
        if name not in in_force and (may_have_moved or _may_still_declare(spec.file, kind, name, files)):
            in_force[name] = spec
    return in_force


def is_hidden(kind: str, files: Files, confinement: Confinement) -> bool:
    """Whether a file that cannot be read seems to declare a document of the kind, and would be allowed to."""
    return any(kind in each.hidden_kinds and not confinement.refusal(kind, file) for file, each in files.items())


def _may_still_declare(file: str, kind: str, name: str, files: Files) -> bool:
    """Whether the file that held a document has errors, or holds it still and is no longer allowed to."""
    owner = files.get(file)
    return owner is not None and (owner.bad or any((each.kind, each.name) == (kind, name) for each in owner.shared))
