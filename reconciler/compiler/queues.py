"""The queues in force: those that are declared soundly, and the last good spec of those that are not."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from reconciler.compiler.confinement import Confinement
from reconciler.compiler.duplicates import settle
from reconciler.compiler.file import Declarations, QueueClaim
from reconciler.compiler.queue_tree import TreeRules
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.queues import Queue
from reconciler.model.specs import SETTINGS_FILE, Settings


@dataclass(slots=True)
class Queues:
    in_force: dict[str, Queue] = field(default_factory=dict)
    claimed: set[str] = field(default_factory=set)
    """Every name that is declared where a Queue counts, soundly or not."""
    hidden: bool = False
    """A file that cannot be read seems to declare more."""
    frozen: set[str] = field(default_factory=set)
    """As for `Specs.frozen_queues`."""
    diagnostics: list[Diagnostic] = field(default_factory=list)


def as_recorded(name: str, records: RecordFacts) -> Queue:
    """Records in memory may still hold the podDefaults; dropping them gives the same result after a restart."""
    return replace(records.queues()[name].spec, pod_defaults=b"")


def check_queues(
    files: Mapping[str, Declarations],
    settings: Settings,
    confinement: Confinement,
    records: RecordFacts,
    clusters: list[str],
) -> Queues:
    queues = Queues()
    sound = {}
    for name, claims in _claims(files, confinement, queues.diagnostics).items():
        queues.claimed.add(name)
        if claim := _declared(claims, files, records, queues.diagnostics):
            sound[name] = claim
        if name in records.queues():
            queues.in_force[name] = as_recorded(name, records)
    _keep_vanished(queues, files, confinement, records)
    tree = TreeRules(sound, queues.in_force, queues.claimed, clusters)
    tree.grow({name: record.spec for name, record in records.queues().items()})
    queues.in_force = tree.queues
    _freeze_undeclared(queues, files, records)
    queues.diagnostics += [*tree.diagnostics, *_not_inherited(sound)]
    if settings.platform_paths is None and len(queues.in_force) > 1:
        message = "there are several queues and no platformPaths, so any folder can grant itself quota. Set it here"
        queues.diagnostics.append(warning(SETTINGS_FILE, 1, message))
    return queues


def _not_inherited(claims: Mapping[str, QueueClaim]) -> Iterator[Diagnostic]:
    """Most settings pass down, so it is natural to put these two on a parent, where they do nothing."""
    for name, claim in claims.items():
        if claim.queue and (parent := claims.get(claim.queue.parent or "")):
            for key in sorted((parent.stated - claim.stated) & {"namespace", "priority"}):
                if getattr(parent.queue, key) != getattr(claim.queue, key):
                    message = f'queue "{name}" does not inherit the {key} of "{parent.name}". Set it here'
                    yield warning(claim.file, claim.lines["parent"], message)


def _claims(
    files: Mapping[str, Declarations], confinement: Confinement, diagnostics: list[Diagnostic]
) -> dict[str, list[QueueClaim]]:
    by_name: dict[str, list[QueueClaim]] = {}
    for declared in files.values():
        for claim in declared.queues:
            if message := confinement.objection("Queue", claim.file, claim.name):
                diagnostics.append(error(claim.file, claim.line, message))
            else:
                by_name.setdefault(claim.name, []).append(claim)
    return by_name


def _declared(
    claims: list[QueueClaim], files: Mapping[str, Declarations], records: RecordFacts, diagnostics: list[Diagnostic]
) -> QueueClaim | None:
    name = claims[0].name
    record = records.queues().get(name)
    home = record.spec.file if record else ""
    if home in files and files[home].unreadable and all(claim.file != home for claim in claims):
        message = f'queue "{name}" belongs to {home}, which cannot be read. Mend that file first'
        diagnostics += [error(claim.file, claim.line, message) for claim in claims]
        return None
    claim, errors = settle(f'queue "{name}"', claims, home)
    diagnostics += errors
    if claim is None or claim.queue is None:
        return None
    if record and record.has_run and claim.queue.namespace != record.spec.namespace:
        fixed = record.spec.namespace
        message = f'jobs of queue "{name}" have run in namespace "{fixed}". Keep that, and add a queue for the new one'
        diagnostics.append(error(claim.file, claim.lines.get("namespace", claim.line), message))
        return None
    return None if files[claim.file].bad else claim


def _keep_vanished(
    queues: Queues, files: Mapping[str, Declarations], confinement: Confinement, records: RecordFacts
) -> None:
    unreadable = {file: d for file, d in files.items() if d.unreadable and not confinement.objection("Queue", file)}
    queues.hidden = any(declared.hides_queue for declared in unreadable.values())
    # A template that never parsed must not keep every removed queue alive for ever.
    suspect = any(not d.foreign or not records.was_unreadable(f, d.blob) for f, d in unreadable.items())
    for name, record in records.queues().items():
        home = files.get(record.spec.file)
        # A queue whose Queue is there, in a file that may not declare it, has not vanished.
        is_refused = home is not None and any(claim.name == name for claim in home.queues)
        if name not in queues.claimed and not (record.removed or is_refused) and (suspect or (home and home.bad)):
            queues.in_force[name] = as_recorded(name, records)


def _freeze_undeclared(queues: Queues, files: Mapping[str, Declarations], records: RecordFacts) -> None:
    """Keep the records of the queues that are gone, while a Queue with an error may be one of them.

    Which of them it is cannot be told until it is fixed, since the error may be in any field that would show that.
    """
    recorded = records.queues()
    claims = (claim for declared in files.values() for claim in declared.queues)
    failed = [claim for claim in claims if claim.name not in queues.in_force]
    if not failed:
        return
    for name, record in recorded.items():
        if name not in queues.in_force and not record.removed:
            queues.frozen.add(name)
            if all(claim.name != name for claim in failed):
                claim = next((each for each in failed if each.file == record.spec.file), failed[0])
                message = f'queue "{name}" is gone, and this may be its new name. It is frozen until this one is fixed'
                queues.diagnostics.append(warning(claim.file, claim.line, message))
