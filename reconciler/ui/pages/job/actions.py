"""The commands that make sense for a job as it stands."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record
from reconciler.model.schedules import ScheduleRecord
from reconciler.model.specs import Specs
from reconciler.reports.status.explanations import Explained

_MORE_TIME = "2h"


class Command(NamedTuple):
    """A command to copy, with what it does."""

    does: str
    words: tuple[str, ...]
    """Its arguments, which follow `reconciler`."""


def commands_for(job: Explained, specs: Specs | None, *, simulated: bool) -> list[Command]:
    """The commands for a job, with those that only look first. A simulated job has no pods to read or enter."""
    looking = [] if simulated else list(_looking(job))
    if job.record and job.record.submitted:
        return [*looking, *_for_submitted(job, job.record)]
    return [*looking, *(_for_declared(job, specs) if specs else ())]


def schedule_commands(key: str, record: ScheduleRecord, *, is_suspended: bool) -> Iterator[Command]:
    if record.frozen or record.state == "removed":
        return
    if record.state == "active" and not is_suspended:
        yield Command("Keep its times from starting", ("hold", key))
    else:
        yield Command("Let its times come again", ("release", key))
    if record.state in ("active", "held"):
        yield Command("End the attempts that run, and let them wait for release", ("pause", key))
    if record.state != "stopped":
        yield Command("End its jobs, and skip its times until release", ("stop", key))


def why_no_edit(job: Explained, specs: Specs | None) -> str:
    """Why no commit steers this job itself. It is empty if one does."""
    record, spec = job.record, specs.jobs.get(job.row.id) if specs else None
    has_ended = job.row.phase in FINAL
    if record and record.session:
        return "A session is never started a second time." if has_ended else ""
    if record and record.submitted:
        step = "To run it again, create its workload anew" if has_ended else "To stop it, delete its workload"
        return f"It was submitted outside Git, so it has no spec to edit. {step} with kubectl."
    if (record and record.time_of) or (spec and spec.time_of):
        return "Each time of a schedule runs once. To hold, pause or stop it, go to its schedule."
    if spec:
        return ""
    if specs is None:
        return "The commands that change it are not shown, as there is no plan to go by."
    if specs.is_frozen(job.row.id) or (record and (record.file in specs.bad_files or record.frozen_by)):
        return "It is frozen until the error in the specs is fixed."
    return f"Its spec is no longer in Git. To {'run it again' if has_ended else 'change it'}, put that back first."


def _looking(job: Explained) -> Iterator[Command]:
    key, phase = job.row.id, job.row.phase
    if phase not in FINAL:
        does = "Wait for its start, and follow its logs" if phase is Phase.QUEUED else "Follow its logs"
        yield Command(does, ("logs", key, "--follow"))
    ran = [each for each in job.record.attempts if not each.unstarted] if job.record else []
    if ran and phase in (*FINAL, Phase.QUEUED):
        which = ("--run", str(ran[-1].run), "--attempt", str(ran[-1].number))
        is_latest = phase in FINAL and job.record and ran[-1] is job.record.attempts[-1]
        yield Command("Read the logs of its last attempt", ("logs", key, *(() if is_latest else which)))
    if phase is Phase.RUNNING:
        yield Command("Return to the session" if job.row.session else "Open a shell in its first pod", ("exec", key))


def _for_submitted(job: Explained, record: Record) -> Iterator[Command]:
    if job.end is not None:
        yield Command("Add to its time limit", ("extend", record.id, _MORE_TIME))
    if record.session and job.row.phase not in (*FINAL, Phase.STOPPING):
        yield Command("End the session", ("shell", "--end", record.id))


def _for_declared(job: Explained, specs: Specs) -> Iterator[Command]:
    key, phase, spec = job.row.id, job.row.phase, specs.jobs.get(job.row.id)
    if spec is None or spec.time_of:
        return
    if phase in FINAL:
        yield Command("Run it again", ("rerun", key))
        if spec.parent and phase is Phase.FAILED:
            yield Command("Run every failed trial of its matrix again", ("rerun", spec.parent, "--failed"))
        return
    if spec.state == "stopped":
        return
    if spec.state != "active":
        yield Command("Let it start" if phase is Phase.QUEUED else "Let it start again", ("release", key))
    if job.end is not None and spec.parent:
        yield Command("Add to the time limit of every trial of its matrix", ("extend", spec.parent, _MORE_TIME))
    elif job.end is not None:
        yield Command("Add to its time limit", ("extend", key, _MORE_TIME))
    if phase is Phase.QUEUED and spec.state == "active":
        yield Command("Keep it from starting", ("hold", key))
    if phase in (Phase.STARTING, Phase.RUNNING) and spec.state != "paused":
        yield Command("End this attempt, and let the job wait for release", ("pause", key))
    yield Command("End this run", ("stop", key))
