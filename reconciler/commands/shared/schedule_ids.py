"""What the name of a schedule, or of one of its times, stands for on the command line."""

from reconciler.model.errors import UsageError
from reconciler.model.jobs import Job, name_of
from reconciler.model.records import Records
from reconciler.model.schedules import job_name_at, parse_time_name, time_name
from reconciler.model.specs import Specs
from reconciler.model.times import Instant


def templates_of(key: str, specs: Specs) -> list[Job]:
    """The templates of the schedule with this id. There are none if no such schedule is in force."""
    declared = specs.declared or specs
    jobs = map(declared.jobs.get, declared.matrices.get(key, (key,)))
    return [job for job in jobs if job and job.schedule]


def times_named(wanted: str, specs: Specs, records: Records) -> dict[str, list[str]]:
    """The ids of the jobs of each time that a name or an id may mean, by the time's id. They may have yet to come."""
    parsed = parse_time_name(wanted)
    if parsed is None or wanted != time_name(*parsed):
        return {}
    name, time = parsed
    keys = {job.parent or job.id for job in (specs.declared or specs).jobs.values() if job.schedule}
    found = {time_name(key, time): jobs_at(key, time, specs, records) for key in keys if name in (key, name_of(key))}
    return {key: ids for key, ids in found.items() if ids}


def jobs_at(key: str, time: Instant, specs: Specs, records: Records) -> list[str]:
    """The ids of the jobs that a time has, or is to get. There are none if the schedule has no such time."""
    templates, own = templates_of(key, specs), time_name(key, time)
    ids = [job_name_at(key, time, job.id if job.trial else "") for job in templates]
    live = (record.id for record in records.live.values() if record.parent == own)
    if recorded := {*filter(records.find, (own, *ids)), *live}:
        return sorted(recorded)
    return ids if any(job.schedule and job.schedule.cron.after(time - 1) == time for job in templates) else []


def refuse_schedule(key: str, specs: Specs, records: Records, now: Instant) -> None:
    """Raise UsageError if the id is a schedule's, for a command that needs a job which ends."""
    templates = templates_of(key, specs)
    if not templates or any(job.id in records.live for job in templates):
        return
    assert templates[0].schedule is not None
    record = records.summary.schedules.get(key)
    latest = f"the latest is {time_name(key, record.last)}, and " if record and record.last else ""
    coming = time_name(key, templates[0].schedule.cron.after(max(now, templates[0].not_before - 1)))
    raise UsageError(f"{key} has a schedule, and so never ends. Name one of its times: {latest}the next is {coming}.")


def is_passed_over(job_id: str, specs: Specs, records: Records) -> bool | None:
    """Whether a time with no record of its own will never have one. None if the id is no time's."""
    parsed = parse_time_name(job_id)
    if parsed is None or not (templates_of(parsed[0], specs) or specs.is_frozen(parsed[0])):
        return None
    record = records.summary.schedules.get(parsed[0])
    return record is not None and record.settled >= parsed[1]
