"""The compiler's entry point: from what each file declares to the specs of a revision.

    each file, parsed alone (file.py)
      -> files that are templates, or damaged, become errors     templates.py, damaged_files.py
      -> files that jobs list are not read as specs              files/
      -> which files may declare what                            confinement.py
      -> Sizes, Volumes, Clusters and Flavors                    shared.py, flavors.py, last_good.py
      -> queues                                                  queues.py, quotas.py
      -> files that those would take over a limit become errors  limits/
      -> jobs, rendered for their queues and put in order        jobs/
      -> Reservations, with the queues that they name            reservations.py
      -> Specs

A job is left out of `Specs.jobs`, `Specs.frozen` and `Specs.strays` only when no file names it.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from reconciler.compiler.confinement import Confinement
from reconciler.compiler.damaged_files import FindDamage, damage_errors_of, with_damage
from reconciler.compiler.declarations import Files
from reconciler.compiler.files.finding import Finder
from reconciler.compiler.files.listed import without_listed
from reconciler.compiler.files.reading import FileCache
from reconciler.compiler.flavors import with_flavors_in_use
from reconciler.compiler.jobs.in_force import compile_jobs
from reconciler.compiler.jobs.matrix import TrialNames
from reconciler.compiler.jobs.rendering import Render
from reconciler.compiler.limits.additions import within_limits
from reconciler.compiler.limits.teams import Teams
from reconciler.compiler.queues import as_recorded, compile_queues
from reconciler.compiler.record_facts import RecordFacts
from reconciler.compiler.reservations import with_reservations_checked
from reconciler.compiler.shared import compile_shared
from reconciler.compiler.templates import with_templates
from reconciler.compiler.unmanaged import unmanaged_warnings
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.queues import Permissions
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs, Tree, Unreadable

_NOTHING_DECLARED = "no file declares a queue or a job"


@dataclass(frozen=True, kw_only=True)
class ParsedTree:
    """Everything that the compiler needs of one commit or folder. All is read already, but what jobs list."""

    revision: str | None
    source: Tree
    files: Files
    """The files that are not ignored, in the order of their paths."""
    teams: Teams
    paths: Collection[str]
    """The paths of all files. One that is ignored can still show that another is a template."""
    kustomizations: Mapping[str, bytes | Unreadable]
    unread_folders: Mapping[str, Unreadable]
    """Why each link or submodule is not read, by path."""
    settings: Settings
    """The defaults, if the settings file has errors."""
    settings_errors: list[Diagnostic]
    permissions: Mapping[str, Permissions]
    """Permissions that replace the queues' own, by queue. They let a pull request be judged by those of its base."""


def compile_tree(
    tree: ParsedTree,
    records: RecordFacts,
    find_damage: FindDamage,
    trial_names: TrialNames,
    render: Render,
    file_cache: FileCache,
) -> Specs:
    """The specs of a tree, with a diagnostic for each mistake in it.

    `find_damage` and `trial_names` may look at earlier commits. `render` is `render_job`, or a cache in front of it.
    """
    files = with_templates(tree.files, tree.paths, tree.kustomizations)
    damage_errors = damage_errors_of(files, {path: why.message for path, why in tree.unread_folders.items()})
    damaged = find_damage(files, damage_errors)
    files = with_damage(files, damage_errors, damaged, records)
    finder = None
    if any(declared.listed for declared in files.values()):
        files, listed_specs = without_listed(files, damaged, tree.source, records)
        finder = Finder(tree.source.listings, listed_specs)
    confinement = Confinement(files, tree.settings, records, tree.permissions)
    shared, shared_errors = compile_shared(files, confinement, records)
    queues = compile_queues(files, confinement, records, shared, tree.permissions)
    shared = with_flavors_in_use(shared, queues.in_force.values(), records)
    files = within_limits(files, queues.in_force, shared, tree.teams, finder.size_for if finder else None)
    if finder:
        render = file_cache.renderer(files, finder, tree.source.listings, render)
    jobs = compile_jobs(files, queues, shared, records, trial_names, render)
    shared, reservation_errors = with_reservations_checked(shared, queues.in_force, files, confinement, records)

    diagnostics = {*_file_diagnostics(files, records), *shared_errors, *queues.diagnostics, *jobs.diagnostics}
    diagnostics.update(reservation_errors, _unread_folder_warnings(tree.unread_folders))
    diagnostics.update(unmanaged_warnings(files, jobs.in_force.values()))
    is_empty = not any(declared.jobs or declared.queues for declared in files.values())
    if is_empty:
        message = f"{_NOTHING_DECLARED}, so nothing is started or removed. Check the path and the branch"
        diagnostics.add(warning(".", 1, message))
    specs = Specs(
        revision=tree.revision,
        queues=queues.in_force,
        vanished=frozenset(queues.in_force.keys() - queues.declared),
        frozen_queues=queues.frozen,
        queues_in_doubt=queues.in_doubt,
        jobs=jobs.in_force,
        matrices=jobs.matrices,
        shared=shared,
        frozen=jobs.frozen,
        frozen_trials=jobs.frozen_trials,
        strays=jobs.strays,
        bad_files=frozenset(file for file, declared in files.items() if declared.bad),
        unreadable={file: declared.blob for file, declared in files.items() if declared.unreadable},
        damage_errors=damage_errors,
        last_readable={file: damage.last_readable for file, damage in sorted(damaged.items())},
        halted=_NOTHING_DECLARED if is_empty else None,
        diagnostics=tuple(sorted(diagnostics)),
    )
    return _with_bad_settings(specs, tree.settings_errors, records) if tree.settings_errors else specs


def _unread_folder_warnings(folders: Mapping[str, Unreadable]) -> Iterator[Diagnostic]:
    """A warning for each link or submodule that may hold specs, whose jobs would otherwise be missing in silence."""
    for path, why in folders.items():
        if why.may_hide_specs:
            yield warning(path.removesuffix("/"), 1, why.message)


def _with_bad_settings(specs: Specs, errors: list[Diagnostic], records: RecordFacts) -> Specs:
    """The specs with every job frozen and all else as recorded, since it is unknown which files count."""
    last_good = records.last_good()
    others = (diagnostic for diagnostic in specs.diagnostics if diagnostic.file != SETTINGS_FILE)
    return replace(
        specs,
        queues={name: as_recorded(name, records) for name in records.queues()},
        vanished=frozenset(),
        jobs={},
        matrices={},
        shared=replace(specs.shared, flavors=last_good["Flavor"], reservations=last_good["Reservation"]),
        frozen={**specs.frozen, **{job.id: job.file for job in specs.jobs.values()}},
        bad_files=specs.bad_files | {SETTINGS_FILE},
        halted=f"{SETTINGS_FILE} has errors",
        diagnostics=tuple(sorted((*errors, *others))),
    )


def _file_diagnostics(files: Files, records: RecordFacts) -> Iterator[Diagnostic]:
    """Each file's own diagnostics. A foreign file that no record names harms no job, so it gets one warning."""
    foreign = {file for file, declared in files.items() if declared.foreign}
    foreign -= set(records.live_files_among(frozenset(foreign)).values())
    foreign -= {record.spec.file for record in records.queues().values()}
    for file, declared in files.items():
        if file not in foreign:
            yield from declared.diagnostics
        else:
            note = f"If this file holds no specs, list it under ignore in {SETTINGS_FILE}"
            yield from (warning(file, d.line, f"{d.message.rstrip('.')}. {note}") for d in declared.diagnostics[:1])
    misnamed = SETTINGS_FILE.replace(".yaml", ".yml")
    if misnamed in files:
        yield warning(misnamed, 1, f"settings are read only from {SETTINGS_FILE}. Rename this file")
