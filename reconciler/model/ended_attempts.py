"""Which attempts run times are learnt from, and how they are found in the records."""

from collections.abc import Iterable

from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Attempt, Record
from reconciler.model.run_times import RunTime, Traits
from reconciler.model.users import user_key, user_of

_CUT_SHORT = frozenset(Cause) - {Cause.TIME_LIMIT, Cause.ROLE_FAILED}
"""The ends that say nothing of how long the work takes."""


def ran_its_course(reason: str) -> bool:
    """Whether an attempt that ended for this reason succeeded, failed or reached its time limit."""
    return reason not in _CUT_SHORT


def new_run_times(changes: Iterable[tuple[Record | None, Record]]) -> list[RunTime]:
    """The attempts that have run their course in these records, each given before and after, in order of ending."""
    ended = []
    for before, record in changes:
        known = {(each.run, each.number) for each in before.attempts if each.end is not None} if before else set()
        for each in record.attempts:
            if each.end is not None and (each.run, each.number) not in known and _is_telling(each, record):
                user = user_key(each.user or user_of(record))
                traits = Traits.of(record.id, record.parent, each.queue, user, each.time_limit, each.requests)
                ended.append((each.end, record.id, RunTime(each.end - each.start, traits)))
    return [run_time for _, _, run_time in sorted(ended, key=lambda each: each[:2])]


def _is_telling(attempt: Attempt, record: Record) -> bool:
    """False also for a session, which lasts as long as a person likes, and where the start or the end was not seen."""
    is_unseen = attempt.unstarted or attempt.adopted or attempt.outcome is Phase.LOST
    return ran_its_course(attempt.reason) and not (is_unseen or record.session)
