"""Keeps a user's later jobs from taking the part of a `perUser` that a reservation of the same user needs.

A backfill reservation holds nodes and quota. Without this, a small job could start on other nodes, shut the gate to the
large job that its user has had waiting, and so cost that job its reservation.
"""

from reconciler.model.phases import Reason
from reconciler.model.quantities import total
from reconciler.model.users import user_key
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.gates.per_user import is_over
from reconciler.scheduling.types import Option, PendingJob, Wait


class UserReservations:
    """Answers for one cycle. Equal jobs of one user share an answer until `forget` is called."""

    def __init__(self, state: CycleState) -> None:
        self._state = state
        self._has_limits = any(queue.per_user for queue in state.tree.queues.values())
        self._known: dict[tuple[str, Option], Wait | None] = {}

    def wait(self, job: PendingJob, option: Option) -> Wait | None:
        """Why the job must not start now for the sake of an earlier job of its user, or None."""
        if not (self._has_limits and job.user):
            return None
        if (job.user, option) not in self._known:
            self._known[job.user, option] = self._find(job.user, option)
        wait = self._known[job.user, option]
        return wait if wait and wait.behind != job.id else None

    def forget(self) -> None:
        """Drop the answers, because a job has been admitted, nominated or given a reservation."""
        self._known.clear()

    def _find(self, user: str, option: Option) -> Wait | None:
        chain, calendar, key = self._state.tree.chain, self._state.calendar, user_key(user)
        limits = {queue.name: queue.per_user for queue in chain(option.queue) if queue.per_user}
        if not limits:
            return None
        for reserved in calendar.in_the_way(option, self._state.now):
            if user_key(reserved.job.user) != key:
                continue
            bookings = (*calendar.bookings.values(), *(each.booking for each in calendar.reservations()))
            then = (each.allocation for each in bookings if each.start <= reserved.time < each.end)
            own = [each for each in then if user_key(each.user) == key]
            for name in (queue.name for queue in chain(reserved.job.queue) if queue.name in limits):
                below = [each.requests for each in own if any(queue.name == name for queue in chain(each.queue))]
                if is_over(limits[name], len(below), total(below), option.requests):
                    other, limit = reserved.job.id, f"the perUser of queue {name}"
                    message = f"it would delay {other}, by leaving user {user} too little of {limit}"
                    return Wait(Reason.RESERVED, message, other)
        return None
