"""One schedule: the real Reconciler, Ledger and Fleet through rounds of faults, and then left in peace to converge."""

import random
from contextlib import suppress
from dataclasses import replace

from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.service.apply import apply
from reconciler.service.ledger import Ledger
from reconciler.service.reconciler import Reconciler
from reconciler.service.target import Simulation
from reconciler.service.virtual_time import VirtualClock
from tests.faults.injection import WRITE_FAULTS, Crash, Faults, FaultyApi
from tests.faults.oracle import Oracle, require
from tests.faults.scenarios import SCENARIOS
from tests.support.world import START, node, pass_time

ROUNDS = 8
ROUND_SECONDS = 30
LONGEST_SEQUENCE = 36
"""Faults are planned for writes with a number below this."""
_INSTANTS_TO_CONVERGE = 40
MISHAPS = ("cluster down", "git down", "stale watch", "rewound", "deleted", "killed", "long gap", "no push")


class _Source:
    outage = None

    def __init__(self, scenario):
        self._scenario, self.commit, self._key, self._specs = scenario, 0, None, None

    def specs(self, records, generation=0):
        if self._key != (self.commit, generation):
            catalog, tree = self._scenario.catalogs[self.commit], self._scenario.trees[self.commit]
            self._key, self._specs = (self.commit, generation), catalog.specs(tree, records)
        return self._specs

    def identity(self, recorded):
        return recorded if recorded.installation else replace(recorded, installation="faults")


class Schedule:
    """`planned` gives faults by the number of the write, and `mishaps` a set of them by the number of the round."""

    def __init__(self, scenario, host, planned=None, mishaps=None, seed=0):
        self.scenario, self.faults = scenario, Faults(planned or {})
        self._host, self._mishaps, self._random = host, mishaps or {}, random.Random(seed)
        self._clock = VirtualClock(START)
        # The node has room to spare, so that only the quota holds jobs back.
        self._target = Simulation([node("n1", 8)], self._clock)
        self._cluster = self._target.api
        self._api = self._target.api = FaultyApi(self._cluster, self.faults)
        self.oracle = Oracle(self._cluster, scenario)
        self._reconciler, self._commit = None, 0

    @classmethod
    def seeded(cls, seed, host):
        dice = random.Random(seed)
        planned = {dice.randrange(LONGEST_SEQUENCE): dice.choice(WRITE_FAULTS) for _ in range(dice.randint(2, 7))}
        mishaps = {}
        for _ in range(dice.randint(0, 4)):
            mishap, first = dice.choice(MISHAPS), dice.randrange(ROUNDS)
            lasts = dice.randint(1, 4) if mishap.endswith(("down", "watch", "push")) else 1
            for number in range(first, first + lasts):
                mishaps.setdefault(number, set()).add(mishap)
        return cls(SCENARIOS[seed % len(SCENARIOS)], host, planned, mishaps, seed)

    def run(self):
        """Raises Violation."""
        try:
            for number in range(ROUNDS):
                self._commit = min(number, len(self.scenario.trees) - 1)
                self._round(self._mishaps.get(number, set()))
            self._converge()
            self.oracle.judge_end(self._host.records())
        finally:
            self._stop()
        return self

    def _round(self, mishaps):
        self.faults.struck.update(mishaps)
        overdue = bool(self.faults.in_flight)
        self.faults.down = {side for side in ("cluster", "git") if f"{side} down" in mishaps}
        for watch in self._api.watches.values():
            watch.lag("stale watch" in mishaps and self._random.random() < 0.7)
        if "killed" in mishaps:
            self._stop()
        if "rewound" in mishaps and (older := self._host.history()[1:]):
            self._host.force(self._random.choice(older))
        if "deleted" in mishaps:
            self._host.force(None)
        self._cluster.step()
        # The second turn follows a change at once, before the cluster's controllers have acted on it.
        if self._turn(pushes="no push" not in mishaps):
            self._turn(pushes="no push" not in mishaps)
        # The API server gives up on a request after a minute, so none lands later than that.
        if overdue or "long gap" in mishaps or self._random.random() < 0.5:
            self.faults.land()
        pass_time(self._cluster, self._clock, ROUND_SECONDS * (4 if "long gap" in mishaps else 1))

    def _turn(self, pushes):
        """As in `run`, a pass and a push fail apart from each other. Returns whether another is called for."""
        writes = self.faults.writes
        try:
            with suppress(Unreachable):
                self._start().reconcile()
            if self._reconciler and pushes:
                with suppress(Unreachable):
                    self._reconciler.publish()
        except Crash:
            self._stop()
        return self.faults.writes != writes

    def _start(self):
        if self._reconciler is None:
            branch = self._host.branch(self.faults, wiped=self._random.random() < 0.5)
            with suppress(Unreachable):
                branch.fetch()
            ledger, fleet = Ledger(branch), self._target.fleet("faults", lambda: None)
            self._reconciler = Reconciler(_Source(self.scenario), ledger, fleet, self._clock)
        self._reconciler.source.commit = self._commit
        return self._reconciler

    def _stop(self):
        """What a dead process had sent lands before its successor acts. The lease and the fence see to that."""
        self.faults.land()
        if self._reconciler:
            self._reconciler.fleet.close()
        self._reconciler = None

    def _converge(self):
        self.faults.planned, self.faults.down = {}, set()
        self.faults.land()
        for watch in self._api.watches.values():
            watch.lag(False)
        try:
            self._start().sync()
            for _ in range(_INSTANTS_TO_CONVERGE):
                self._cluster.step()
                writes = self.faults.writes
                plan, failures = apply(self._reconciler)
                require(not failures, f"not converged: {failures}")
                times = [time for time in (plan.wake_at, self._cluster.next_event()) if time is not None]
                if not times and writes == self.faults.writes:
                    return
                self._clock.now = max(self._clock.now, min(times, default=0))
        except ReconcilerError as error:
            require(False, f"not converged: {error}")
        require(False, "not converged: it keeps writing")
