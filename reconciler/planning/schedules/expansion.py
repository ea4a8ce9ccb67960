"""The first stage of a pass: the specs with the jobs of each schedule's open times in place of its templates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.containment import Causes
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.jobs import Dependency, Job, name_of
from reconciler.model.phases import FINAL, Cause, Reason
from reconciler.model.records import Record, Records
from reconciler.model.schedules import ScheduleRecord, parse_time_name, time_name
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.times import Instant
from reconciler.planning.dependencies import Dependencies
from reconciler.planning.lifecycle.attempts.runs import has_started
from reconciler.planning.policy import Policy
from reconciler.planning.schedules.due import Due, due
from reconciler.planning.schedules.jobs_of_times import Made, Maker, Terms, template_for
from reconciler.planning.schedules.known_times import Jobs, KnownTimes, is_open
from reconciler.planning.schedules.pairing import Pairing
from reconciler.planning.schedules.templates import Checked, Declared, Templates, checked, declared_in

MAX_OPEN_TIMES = 20
MAX_OPEN_JOBS = 10_000
"""How many times of one schedule may wait or run at once, and how many trials. Further times are skipped."""


class Expansion(NamedTuple):
    """The result. The next pass is given it, to take over what has not changed."""

    specs: Specs
    declared: Declared
    checked: Mapping[str, Checked] = {}
    due: Mapping[str, Due] = {}
    """These two have each schedule that is in force, by id."""
    known: Mapping[str, Mapping[Instant, Jobs]] = {}
    """The times that had jobs before this pass, by schedule."""
    made: Mapping[str, Made] = {}
    own_jobs: Mapping[str, Mapping[str, Job]] = {}
    """The jobs that take the place of each schedule's templates."""
    left_out: frozenset[str] = frozenset()
    """The ids of the jobs that have the name of a time."""
    ended: Mapping[str, Record] = {}
    """The records of the open times' trials that have ended, which are slow to look up."""


def expand(
    specs: Specs, snapshot: Snapshot, records: Records, policy: Policy, now: int, last: Expansion | None, aside: Causes
) -> Expansion:
    """The specs that the other stages work from. `last` must have been made under an equal policy."""
    declared = declared_in(specs.jobs, last.declared if last else None)
    has_times = records.summary.schedules or any(each.stamp.time_of for each in snapshot.workloads.values())
    if not (declared.schedules or has_times):
        return Expansion(specs, declared)
    known = KnownTimes(snapshot, records, policy, now, aside)
    expander = _Expander(specs, declared, known, records, policy, now, last or Expansion(specs, declared))
    for key, templates in declared.schedules.items():
        cause = next((aside[job.id] for job in templates.jobs if job.id in aside), "") if aside else ""
        if key in specs.frozen or cause:
            expander.freeze(templates, cause)
        else:
            expander.add(templates)
    for key in known.by_schedule.keys() - declared.schedules.keys() - specs.frozen.keys():
        expander.add_former(key)
    return expander.result()


class _Expander:
    """Takes one schedule after another, each after those that it runs after."""

    def __init__(
        self,
        specs: Specs,
        declared: Declared,
        known: KnownTimes,
        records: Records,
        policy: Policy,
        now: int,
        last: Expansion,
    ) -> None:
        self._specs, self._declared, self._known, self._records = specs, declared, known, records
        self._policy, self._now, self._last = policy, now, last
        self._maker, self._pairing = Maker(last.made), Pairing(specs, declared.schedules, known, records)
        self._dependencies = Dependencies(specs, records.find)
        self._checked: dict[str, Checked] = {}
        self._due: dict[str, Due] = {}
        self._jobs: dict[str, dict[str, Job]] = {}
        self._frozen: dict[str, str] = {}
        self._ended: dict[str, Record] = {}
        self._diagnostics: set[Diagnostic] = set()
        self._left_out = frozenset(job.id for job in declared.namesakes if self._gives_way(job))

    def freeze(self, templates: Templates, cause: str) -> None:
        """Leave a schedule and its times as they are. `cause` is the exception that it has raised, if any."""
        first = templates.jobs[0]
        self._jobs[templates.id], self._frozen[templates.id] = {}, first.file
        if cause:
            message = f"{templates.id}: its schedule is left as it is, because of {cause}. The log has its traceback"
            self._diagnostics.add(error(first.file, first.line, message))

    def add(self, templates: Templates) -> None:
        """Declare the open times of a schedule that is in force, and the one that has come."""
        key, overlap = templates.id, templates.schedule.overlap
        verdict = self._checked[key] = checked(templates, self._policy, self._now, self._last.checked.get(key))
        if templates.state != "stopped":
            self._diagnostics |= verdict.diagnostics
        is_sound = self._knows_its_dependencies(templates) and bool(verdict.options)
        before = self._records.summary.schedules.get(key)
        times: dict[Instant, Jobs] = dict(self._known.by_schedule.get(key, {}))
        found = due(
            before,
            templates.schedule,
            templates.state,
            times,
            self._now,
            can_start=is_sound and verdict.is_reachable,
            not_before=templates.not_before,
        )
        found = found._replace(record=replace(found.record, frozen=not is_sound))
        for time in times:
            times[time] = self._with_other_trials(templates, time, times[time], before.settled if before else 0)
        plain = {job.id: self._known.observed(job.id) for job in templates.jobs if self._is_plain_run(job.id)}
        earlier = [key] if is_open(plain) else []
        earlier += [time_name(key, time) for time in sorted(times) if is_open(times[time])]
        found = self._due[key] = self._unless_in_the_way(found, templates, earlier)
        if found.time is not None:
            times[found.time] = dict.fromkeys(templates.at(found.time))

        jobs = self._jobs[key] = {}
        for job_id, record in plain.items():
            template = self._specs.earlier_specs.get(job_id) or self._specs.jobs[job_id]
            jobs[job_id] = self._maker.plain(template, record)
        # Not even `replace` ends a run that began before the job had a schedule.
        ahead, newest = [key] if is_open(plain) else [], max(times, default=0)
        for time in sorted(times):
            is_replaced = overlap == "replace" and time < newest and not self._policy.stale
            why = f"{name_of(time_name(key, newest))} replaces it" if is_replaced else ""
            jobs |= self._jobs_at(key, time, times[time], templates.at(time), templates.jobs[0], ahead, why)
            if overlap != "allow" and is_open(times[time]):
                ahead = [*ahead, time_name(key, time)]

    def add_former(self, key: str) -> None:
        """Declare the open times of a job that has lost its schedule. Those of a job that was removed stay out.

        The job itself waits for them, unless it has a run under way from before the schedule. Then they wait for that.
        """
        ids = (key, *self._specs.matrices.get(key, ()))
        plain = [self._specs.jobs[job_id] for job_id in ids if job_id in self._specs.jobs]
        if not plain:
            return
        records = {job.id: self._known.observed(job.id) for job in plain}
        is_first = any(each and each.phase not in FINAL and has_started(each) for each in records.values())
        jobs = self._jobs[key] = {job.id: job for job in plain} if is_first else {}
        ahead = [key] if is_first else []
        for time, own in sorted(self._known.by_schedule[key].items()):
            jobs |= self._jobs_at(key, time, own, {}, plain[0], ahead, "")
            ahead = [*ahead, time_name(key, time)] if is_open(own) else ahead
        if not is_first:
            in_line = tuple(Dependency(name_of(each), "finished", plain[0].line) for each in ahead)
            for job in plain:
                record = records[job.id]
                has_ended = record is not None and record.phase in FINAL and job.run <= record.run
                jobs[job.id] = job if has_ended else self._maker.behind(job, in_line)

    def result(self) -> Expansion:
        specs, last = self._specs, self._last
        is_same = last.declared is self._declared and last.left_out == self._left_out and last.specs.declared
        jobs = last.specs.jobs if is_same and _are_same(last.own_jobs, self._jobs) else self._all_jobs()
        matrices = {key: ids for key, ids in specs.matrices.items() if key not in self._declared.schedules}
        trials: dict[str, list[str]] = {}
        for job in (job for own in self._jobs.values() for job in own.values() if job.parent):
            trials.setdefault(job.parent, []).append(job.id)
        for job in self._declared.dependants:
            for each in job.after:
                self._pairing.note(f"{job.namespace}/{each.name}")
        own_ids = {key: None for own in self._jobs.values() for job in own.values() for key in (job.id, job.parent)}
        ended, absent = self._pairing.undeclared(own_ids, self._settled())
        expanded = replace(
            specs,
            declared=specs,
            jobs=jobs,
            matrices=matrices | ended | {key: tuple(ids) for key, ids in trials.items()},
            absent_times=absent,
            frozen={**specs.frozen, **self._frozen} if self._frozen else specs.frozen,
            diagnostics=tuple(sorted({*specs.diagnostics, *self._diagnostics})),
        )
        known, made = self._known.by_schedule, self._maker.made
        return Expansion(
            expanded, self._declared, self._checked, self._due, known, made, self._jobs, self._left_out, self._ended
        )

    def _all_jobs(self) -> dict[str, Job]:
        """The declared jobs in their order, with each schedule's own jobs where its templates were."""
        jobs: dict[str, Job] = {}
        unplaced = dict(self._jobs)
        for job_id, job in self._specs.jobs.items():
            if (job.parent or job_id) in unplaced:
                jobs |= unplaced.pop(job.parent or job_id)
            if not job.schedule and job_id not in self._left_out:
                jobs.setdefault(job_id, job)
        return jobs

    def _jobs_at(
        self, key: str, time: Instant, own: Jobs, declared: Mapping[str, Job], other: Job, ahead: list[str], why: str
    ) -> dict[str, Job]:
        """The jobs of one time. They run after the times `ahead`, and `why` says so if a later one replaces them."""
        in_line = tuple(Dependency(name_of(each), "finished", other.line) for each in ahead)
        jobs, terms = {}, {}
        for job_id, record in own.items():
            template = template_for(declared.get(job_id), record, self._specs.earlier_specs.get(job_id))
            after = template.after if template else ()
            if after not in terms:
                terms[after] = Terms(self._pairing.at(time, other.namespace, after) + in_line, why)
            if template:
                jobs[job_id] = self._maker.job(job_id, key, time, template, terms[after])
            else:
                jobs[job_id] = self._maker.stand_in(job_id, key, time, other, record, terms[after])
        return jobs

    def _with_other_trials(self, templates: Templates, time: Instant, known: Jobs, settled: Instant) -> Jobs:
        """A time's jobs, with its trials that have ended, and those that a crash has left without a record.

        A value that was added to the matrix later is not among them: an edit must not run a past time again.
        """
        if not templates.jobs[0].trial:
            return known
        declared = templates.at(time)
        is_unrecorded = time > settled and known.keys() <= declared.keys()
        jobs = dict(known)
        for job_id in declared:
            if job_id in known:
                continue
            if record := self._last.ended.get(job_id) or self._records.find(job_id):
                jobs[job_id] = self._ended[job_id] = record
            elif is_unrecorded:
                jobs[job_id] = None
        return jobs

    def _unless_in_the_way(self, found: Due, templates: Templates, earlier: list[str]) -> Due:
        """What is due, less the time that has come if it cannot run, or if `earlier` times keep it out."""
        if found.time is None:
            return found
        ids = (time_name(templates.id, found.time), *templates.at(found.time))
        if any(self._records.find(each) or self._known.has(each) for each in ids):
            return found.skipping(Cause.MISSED, "another job had its name")
        if failed := self._failed_dependency(templates, found.time):
            return found.skipping(Reason.DEPENDENCY, f"it was to run after {failed}, which did not succeed")
        if earlier and templates.schedule.overlap == "skip":
            return found.skipping(Cause.OVERLAP, f"{name_of(earlier[-1])} had yet to end")
        most = max(2, min(MAX_OPEN_TIMES, MAX_OPEN_JOBS // len(templates.jobs)))
        if len(earlier) >= most:
            return found.skipping(Cause.OVERLAP, f"{len(earlier)} earlier times had yet to end")
        return found

    def _failed_dependency(self, templates: Templates, time: Instant) -> str:
        """A time that this one needs and that cannot succeed any more. Then this one must not replace an earlier."""
        first = templates.jobs[0]
        if not first.after or any(job.after != first.after for job in templates.jobs):
            return ""
        settled = self._settled()
        new = {time_name(key, each.time) for key, each in self._due.items() if each.time}
        after = self._pairing.at(time, first.namespace, first.after)
        needed = (f"{first.namespace}/{each.name}" for each in after if each.when == "succeeded")
        return next((key for key in needed if key not in new and self._pairing.without_success(key, settled)), "")

    def _settled(self) -> dict[str, ScheduleRecord]:
        """The record of each schedule, as far as this pass has come."""
        return {**self._records.summary.schedules, **{key: each.record for key, each in self._due.items()}}

    def _is_plain_run(self, job_id: str) -> bool:
        """Whether a template's own id has a run from before it had a schedule, whose end is yet to be recorded."""
        if not self._known.has(job_id):
            return False
        record = self._known.observed(job_id)
        return not (record and record.submitted)

    def _knows_its_dependencies(self, templates: Templates) -> bool:
        """Whether every name in the templates' `after` is known. An error is noted for one that is not."""
        for job in {job.after: job for job in templates.jobs if job.after}.values():
            unsure = tuple(each for each in job.after if not self._is_declared(f"{job.namespace}/{each.name}"))
            status = self._dependencies.status(replace(job, after=unsure), None)
            if status.unknown:
                self._diagnostics.add(error(job.file, status.unknown.line, f"{templates.id}: {status.message}"))
                return False
        return True

    def _is_declared(self, job_id: str) -> bool:
        parsed = parse_time_name(job_id)
        is_time = parsed is not None and parsed[0] in self._declared.schedules
        # A schedule whose file cannot be read is known only by its record.
        record = self._records.summary.schedules.get(job_id)
        is_schedule = record is not None and record.state != "removed"
        return is_time or is_schedule or job_id in self._specs.jobs or job_id in self._specs.matrices

    def _gives_way(self, job: Job) -> bool:
        """Whether a job with the name of a time is refused, with an error. One that had the name first keeps it."""
        record = self._known.observed(job.id)
        if record and not record.time_of and (record.phase not in FINAL or job.run <= record.run):
            return False
        parsed = parse_time_name(job.id)
        assert parsed is not None
        message = f"{job.parent or job.id}: a time of the schedule {parsed[0]} has such a name. Rename this job"
        self._diagnostics.add(error(job.file, job.line, message))
        return True


def _are_same(first: Mapping[str, Mapping[str, Job]], second: Mapping[str, Mapping[str, Job]]) -> bool:
    """Whether both hold the very same jobs."""
    return first.keys() == second.keys() and all(
        own.keys() == second[key].keys() and all(job is second[key][job_id] for job_id, job in own.items())
        for key, own in first.items()
    )
