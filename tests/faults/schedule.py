"""One schedule: the product, started as `run` starts it, through rounds of faults, and then left to converge."""

import random
from contextlib import ExitStack, suppress

from reconciler.commands.apply.accept_loss import accept_loss
from reconciler.commands.simulate.virtual_time import VirtualClock
from reconciler.model.errors import BadRecords, ReconcilerError, Unreachable
from reconciler.model.jobs import name_of
from reconciler.model.phases import Reason
from reconciler.service.wiring import open_reconciler
from tests.faults.clusters import Clusters
from tests.faults.fleet_worlds import drawn_fleet
from tests.faults.injection import WRITE_FAULTS, Crash, Faults
from tests.faults.node_faults import Breakdowns, drawn_node_faults
from tests.faults.oracle import Oracle
from tests.faults.scenarios import AWAY, drawn
from tests.faults.spec_files import SpecFiles
from tests.faults.violation import require
from tests.support.world import START

ROUNDS = 8
ROUND_SECONDS = 30
LONG_ROUND_SECONDS = 120
"""The length of a round after a long gap, or while a node is silent, so that faults meet all that follows from that."""
SCHEDULES_OF_A_WORLD = 10
FIRST_FLEET_SEED = 1_000_000
"""The seeds from here on play worlds with flavors, users and reservations."""
_WRITES_OF_A_JOB = 14
_PASSES_TO_CONVERGE = 300
OUTAGES = ("cluster down", "git down", "stale watch", "rewound", "deleted", "killed", "long gap", "no push")
MISTAKES = ("edited", "damaged", "squashed", "mirrored", "moved")
"""What people do to the repository. To mirror it is to squash `main`, and to drop the status branch."""
_LASTING = ("cluster down", "second cluster down", "git down", "stale watch", "no push", "damaged")


class Schedule:
    """`planned` gives faults by the number of the write, and `mishaps` a set of them by the number of the round."""

    oracle_class = Oracle

    def __init__(self, scenario, host, planned=None, mishaps=None, seed=0, node_faults=()):
        self.scenario, self.faults = scenario, Faults(planned or {})
        self._host, self._mishaps, self._random = host, mishaps or {}, random.Random(seed)
        self._clock = VirtualClock(START)
        self._clusters = Clusters(scenario, self._clock, self.faults)
        self._breakdowns = Breakdowns(self._clusters.by_name, node_faults, self._random, self.faults.struck)
        self.oracle = self.oracle_class(self._clusters.by_name, self._clock, scenario)
        self._clusters.report_listings(self.oracle.note_a_fresh_look)
        self._files = SpecFiles("specs" if seed % 3 else "")
        self._folder = self._files.folder
        """The folder that the next process is told to read. It lags behind a move."""
        self._reconciler, self._process = None, ExitStack()
        self._pushed = []
        """The status commits that somebody's clone has seen, oldest first."""

    @staticmethod
    def drawn(seed):
        """The world that a seed plays."""
        return (drawn if seed < FIRST_FLEET_SEED else drawn_fleet)(seed // SCHEDULES_OF_A_WORLD)

    @classmethod
    def seeded(cls, seed, host):
        dice, scenario = random.Random(seed), cls.drawn(seed)
        writes = _WRITES_OF_A_JOB * sum(job.trials or 1 for job in scenario.jobs)
        planned = {dice.randrange(writes): dice.choice(WRITE_FAULTS) for _ in range(dice.randint(1, 6))}
        outages = (*OUTAGES, "second cluster down", "second cluster down") if AWAY in scenario.clusters else OUTAGES
        chosen = [dice.choice(outages) for _ in range(dice.randint(0, 4))]
        chosen += [dice.choice(MISTAKES) for _ in range(dice.randint(0, 2))]
        mishaps = {}
        for mishap in chosen:
            first, lasts = dice.randrange(ROUNDS), dice.randint(1, 4) if mishap in _LASTING else 1
            for number in range(first, first + lasts):
                mishaps.setdefault(number, set()).add(mishap)
            if mishap in ("mirrored", "squashed") and dice.random() < 0.5:
                mishaps[first] |= {"collected", "killed"}
        return cls(scenario, host, planned, mishaps, seed, drawn_node_faults(dice, scenario))

    def run(self):
        """Raises Violation."""
        try:
            self._clusters.start_jobs_to_adopt()
            for number in range(ROUNDS):
                mishaps = self._mishaps.get(number, set())
                self.faults.struck.update(mishaps)
                self._change_the_specs(number, mishaps)
                self._change_the_history(mishaps)
                self._breakdowns.strike(number)
                self._round(mishaps)
            self._end_the_faults()
            self._converge()
            if self._breakdowns.broken:
                self.oracle.judge_standstill(self._host.records(), self._breakdowns.broken)
                self._breakdowns.end_all()
                self._converge()
            self.oracle.judge_end(self._host.records(), self._breakdowns.begun)
        except ReconcilerError as error:
            require(False, f"not converged: {error}")
        finally:
            self.faults.struck.update("node quarantined" for _ in self.oracle.quarantines.seen)
            self.faults.struck.update("disruption left no trace" for each in self.oracle.attempts if each.traceless)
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
        self._commit()
        if self._folder != files.folder and self._random.random() < 0.5:
            self._name_the_new_folder()

    def _commit(self):
        self._host.commit(self._files.texts())
        self.oracle.fleet.whole[self._host.head()] = self._files.whole()

    def _change_the_history(self, mishaps):
        history = self._host.history()
        self._pushed += [commit for commit in reversed(history) if commit not in self._pushed]
        if mishaps & {"squashed", "mirrored"}:
            self._host.squash()
            self._commit()
        if "rewound" in mishaps and history[1:]:
            self._host.force(self._random.choice(history[1:]))
        if mishaps & {"deleted", "mirrored"}:
            self._host.force(None)
        if "collected" in mishaps:
            self._host.collect_garbage()

    def _round(self, mishaps):
        overdue = bool(self.faults.in_flight)
        self.faults.down = {side for side in ("cluster", "second cluster", "git") if f"{side} down" in mishaps}
        for watch in self._clusters.watches():
            watch.lag("stale watch" in mishaps and self._random.random() < 0.7)
        if "killed" in mishaps:
            self._stop()
        self._clusters.step()
        # The second turn follows a change at once, before the cluster's controllers have acted on it.
        if self._turn(pushes="no push" not in mishaps):
            self._turn(pushes="no push" not in mishaps)
        is_long = "long gap" in mishaps or self._breakdowns.is_any_silent()
        # The API server gives up on a request after a minute, so none lands later than that.
        if overdue or is_long or self._random.random() < 0.5:
            self.faults.land()
        self._clusters.pass_time(LONG_ROUND_SECONDS if is_long else ROUND_SECONDS)

    def _turn(self, pushes):
        """As in `run`, a fetch, a pass and a push fail apart from each other. Returns whether another is called for."""
        writes = self.faults.writes
        try:
            with suppress(Unreachable, BadRecords):
                self._start()
            works = [self._fetch, self._reconcile] if self._reconciler else []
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
            opened = open_reconciler(source, self._clusters.target, **options)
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

    def _end_the_faults(self):
        """All faults but those of nodes end, and people do what the product's messages ask of them."""
        self.faults.planned, self.faults.down = {}, set()
        self.faults.land()
        for watch in self._clusters.watches():
            watch.lag(False)
        self._change_the_history(set())
        self._files.restore()
        self._commit()
        if self._folder != self._files.folder:
            self._name_the_new_folder()
        self._recover_the_records()
        self._start()

    def _converge(self):
        for _ in range(_PASSES_TO_CONVERGE):
            if self._has_converged():
                return
        require(False, "not converged: it keeps writing")

    def _recover_the_records(self):
        """Each cluster may remember another commit, and the refusal names one at a time.

        If the branch was rewound while one was out of reach, no history holds both, and the loss has to be accepted.
        """
        for pushes_left in range(len(self.scenario.clusters), -1, -1):
            try:
                self._start().sync()
                # Until it has the fixed specs, a damaged Cluster keeps the process from asking that cluster.
                self._fetch()
                self._reconciler.reconcile()
                return
            except BadRecords as refusal:
                self._stop()
                self._answer(refusal, pushes_left)
                if self.oracle.loss_accepted:
                    return

    def _answer(self, refusal, pushes_left):
        accepts = self._random.random() < 0.5 or (not pushes_left and AWAY in self.scenario.clusters)
        self.faults.struck["loss accepted" if accepts else "branch pushed again"] += 1
        if accepts:
            self.oracle.loss_accepted = True
            accept_loss(self._start(accept_loss=True))
        else:
            named = [commit for commit in self._pushed if commit in str(refusal)]
            self._host.force((named or self._pushed)[-1])

    def _has_converged(self):
        """Make a pass and push. If neither had anything to do, wait as `run` does for what calls for the next."""
        self._clusters.step()
        self._fetch()
        done = self._reconcile()
        if self._reconciler.publish() or done.plan.steps:
            return False
        # The trials of a matrix share a file, and may need different edits undone.
        for row in done.plan.jobs.values():
            if row.reason == Reason.SPEC_CHANGED:
                self.faults.struck["edit undone"] += 1
                name = name_of(row.id)
                self._files.set_image(self.oracle.image_of(name), only=self.scenario.job(name).name)
                self._commit()
                return False
        with self.oracle.fleet.at_rest():
            return not self._clusters.wait_for_a_change(done.plan.wake_at)

    def _reconcile(self):
        before = {attempt.key for attempt in self.oracle.attempts}
        for cluster in self._clusters.with_pods_unseen():
            self.oracle.note_unseen_pods(cluster)
        done = self._reconciler.reconcile()
        started = [attempt for attempt in self.oracle.attempts if attempt.key not in before]
        is_current = not (self.faults.down or any(watch.lags for watch in self._clusters.watches()))
        self.oracle.quarantines.judge(done.records.summary.nodes, started, is_current)
        return done
