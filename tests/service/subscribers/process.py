"""The subscribers of one `run` process, over a world in virtual time."""

from reconciler.cluster.api import Query
from reconciler.model.objects import EVENT
from reconciler.service.subscribers.metrics import Metrics
from reconciler.service.subscribers.registry import Subscribers
from tests.service.daemon.probing import samples
from tests.support.world import World


class Process:
    """Nothing is pushed unless a test asks for it, so `world.restart()` loses what these passes recorded."""

    def __init__(self, world, simulated=False):
        self.world, self.metrics = world, Metrics({}, world.clock)
        self.metrics.set_leading(True)
        self.subscribers = Subscribers(world.reconciler, self.metrics, simulated=simulated)

    def passes(self, count=1, publish=False):
        for _ in range(count):
            self.subscribers.notify(self.world.reconciler.reconcile(), 0.5)
            if publish:
                self.world.reconciler.publish()
            self.world.api.step()
        return self

    def scrape(self):
        return samples(self.metrics.text().decode())

    def events(self):
        """Send the backlog. Returns the workload, type, reason and message of every Event in the cluster, sorted."""
        while self.scrape()["events_deferred",]:
            self.subscribers.events.send()
        found = self.world.api.list(Query(EVENT)).items
        return sorted((each["involvedObject"]["name"], each["type"], each["reason"], each["message"]) for each in found)

    def reasons(self):
        return [(name, reason) for name, _, reason, _ in self.events()]


def contended():
    """The next pass evicts `victim`, of queue b, for `owner`."""
    return World().queue("a", min=8, max=8).queue("b").running("b", "victim", gpus=8).waiting("a", "owner", gpus=8)
