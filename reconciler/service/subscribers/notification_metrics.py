"""The metrics of notifications. Their label is a receiver's name, which a Queue has listed, and never its address."""

from collections.abc import Iterator, Mapping

from reconciler.model.plan import Plan
from reconciler.service.notifications.notifier import Notifier

_Gauge = tuple[str, str, list[str], Mapping[tuple[str], float]]


def notification_gauges(notifier: Notifier | None, plan: Plan, now: float) -> Iterator[_Gauge]:
    """The name, meaning, labels and values of each gauge. A receiver that a queue lists has them from the start."""
    backlogs = notifier.backlogs() if notifier else {}
    zeros = {(name,): 0 for row in plan.queues for name in row.queue.notify_to}
    pending = {(name,): each.notices for name, each in backlogs.items()}
    ages = {(name,): max(0, now - each.since) for name, each in backlogs.items()}
    left_out = {(name,): each.left_out for name, each in backlogs.items()}
    yield "notifications_pending", "Notifications that are yet to be taken.", ["receiver"], zeros | pending
    yield "notifications_oldest_seconds", "The age of the oldest of those.", ["receiver"], {**zeros, **ages}
    yield "notifications_left_out", "Given up since the receiver was last reached.", ["receiver"], zeros | left_out
