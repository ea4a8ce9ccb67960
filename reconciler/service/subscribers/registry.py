"""The list of subscribers, and the call that tells each of them about a pass."""

import logging

from reconciler.model import containment
from reconciler.service.reconciler import Pass, Reconciler
from reconciler.service.subscribers.events import Events
from reconciler.service.subscribers.log import PassLog
from reconciler.service.subscribers.metrics import Metrics
from reconciler.service.subscribers.report import PassReport, Reporter, Subscriber

log = logging.getLogger(__name__)


class Subscribers:
    """All the subscribers of one `run`."""

    def __init__(self, reconciler: Reconciler, metrics: Metrics, *, simulated: bool) -> None:
        self.events = Events(reconciler, metrics, enabled=not simulated)
        self.all: list[Subscriber] = [
            metrics,
            self.events,
            PassLog(observing=reconciler.observing),
        ]
        """A new subscriber needs a line here, and nothing else."""
        self._reporter = Reporter()
        self._logged_failures: set[tuple[str, str]] = set()

    def notify(self, result: Pass, seconds: float) -> None:
        """Give the pass to each subscriber. One that raises is logged once, and is still given every later pass."""
        try:
            report = self._reporter.report(result, seconds)
        except Exception as error:
            containment.contain(error, "the report of a pass")
            report = PassReport(result=result, seconds=seconds, transitions=(), own_transitions=(), other_stops=())
        for subscriber in self.all:
            try:
                subscriber.on_pass(report)
            except Exception as error:
                # The error's text could quote a spec, so only its type is logged.
                failure = type(subscriber).__name__, type(error).__name__
                if failure not in self._logged_failures:
                    log.error("The subscriber %s failed (%s). Jobs and their records are not affected.", *failure)
                self._logged_failures.add(failure)
                containment.witness(error, f"the subscriber {failure[0]}")
