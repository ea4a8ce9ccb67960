"""Finds the files that have lost specs by accident, though what is left of them is valid.

A file that is empty or reads `404: Not Found` declares nothing, and so does a data file. What makes it an error is that
something which it held is now declared nowhere. That is known from its earlier text where Git has that, and otherwise
from the records. Jobs that only the records know of are judged when the plan is made.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.compiler.declarations import Declarations, Files
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.jobs import name_of
from reconciler.model.specs import damage_error_for

Name = tuple[str, str]
"""A kind, and the name that something of that kind declares. For a companion, the name of its job."""


class Damage(NamedTuple):
    """A file that held specs in an earlier commit, and is damaged now."""

    last_readable: str
    """The id of that commit."""
    earlier: Declarations
    """What the file declared then."""
    error: Diagnostic | None
    """None if the file's own text has errors already."""


FindDamage = Callable[[Files, Mapping[str, Diagnostic]], Mapping[str, Damage]]
"""Given the files and their `damage_errors_of`, the files that their earlier versions show to be damaged."""


def damage_errors_of(files: Files, folders: Mapping[str, str]) -> dict[str, Diagnostic]:
    """The error to give for each file or folder, if something that it held turns out to be missing.

    `folders` says of each link and submodule why it is not read.
    """
    damage_errors = {file: declared.damage_error for file, declared in files.items() if declared.damage_error}
    first_with: dict[str, str] = {}
    for file, declared in files.items():
        first = first_with.setdefault(declared.blob, file)
        if first != file and declared.holds_specs:
            for copy, original in ((file, first), (first, file)):
                message = f"a spec is gone from this file, which is now a copy of {original}. Restore it, or delete it"
                damage_errors.setdefault(copy, error(copy, 1, message))
    for folder, why in folders.items():
        damage_errors[folder] = error(folder, 1, f"this file is gone with its folder {folder[:-1]}: {why}")
    return damage_errors


def names_in(files: Iterable[Declarations]) -> Counter[Name]:
    """How often the files declare each name."""
    return Counter(name for declared in files for name in _names(declared))


def _names(declared: Declarations) -> Iterator[Name]:
    yield from {("Job", each.parent or each.name) for each in declared.jobs}
    yield from (("Job", name) for name in declared.unlabelled)
    yield from ((each.kind, each.name) for each in (*declared.queues, *declared.shared))
    yield from (("companion", each.job) for each in declared.companions)


def has_lost_a_spec(earlier: Declarations, damage_error: Diagnostic, declared: Counter[Name]) -> bool:
    """Whether a file shows a new sign of damage, and something that it declared earlier is now missing.

    `declared` counts the names that all files declare now.
    """
    is_new_sign = earlier.damage_error is None or earlier.damage_error.message != damage_error.message
    return is_new_sign and any(declared[name] < count for name, count in names_in([earlier]).items())


def with_damage(
    files: Files,
    damage_errors: Mapping[str, Diagnostic],
    known: Mapping[str, Damage],
    records: RecordFacts,
) -> Files:
    """The files, with each damaged one as unreadable. `known` has those that their earlier text shows to be so."""
    errors: dict[str, Diagnostic | None] = {each.file: each for each in _by_the_records(files, damage_errors, records)}
    errors |= {file: damage.error for file, damage in known.items()}
    if not errors:
        return files
    declared_names = names_in(files.values())
    damaged = {}
    for file, found in errors.items():
        present = files.get(file, Declarations())
        if found and not present.unreadable:
            present = replace(present, diagnostics=(*present.diagnostics, found))
        present = replace(present, bad=True, unreadable=True, foreign=False)
        damaged[file] = _with_lost(present, known[file].earlier, declared_names) if file in known else present
    return dict(sorted({**files, **damaged}.items()))


def _with_lost(present: Declarations, earlier: Declarations, declared: Counter[Name]) -> Declarations:
    """The file with the Clusters, Sizes, Volumes and companions that it lost, as if they were declared with errors."""
    shared = [replace(each, value=None) for each in earlier.shared if (each.kind, each.name) not in declared]
    jobs = {each.job for each in present.companions}
    lost = [each for each in earlier.companions if each.job not in jobs and ("Job", each.job) in declared]
    companions = [replace(each, manifest=None) for each in lost]
    return replace(present, shared=(*present.shared, *shared), companions=(*present.companions, *companions))


def _by_the_records(
    files: Files, damage_errors: Mapping[str, Diagnostic], records: RecordFacts
) -> Iterator[Diagnostic]:
    """The damage error of each file that has lost a queue, a Flavor or a companion which the records place in it."""
    if not damage_errors:
        return
    queues = {each.name for declared in files.values() for each in declared.queues}
    former_files = [
        each.spec.file for name, each in records.queues().items() if name not in queues and not each.removed
    ]
    shared = {(each.kind, each.name) for declared in files.values() for each in declared.shared}
    for kind, specs in records.last_good().items():
        former_files += [spec.file for name, spec in specs.items() if (kind, name) not in shared]
    if companion_files := records.companion_files():
        jobs = {each.name for declared in files.values() for each in declared.jobs}
        held = {(each.job, each.file) for declared in files.values() for each in declared.companions}
        for job_id, recorded in companion_files.items():
            name = name_of(job_id)
            former_files += [file for file in recorded if name in jobs and (name, file) not in held]
    for file in former_files:
        if damage_error := damage_error_for(file, damage_errors):
            yield damage_error
