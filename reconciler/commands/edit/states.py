"""`stop`, `hold`, `pause` and `release`: set the `state` of a job, a matrix or a single trial."""

from collections.abc import Callable, Sequence

from reconciler.commands.changes.types import Base, Change
from reconciler.commands.edit.targets import Selection, Target
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import name_of
from reconciler.model.phases import Phase


def stop(ids: Sequence[str], base: Base) -> Change:
    """The change that ends these jobs, whether they wait or run."""
    return _for_each("Stop", _stop, Selection(base, ids))


def hold(ids: Sequence[str], base: Base) -> Change:
    """The change that keeps these jobs from starting."""
    return _for_each("Hold", _hold, Selection(base, ids))


def pause(ids: Sequence[str], base: Base) -> Change:
    """The change that ends these jobs' attempts, and lets their runs wait."""
    return _for_each("Pause", _pause, Selection(base, ids))


def release(ids: Sequence[str], base: Base) -> Change:
    """The change that lets these jobs start."""
    return _for_each("Release", _release, Selection(base, ids))


def _for_each(verb: str, edit: Callable[[Selection, Target], bool], selection: Selection) -> Change:
    """`edit` returns whether it has changed anything for its target."""
    selection.notes += [f"{job_id} has ended already." for job_id in selection.undeclared]
    return selection.change(verb, [target.id for target in selection.targets if edit(selection, target)])


def _stop(selection: Selection, target: Target) -> bool:
    if left := _undeclared_trials(selection, target):
        selection.notes.append(f"This does not end {first_few(left, 3)}, whose values are no longer in the matrix.")
    if _state(target) == "stopped":
        selection.notes.append(f"{target.id} is stopped already.")
        return False
    # A skipped job is queued again with the one that it was skipped for, unless it is stopped.
    if _has_ended(selection, target) and not _in_phase(selection, target, Phase.SKIPPED):
        selection.notes.append(f"{target.id} has ended already.")
        return False
    _set_state(target, "stopped")
    if target.is_schedule:
        selection.notes.append(f"The times of {target.id} are skipped until: reconciler release {target.id}")
    return True


def _hold(selection: Selection, target: Target) -> bool:
    controls, was = target.controls, _state(target)
    _refuse_trial_of_stopped_matrix(target)
    if was == "paused" and (target.is_trial or "active" not in controls.trial_states.values()):
        selection.notes.append(f"{target.id} is paused, which holds it too.")
        return False
    if was == "held" and (target.is_trial or "active" not in controls.trial_states.values()):
        selection.notes.append(f"{target.id} is held already.")
        return False
    _set_state(target, "held")
    if not target.is_trial:
        controls.drop_entries("active")
    if target.is_schedule:
        selection.notes.append(f"No time of {target.id} starts until: reconciler release {target.id}")
    elif _has_ended(selection, target):
        selection.notes.append(f"{target.id} has ended, so this holds only a further run.")
    elif was == "stopped":
        selection.notes.append(_stop_is_called_off(target))
    elif _in_phase(selection, target, Phase.STARTING, Phase.RUNNING):
        selection.notes.append(f"What runs of {target.id} goes on. To end it: reconciler stop {target.id}")
    return True


def _pause(selection: Selection, target: Target) -> bool:
    controls, was = target.controls, _state(target)
    # A skipped job is queued again with the one that it was skipped for, unless it is stopped.
    if _has_ended(selection, target) and (was == "stopped" or not _in_phase(selection, target, Phase.SKIPPED)):
        selection.notes.append(f"{target.id} has ended already.")
        return False
    _refuse_trial_of_stopped_matrix(target)
    if left := _undeclared_trials(selection, target):
        selection.notes.append(f"This does not pause {first_few(left, 3)}, whose values are no longer in the matrix.")
    if was == "paused" and (target.is_trial or {"active", "held"}.isdisjoint(controls.trial_states.values())):
        selection.notes.append(f"{target.id} is paused already.")
        return False
    _set_state(target, "paused")
    if not target.is_trial:
        controls.drop_entries("active", "held", "paused")
    if was == "stopped" and not target.is_schedule:
        selection.notes.append(_stop_is_called_off(target))
    selection.notes.append(f"{target.id} waits for: reconciler release {target.id}")
    return True


def _release(selection: Selection, target: Target) -> bool:
    controls, was = target.controls, _state(target)
    _refuse_trial_of_stopped_matrix(target)
    schedule = target.jobs[0].schedule
    controls.ends_suspension = bool(schedule and schedule.suspended)
    if (
        was == "active"
        and not controls.ends_suspension
        and (target.is_trial or {"held", "paused"}.isdisjoint(controls.trial_states.values()))
    ):
        selection.notes.append(f"{target.id} is not held or paused.")
        return False
    _set_state(target, "active")
    if not target.is_trial:
        # A trial that was stopped alone stays stopped.
        controls.drop_entries("held", "paused", "active")
    if _has_ended(selection, target):
        selection.notes.append(f"{target.id} has ended. To run it again: reconciler rerun {target.id}")
    elif was == "stopped" and not target.is_schedule:
        selection.notes.append(_stop_is_called_off(target))
    return True


def _state(target: Target) -> str:
    return target.controls.state_of(name_of(target.id)) if target.is_trial else target.controls.state


def _set_state(target: Target, state: str) -> None:
    if target.is_trial:
        target.controls.set_state_of(name_of(target.id), state)
    else:
        target.controls.state = state


def _has_ended(selection: Selection, target: Target) -> bool:
    return all(map(selection.has_ended, target.jobs))


def _in_phase(selection: Selection, target: Target, *phases: Phase) -> bool:
    """True if any of the target's jobs is recorded in one of these phases."""
    records = (selection.record_of(job.id) for job in target.jobs)
    return any(record and record.phase in phases for record in records)


def _undeclared_trials(selection: Selection, target: Target) -> list[str]:
    """The trials that were taken out of a matrix, and are left to finish."""
    live, declared = selection.base.records.live, selection.base.specs.jobs
    return sorted(key for key, record in live.items() if record.parent == target.id and key not in declared)


def _stop_is_called_off(target: Target) -> str:
    return f"This calls off the stop of {target.id}, unless that has been carried out by now."


def _refuse_trial_of_stopped_matrix(target: Target) -> None:
    if target.is_trial and target.controls.state == "stopped":
        matrix = target.jobs[0].parent
        command = f"release {matrix}" if target.is_schedule else f"rerun {target.id}"
        raise ReconcilerError(f"{matrix} is stopped as a whole. To run this trial: reconciler {command}")
