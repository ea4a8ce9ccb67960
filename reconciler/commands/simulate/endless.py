"""How far a simulation with no `--until` plays each schedule, which would otherwise never let it end."""

from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.jobs import Job
from reconciler.model.times import DAY, Instant, format_instant

PLAYED_FOR = 7 * DAY
MOST_TIMES = 100


def last_time(template: Job, seen: Instant) -> Instant:
    """The last time to play of a schedule that is first seen then. Its first is played however late that is."""
    assert template.schedule is not None
    cron, seen = template.schedule.cron, max(seen, template.not_before - 1)
    last = cron.after(seen)
    for _ in range(MOST_TIMES - 1):
        if cron.after(last) > seen + PLAYED_FOR:
            break
        last = cron.after(last)
    return last


def cut_short(template: Job, last: Instant) -> Diagnostic:
    """The warning that says where a schedule was left."""
    message = f"a schedule never ends, so the simulation plays it up to {format_instant(last)}. Set --until to go on"
    return warning(template.file, template.line, f"{template.parent or template.id}: {message}")
