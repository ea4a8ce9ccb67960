"""What a change does to the schedules."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from reconciler.model.jobs import Job
from reconciler.model.plan import Plan
from reconciler.model.schedules import ScheduleRecord
from reconciler.model.specs import Specs
from reconciler.model.views import ScheduleChange


def schedules_against_records(plan: Plan, recorded: Mapping[str, ScheduleRecord]) -> list[ScheduleChange]:
    """Every schedule. Of its spec, only the cron line, the zone and the state are recorded, and can be compared."""
    changes = []
    for row in plan.schedules:
        old = recorded.get(row.id)
        if old is None or old.state == "removed":
            changes.append(ScheduleChange(row, "added"))
        else:
            is_same = (old.cron, old.state) == (row.record.cron, row.record.state)
            changes.append(ScheduleChange(row, "none" if is_same else "changed"))
    return changes


def schedules_against_base(
    head: Plan, base: Plan, head_specs: Specs, base_specs: Specs, own_spec: Callable[[Job], object]
) -> list[ScheduleChange]:
    """The schedules that the change adds, edits or removes. `own_spec` gives what a job's own document says."""
    new, old = ({row.id: row for row in plan.schedules} for plan in (head, base))
    changes = []
    for key in sorted(new.keys() | old.keys()):
        if key not in new:
            # A file that cannot be read may still declare it.
            if not (head_specs.is_frozen(key) or old[key].file in head_specs.bad_files or head_specs.halted):
                changes.append(ScheduleChange(old[key], "removed"))
        elif key not in old:
            changes.append(ScheduleChange(new[key], "changed" if base_specs.is_frozen(key) else "added"))
        else:
            after, before = templates_of(key, head_specs), templates_of(key, base_specs)
            if list(map(own_spec, after)) != list(map(own_spec, before)):
                raises_run = max(job.run for job in after) > max(job.run for job in before)
                changes.append(ScheduleChange(new[key], "changed", old[key], raises_run))
    return changes


def templates_of(key: str, specs: Specs) -> list[Job]:
    """The template of a schedule, or of each trial of its matrix."""
    declared = specs.declared or specs
    return [
        replace(declared.jobs[each], topology_lines={})
        for each in declared.matrices.get(key, (key,))
        if each in declared.jobs
    ]
