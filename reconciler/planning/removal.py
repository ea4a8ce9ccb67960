"""Jobs that are recorded but not declared: which of them were removed, and which only look it."""

from dataclasses import replace

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.ids import name_of
from reconciler.model.phases import FINAL, Action, Cause, Phase, Reason
from reconciler.model.records import Record
from reconciler.model.specs import damage_error_for
from reconciler.model.stamps import Mark
from reconciler.planning.draft import Draft
from reconciler.planning.supervision import stop

_REMOVED = Mark(Phase.TERMINATED, Cause.REMOVED, "it was removed from Git")


def follow_absent(draft: Draft, record: Record, suspected: str | None) -> None:
    """`suspected` is a file that seems to declare the job under another id."""
    if record.phase not in FINAL:
        # Even where nothing is done in this pass: the next can no longer tell which files changed.
        draft.write(record.id, record := replace(record, frozen_by=_suspects(draft, record)))
    damage = _damage(draft, record)
    if damage:
        draft.diagnostics.add(damage)
    if record.id in draft.rows:
        return
    if record.phase in FINAL:
        draft.show(record)
        return
    workload, queue = draft.snapshot.workloads.get(record.id), draft.queues.get(record.queue)
    if why := _frozen(draft, record, suspected or (damage.file if damage else None)):
        _freeze(draft, record, why)
    elif record.phase is Phase.QUEUED:
        _drop(draft, record)
    elif workload and queue and queue.on_remove == "stop":
        draft.show(record)
        stop(draft, record, workload, _REMOVED)
    else:
        draft.show(record, message="it was removed from Git, and is left to finish")


def withdrawn(record: Record) -> Record | None:
    """The record of the run before, if this is a further run that has yet to start."""
    last = record.previous
    if last is None or record.phase is not Phase.QUEUED or any(each.run == record.run for each in record.attempts):
        return None
    earlier = replace(record, run=last.run, phase=last.phase, reason=last.reason, digest=last.digest)
    return replace(earlier, commit=last.commit, author=last.author, message="", previous=None, frozen_by=())


def _damage(draft: Draft, record: Record) -> Diagnostic | None:
    """The error for a file that is valid in itself, and looks as if it lost the job by accident.

    `check` cannot tell this, as the record may have been rebuilt from its workload only in this pass.
    """
    specs = draft.specs
    is_declared = draft.is_frozen(record.id) or record.parent in specs.matrices or draft.is_frozen(record.parent)
    if record.phase in FINAL or is_declared or record.file in specs.bad_files:
        return None
    return damage_error_for(record.file, specs.damage_errors)


def _suspects(draft: Draft, record: Record) -> tuple[str, ...]:
    """The unreadable files that the job may have moved into: those that changed when it vanished, or since."""
    before = draft.records.summary.unreadable
    files = draft.specs.unreadable.items()
    return tuple(sorted(file for file, blob in files if before.get(file) != blob or file in record.frozen_by))


def _frozen(draft: Draft, record: Record, suspected: str | None) -> str | None:
    specs = draft.specs
    if specs.halted:
        return specs.halted
    if specs.stale:
        return "Git is out of reach, and a newer commit may declare it"
    if suspected:
        return f"{suspected} has a mistake"
    file = specs.frozen.get(record.id) or specs.frozen.get(name_of(record.id))
    file = file or specs.frozen.get(record.parent) or specs.frozen.get(name_of(record.parent))
    if file or record.file in specs.bad_files:
        return draft.mistake(file or record.file)
    return f"it may have moved to {record.frozen_by[0]}, which cannot be read" if record.frozen_by else None


def _freeze(draft: Draft, record: Record, why: str) -> None:
    if record.phase is Phase.QUEUED:
        draft.write(record.id, replace(record, reason=Reason.INVALID_SPEC, message=""))
        draft.show_waiting(record.id, record.queue, Reason.INVALID_SPEC, why, {})
    else:
        draft.show(record, message=f"it goes on as it is, because {why}")


def _drop(draft: Draft, record: Record) -> None:
    """Forget a run that never started, but nothing that ran: a revert must not run that again."""
    draft.show(record, Action.STOP, _REMOVED.reason, "it was removed from Git, and is dropped")
    if earlier := withdrawn(record):
        draft.write(record.id, earlier)
    elif record.attempts:
        draft.write(record.id, replace(record, phase=_REMOVED.phase, reason=_REMOVED.reason, message=_REMOVED.message))
    else:
        draft.write(record.id, None)
