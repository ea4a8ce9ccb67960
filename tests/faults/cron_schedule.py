"""A schedule of faults for a world with cron lines. After the faults, some more times come, and then none does."""

import random
from dataclasses import replace

from reconciler.model.times import DAY, MINUTE
from tests.faults.cron_oracle import CronOracle
from tests.faults.cron_worlds import CLOCK_BACK, EDITS, PAUSES, CronFiles, drawn_cron
from tests.faults.injection import WRITE_FAULTS
from tests.faults.scenarios import AWAY
from tests.faults.schedule import _LASTING, MISTAKES, OUTAGES, ROUNDS, SCHEDULES_OF_A_WORLD, Schedule

FIRST_CRON_SEED = 2_000_000
_WRITES_OF_A_SCHEDULE = 45
_LONGER_ROUND = 25
_STEP_BACK = 150
_CALM = 4 * MINUTE


class CronSchedule(Schedule):
    oracle_class = CronOracle

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._files = CronFiles(self._files.folder)
        self._behind = 0
        """By how many seconds the reconciler's clock is behind the clusters'."""

    @classmethod
    def seeded(cls, seed, host):
        dice, scenario = random.Random(seed), drawn_cron(seed // SCHEDULES_OF_A_WORLD)
        writes = _WRITES_OF_A_SCHEDULE * len(scenario.jobs)
        planned = {dice.randrange(writes): dice.choice(WRITE_FAULTS) for _ in range(dice.randint(1, 6))}
        outages = (*OUTAGES, "second cluster down", "second cluster down") if AWAY in scenario.clusters else OUTAGES
        chosen = [dice.choice(outages) for _ in range(dice.randint(1, 4))]
        chosen += [dice.choice((*MISTAKES, *EDITS, *PAUSES, CLOCK_BACK, CLOCK_BACK)) for _ in range(dice.randint(0, 3))]
        mishaps = {}
        for mishap in chosen:
            first, lasts = dice.randrange(ROUNDS), dice.randint(1, 4) if mishap in (*_LASTING, *PAUSES) else 1
            for number in range(first, first + lasts):
                mishaps.setdefault(number, set()).add(mishap)
            if mishap in ("mirrored", "squashed", "rewound") and dice.random() < 0.5:
                mishaps[first] |= {"collected", "killed"}
        return cls(scenario, host, planned, mishaps, seed)

    def _change_the_specs(self, number, mishaps):
        if number == 0:
            return super()._change_the_specs(number, mishaps)
        for edit in sorted(mishaps.intersection(EDITS)):
            self._files.edit(edit)
        self._pause(mishaps)
        self.oracle.done |= mishaps
        return super()._change_the_specs(number, mishaps)

    def _pause(self, mishaps):
        """Only the first schedule is paused, so that one which runs after it has to cope."""
        self._files.removed = {"w"} if "file removed" in mishaps else set()
        states = (state for state in ("stopped", "held") if f"state: {state}" in mishaps)
        self._files.set_state("w", next(states, "active"))

    def _round(self, mishaps):
        self._behind += _STEP_BACK if CLOCK_BACK in mishaps else 0
        self.oracle.most_behind = self._behind
        super()._round(mishaps)
        self.faults.land()
        self._clusters.pass_time(_LONGER_ROUND)

    def _start(self, accept_loss=False):
        reconciler = super()._start(accept_loss)
        reconciler.clock = lambda: self._clock() - self._behind
        return reconciler

    def _end_the_faults(self):
        self._pause(set())
        self._behind = 0
        super()._end_the_faults()
        began = self._clock() + MINUTE - self._clock() % MINUTE
        self._converge_until(began + _CALM)
        self.oracle.calm = began, began + _CALM
        self._files.put_off()
        self._commit()

    def _converge_until(self, end):
        for _ in range(1_000):
            if self._clock() >= end or self._has_converged():
                return

    def _reconcile(self):
        done = super()._reconcile()
        is_far_off = done.plan.wake_at and done.plan.wake_at > self._clock() + 30 * DAY
        return done._replace(plan=replace(done.plan, wake_at=None)) if is_far_off else done
