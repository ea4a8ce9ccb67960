"""A schedule of faults in which sessions share the first queue with the jobs from Git."""

import random
from dataclasses import replace

from reconciler.model.times import MINUTE
from tests.faults.scenarios import HOME, Job, Scenario
from tests.faults.schedule import Schedule
from tests.faults.session_clients import FATES, NAMES, Client, Clients
from tests.faults.session_oracle import SessionOracle

FIRST_SESSION_SEED = 4_000_000
_LONGER_ROUNDS = (0, 0, 90, 270)


class _SessionScenario(Scenario):
    def job(self, name):
        """A session passes for a plain job of the first queue."""
        return Job(name) if name in NAMES else super().job(name)


class SessionSchedule(Schedule):
    oracle_class = SessionOracle

    def __init__(self, scenario, *arguments, **options):
        super().__init__(_SessionScenario(**vars(scenario)), *arguments, **options)
        self._clients = Clients(self._clusters.by_name[HOME], self._clock, self.faults)
        self.oracle.on_release = self._clients.watch_the_deadline

    @classmethod
    def seeded(cls, seed, host):
        """The worlds and the faults are those of the first seeds, with one to three sessions added."""
        dice = random.Random(f"sessions {seed}")
        clients = (
            Client(
                name,
                dice.choice(FATES),
                after=dice.choice((1, 2, 5, 12)) * MINUTE,
                limit=dice.choice((3, 10, 40)) * MINUTE,
                arrives=dice.randrange(4),
            )
            for name in NAMES[: dice.randint(1, len(NAMES))]
        )
        return super().seeded(seed - FIRST_SESSION_SEED, host).with_clients(*clients)

    def with_clients(self, *clients):
        self.oracle.clients |= {client.name: replace(client) for client in clients}
        return self

    def _change_the_specs(self, number, mishaps):
        super()._change_the_specs(number, mishaps)
        for client in self.oracle.clients.values():
            if client.arrives == number:
                self.faults.struck[f"a session's client {client.fate}"] += 1
                self._clients.open(client)

    def _round(self, mishaps):
        """Rounds are longer, so that clients fall silent amid the faults. No real watch lags for that long."""
        super()._round(mishaps)
        if "stale watch" not in mishaps:
            self.faults.land()
            self._clusters.pass_time(self._random.choice(_LONGER_ROUNDS))

    def _end_the_faults(self):
        super()._end_the_faults()
        self.oracle.calm_since = self._clock()
