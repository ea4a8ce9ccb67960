"""The last stage for schedules: their records, those of their skipped times, and their rows in the plan."""

from dataclasses import replace

from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.jobs import Job
from reconciler.model.phases import Phase, Reason
from reconciler.model.plan import JobPlan, Plan, SchedulePlan, row_of
from reconciler.model.records import Record
from reconciler.model.schedules import ScheduleRecord, time_name
from reconciler.model.specs import Origin, damage_error_for
from reconciler.model.times import Instant, format_instant
from reconciler.planning.context import Context
from reconciler.planning.namesakes import freezing_file, namesake_in
from reconciler.planning.schedules.due import LONGEST_STEP_BACK, Due, Skip
from reconciler.planning.schedules.expansion import Expansion
from reconciler.planning.schedules.templates import Checked, Templates
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.specs.folders import is_another_teams

_NAMES_TRIED = 10


def with_schedules(plan: Plan, expansion: Expansion, capacity: Capacity, context: Context) -> Plan:
    """The plan with what has become of each schedule, and with the next of their times as a time to wake up."""
    before = context.records.summary.schedules
    if not (before or expansion.due):
        return plan
    recorder = _Recorder(plan, context)
    records = {key: recorder.settle(expansion.declared.schedules[key], due) for key, due in expansion.due.items()}
    rows = [_row(expansion.checked[key], records[key], context) for key in sorted(records)]
    wake_times = [plan.wake_at, *(_wake_time(record, context.now) for record in records.values())]
    for key in before.keys() - records.keys():
        if kept := _not_in_force(key, before[key], expansion, context):
            records[key] = kept
    misfits = {_misfit(each) for each in expansion.checked.values() if _never_fits(each, capacity)}
    summary = plan.changes.summary
    if records != before:
        summary = replace(summary or context.records.summary, schedules=dict(sorted(records.items())))
    return replace(
        plan,
        jobs={**plan.jobs, **recorder.rows} if recorder.rows else plan.jobs,
        changes=replace(plan.changes, jobs=recorder.changes, summary=summary),
        wake_at=min(filter(None, wake_times), default=None),
        schedules=rows,
        diagnostics=sorted({*plan.diagnostics, *misfits}) if misfits else plan.diagnostics,
    )


class _Recorder:
    """Collects the changes of the jobs' records, with those for skipped times."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self._context = context
        self.changes = dict(plan.changes.jobs)
        self.rows: dict[str, JobPlan] = {}

    def settle(self, templates: Templates, due: Due) -> ScheduleRecord:
        """The schedule's record, with its skipped times recorded."""
        first, record = templates.jobs[0], due.record
        if due.time is not None:
            jobs = {job_id: self.changes.get(job_id) for job_id in templates.at(due.time)}
            if not any(jobs.values()):
                # Its jobs were refused or set aside, so the time is still to come.
                record = replace(record, settled=due.time - 1)
                due = Due(record, due.skips)
            elif all(job and job.phase is Phase.SKIPPED for job in jobs.values()):
                due = due.skipping(Reason.DEPENDENCY, next(filter(None, jobs.values())).message)
                self.changes = {job_id: each for job_id, each in self.changes.items() if job_id not in jobs}
        skipped = record.skipped
        for skip in due.skips:
            is_in_a_row = skipped is not None and not (record.last and skipped < record.last < skip.first)
            skipped = self._extended(templates.id, skipped, skip) if skipped and is_in_a_row else None
            skipped = skipped or self._begun(templates, skip, record)
        last = due.time or record.last
        if skipped and last and skipped < last:
            skipped = None
        user = first.user or self._context.specs.default_user(first)
        queue = first.renderings[0].queue
        return replace(record, last=last, skipped=skipped, file=first.file, queue=queue, user=user, labels=first.labels)

    def _extended(self, key: str, first: Instant, skip: Skip) -> Instant | None:
        """Add the times to the record of those before them. Returns its time, or None if there is no such record."""
        record = self._find(time_name(key, first))
        if record is None or record.skipped_until is None:
            return None
        self._write(record, first, skip)
        return first

    def _begun(self, templates: Templates, skip: Skip, schedule: ScheduleRecord) -> Instant | None:
        """Record the times under the name of the first that no other job has. Returns that time."""
        context, time = self._context, skip.first
        for _ in range(_NAMES_TRIED):
            job_id = time_name(templates.id, time)
            if not (self._find(job_id) or job_id in context.snapshot.workloads):
                self._write(self._new_record(job_id, templates.id, templates.jobs[0]), time, skip)
                return time
            time = schedule.cron.after(time)
            if time > skip.last:
                break
        return None

    def _new_record(self, job_id: str, key: str, template: Job) -> Record:
        specs = self._context.specs
        origin = specs.origins.get(template.file) or Origin()
        return Record(
            job_id,
            Phase.SKIPPED,
            1,
            template.renderings[0].queue,
            self._context.now,
            file=template.file,
            commit=origin.commit,
            author=origin.author,
            user=template.user or specs.default_user(template),
            labels=template.labels,
            time_of=key,
        )

    def _write(self, record: Record, first: Instant, skip: Skip) -> None:
        message = skip.why
        if skip.last > first:
            message = f"every time from this one to {format_instant(skip.last)} was skipped. For the last, {skip.why}"
        record = replace(record, reason=skip.reason, message=message, skipped_until=skip.last)
        self.changes[record.id], self.rows[record.id] = record, row_of(record)

    def _find(self, job_id: str) -> Record | None:
        return self.changes.get(job_id) or self._context.records.find(job_id)


def _never_fits(verdict: Checked, capacity: Capacity) -> bool:
    """Whether one of an active schedule's jobs would not fit even on empty nodes."""
    if verdict.templates.state != "active" or not verdict.is_reachable:
        return False
    return any(all(capacity.never_fits(option.gang) for option in options) for options in verdict.options)


def _misfit(verdict: Checked) -> Diagnostic:
    first, message = verdict.templates.jobs[0], "it would not fit even on empty nodes, so its times will wait"
    return warning(first.file, first.line, f"{verdict.templates.id}: {message}. Ask for less, or add nodes")


def _wake_time(record: ScheduleRecord, now: Instant) -> Instant | None:
    """The next time at which the schedule gets a job, or its first skipped time while it is stopped."""
    if record.state == "active" or (record.state == "stopped" and record.skipped is None):
        return record.first_after(now)
    return None


def _not_in_force(key: str, record: ScheduleRecord, expansion: Expansion, context: Context) -> ScheduleRecord | None:
    """The record of a schedule that is frozen or removed. A removed one is kept while a clock could step back to it."""
    specs, known = context.specs, expansion.known.get(key, ())
    record = replace(record, last=max(filter(None, (record.last, *known)), default=None))
    is_damaged = record.file in specs.bad_files or damage_error_for(record.file, specs.damage_errors)
    is_frozen = freezing_file(key, None, specs) or namesake_in(record.file, key, specs.frozen)
    if record.state != "removed" and (
        specs.halted or specs.stale or is_damaged or is_frozen or _may_have_moved(record, context)
    ):
        return replace(record, frozen=True)
    if known or context.now <= max(record.settled, record.last or 0) + LONGEST_STEP_BACK:
        return replace(record, state="removed")
    return None


def _may_have_moved(record: ScheduleRecord, context: Context) -> bool:
    """Whether a schedule may lie in a file of its team that cannot be read, and that changed as it vanished."""
    specs, before = context.specs, context.records.summary.unreadable
    queue = specs.queues.get(record.queue)
    suspects = (file for file, blob in specs.unreadable.items() if record.frozen or before.get(file) != blob)
    return any(queue is None or not is_another_teams(file, queue, specs.queues.values()) for file in suspects)


def _row(verdict: Checked, record: ScheduleRecord, context: Context) -> SchedulePlan:
    templates, first = verdict.templates, verdict.templates.jobs[0]
    return SchedulePlan(
        id=templates.id,
        schedule=templates.schedule,
        record=record,
        next=record.next_time(context.now),
        requests=verdict.requests,
        cost=verdict.cost,
        trials=len(templates.jobs) if first.trial else 0,
        file=first.file,
        line=first.line,
    )
