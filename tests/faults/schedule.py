"""One schedule: the product, started as `run` starts it, through rounds of faults, and then left to converge."""

import random
from contextlib import ExitStack, suppress

from reconciler.commands.apply import apply
from reconciler.commands.apply.accept_loss import accept_loss
from reconciler.commands.simulate.virtual_time import VirtualClock
from reconciler.model.errors import BadRecords, ReconcilerError, Unreachable
from reconciler.model.jobs import name_of
from reconciler.model.phases import Reason
from reconciler.service.target import Simulation, Target
from reconciler.service.wiring import open_reconciler
from tests.faults.injection import WRITE_FAULTS, Crash, Faults, FaultyApi
from tests.faults.oracle import Oracle, require
from tests.faults.scenarios import SCENARIOS
from tests.faults.spec_files import SpecFiles
from tests.support.world import START, node, pass_time

ROUNDS = 8
ROUND_SECONDS = 30
LONGEST_SEQUENCE = 36
"""Faults are planned for writes with a number below this."""
_INSTANTS_TO_CONVERGE = 40
OUTAGES = ("cluster down", "git down", "stale watch", "rewound", "deleted", "killed", "long gap", "no push")
MISTAKES = ("edited", "damaged", "squashed", "mirrored", "moved")
"""What people do to the repository. To mirror it is to squash `main`, and to drop the status branch."""
_LASTING = ("cluster down", "git down", "stale watch", "no push", "damaged")


class _AsIfReal(Target):
    """The simulated cluster, with all the care that the product takes of a real one but for the lease."""

    def __init__(self, simulation):
        super().__init__(simulation.api, simulation.clock)
        self.open, self.fleet = simulation.open, simulation.fleet


class Schedule:
    """`planned` gives faults by the number of the write, and `mishaps` a set of them by the number of the round."""

    def __init__(self, scenario, host, planned=None, mishaps=None, seed=0):
        self.scenario, self.faults = scenario, Faults(planned or {})
        self._host, self._mishaps, self._random = host, mishaps or {}, random.Random(seed)
        self._clock = VirtualClock(START)
        # The node has room to spare, so that only the quota holds jobs back.
        simulation = Simulation([node("n1", 8)], self._clock)
        self._cluster = simulation.api
        self._api = simulation.api = FaultyApi(self._cluster, self.faults)
        self._target = _AsIfReal(simulation)
        self.oracle = Oracle(self._cluster, scenario)
        self._files = SpecFiles("specs" if seed % 3 else "")
        self._folder = self._files.folder
        """The folder that the next process is told to read. It lags behind a move."""
        self._reconciler, self._process = None, ExitStack()
        self._pushed = []
        """The status commits that somebody's clone has seen, oldest first."""
        self._loss_accepted = False

    @classmethod
    def seeded(cls, seed, host):
        dice = random.Random(seed)
        planned = {dice.randrange(LONGEST_SEQUENCE): dice.choice(WRITE_FAULTS) for _ in range(dice.randint(2, 7))}
        chosen = [dice.choice(OUTAGES) for _ in range(dice.randint(0, 4))]
        chosen += [dice.choice(MISTAKES) for _ in range(dice.randint(0, 3))]
        mishaps = {}
        for mishap in chosen:
            first, lasts = dice.randrange(ROUNDS), dice.randint(1, 4) if mishap in _LASTING else 1
            for number in range(first, first + lasts):
                mishaps.setdefault(number, set()).add(mishap)
            if mishap in ("mirrored", "squashed") and dice.random() < 0.5:
                mishaps[first] |= {"collected", "killed"}
        return cls(SCENARIOS[seed % len(SCENARIOS)], host, planned, mishaps, seed)

    def run(self):
        """Raises Violation."""
        try:
            for number in range(ROUNDS):
                mishaps = self._mishaps.get(number, set())
                self.faults.struck.update(mishaps)
                self._change_the_specs(number, mishaps)
                self._change_the_history(mishaps)
                self._round(mishaps)
            self._converge()
            self.oracle.judge_end(self._host.records(), loss_accepted=self._loss_accepted)
        finally:
            self._stop()
        return self

    def _change_the_specs(self, number, mishaps):
        files = self._files
        files.add(self.scenario.documents_of_round(number))
        if "edited" in mishaps:
            files.set_image(f"edited:{number}")
        if "damaged" in mishaps:
            files.damage(self._random)
        else:
            files.restore()
        if "moved" in mishaps:
            files.folder = f"moved-{number}"
        self._host.commit(files.texts())
        if self._folder != files.folder and self._random.random() < 0.5:
            self._name_the_new_folder()

    def _change_the_history(self, mishaps):
        history = self._host.history()
        self._pushed += [commit for commit in reversed(history) if commit not in self._pushed]
        if mishaps & {"squashed", "mirrored"}:
            self._host.squash()
        if "rewound" in mishaps and history[1:]:
            self._host.force(self._random.choice(history[1:]))
        if mishaps & {"deleted", "mirrored"}:
            self._host.force(None)
        if "collected" in mishaps:
            self._host.collect_garbage()

    def _round(self, mishaps):
        overdue = bool(self.faults.in_flight)
        self.faults.down = {side for side in ("cluster", "git") if f"{side} down" in mishaps}
        for watch in self._api.watches.values():
            watch.lag("stale watch" in mishaps and self._random.random() < 0.7)
        if "killed" in mishaps:
            self._stop()
        self._cluster.step()
        # The second turn follows a change at once, before the cluster's controllers have acted on it.
        if self._turn(pushes="no push" not in mishaps):
            self._turn(pushes="no push" not in mishaps)
        # The API server gives up on a request after a minute, so none lands later than that.
        if overdue or "long gap" in mishaps or self._random.random() < 0.5:
            self.faults.land()
        pass_time(self._cluster, self._clock, ROUND_SECONDS * (4 if "long gap" in mishaps else 1))

    def _turn(self, pushes):
        """As in `run`, a fetch, a pass and a push fail apart from each other. Returns whether another is called for."""
        writes = self.faults.writes
        try:
            with suppress(Unreachable, BadRecords):
                self._start()
            works = [self._fetch, self._reconciler.reconcile] if self._reconciler else []
            if self._reconciler and pushes:
                works.append(self._reconciler.publish)
            for work in works:
                with suppress(Unreachable, BadRecords):
                    work()
        except Crash:
            self._stop()
        return self.faults.writes != writes

    def _start(self, accept_loss=False):
        if self._reconciler is None:
            source = self._host.source(self._folder, self.faults, wiped=self._random.random() < 0.5)
            options = {"writes": True, "on_change": lambda: None, "lease_duration": None, "accept_loss": accept_loss}
            opened = open_reconciler(source, self._target, **options)
            self._reconciler = self._process.enter_context(opened)
        return self._reconciler

    def _fetch(self):
        source = self._reconciler.source
        source.fetch()
        source.refresh()
        source.outage = None
        if source.missing_commits.fetch_wanted():
            source.forget_results()

    def _stop(self):
        """What a dead process had sent lands before its successor acts. The lease and the fence see to that."""
        self.faults.land()
        self._process.close()
        self._reconciler = None

    def _name_the_new_folder(self):
        self._stop()
        self._folder = self._files.folder

    def _converge(self):
        """The faults end, and people do what the product's messages ask of them."""
        self.faults.planned, self.faults.down = {}, set()
        self.faults.land()
        for watch in self._api.watches.values():
            watch.lag(False)
        self._change_the_history(set())
        self._files.restore()
        self._host.commit(self._files.texts())
        if self._folder != self._files.folder:
            self._name_the_new_folder()
        try:
            self._recover_the_records()
            for _ in range(_INSTANTS_TO_CONVERGE):
                if self._has_converged():
                    return
        except ReconcilerError as error:
            require(False, f"not converged: {error}")
        require(False, "not converged: it keeps writing")

    def _recover_the_records(self):
        try:
            self._start().sync()
            self._reconciler.reconcile()
        except BadRecords as refusal:
            self._stop()
            self._loss_accepted = self._random.random() < 0.5
            self.faults.struck["loss accepted" if self._loss_accepted else "branch pushed again"] += 1
            if self._loss_accepted:
                accept_loss(self._start(accept_loss=True))
            else:
                named = [commit for commit in self._pushed if commit in str(refusal)]
                self._host.force((named or self._pushed)[-1])
                self._start().sync()

    def _has_converged(self):
        """Apply once, and then let time pass until something more is due."""
        self._cluster.step()
        self._fetch()
        writes = self.faults.writes
        plan, failures = apply(self._reconciler)
        require(not failures, f"not converged: {failures}")
        changed = [name_of(row.id) for row in plan.jobs.values() if row.reason == Reason.SPEC_CHANGED]
        for name in changed:
            self.faults.struck["edit undone"] += 1
            self._files.set_image(self.oracle.image_of(name), only=name)
            self._host.commit(self._files.texts())
        times = [time for time in (plan.wake_at, self._cluster.next_event()) if time is not None]
        self._clock.now = max(self._clock.now, min(times, default=0))
        return not times and not changed and writes == self.faults.writes
