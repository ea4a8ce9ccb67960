"""A schedule of faults in which jobs are paused and released as well. Some stay paused until all has come to rest."""

import random

import orjson

from reconciler.model.jobs import name_of
from reconciler.model.objects import MARK_ANNOTATION, STAMP_ANNOTATION
from reconciler.model.plan import Start
from tests.faults.oracle import Oracle, _is_charged
from tests.faults.schedule import ROUNDS, Schedule
from tests.faults.violation import require

FIRST_PAUSE_SEED = 5_000_000
BRIEFLY = "paused for one pass"
"""A round with this releases its paused jobs after its first turn, while their pods still stop."""


def pause_of(name):
    """The mishap of a round in which a job or a matrix is paused."""
    return f"pause {name}"


class PauseOracle(Oracle):
    """Adds the rules of a pause. The others already hold it to one attempt at a time, and to using no retry."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.paused_in = {}
        """The names of the paused documents, by commit."""
        self.paused_attempts = set()
        self._places = {}
        """Since when each job has been in line, as its first workload said."""

    def created(self, attempt, workload, cluster):
        super().created(attempt, workload, cluster)
        if stamp := _annotation(workload, STAMP_ANNOTATION):
            place = self._places.setdefault(attempt.job, stamp["firstSeen"])
            require(place == stamp["firstSeen"] or self.loss_accepted, f"place lost: {attempt.key}")

    def deleted(self, attempt, workload):
        if _annotation(workload, MARK_ANNOTATION).get("reason") != "Paused":
            return super().deleted(attempt, workload)
        self.paused_attempts.add(attempt.key)
        was_asked = any(self._is_among(attempt.job, names) for names in self.paused_in.values())
        return require(was_asked, f"stopped: {attempt.key} was never paused")

    def judge_pass(self, commit, started, *, is_last):
        """Judges a pass that read this commit. `is_last` says that it had nothing to do, with no fault in its way."""
        paused = self.paused_in.get(commit, ())
        for name in started:
            require(not self._is_among(name, paused), f"started while paused: {name}")
        for attempt in self.attempts if is_last else ():
            goes_on = attempt.running_pods() and not (attempt.marked or attempt.decided or attempt.events)
            is_paused = _is_charged(attempt) and self._is_among(attempt.job, paused)
            require(not (goes_on and is_paused), f"not paused: {attempt.key} runs on")

    def _is_among(self, name, documents):
        return self._scenario.job(name).name in documents


class PauseSchedule(Schedule):
    """The jobs that are paused in the last round are released only once nothing else happens."""

    oracle_class = PauseOracle

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._paused, self._is_brief, self._is_calm = set(), False, False

    @classmethod
    def seeded(cls, seed, host):
        schedule, dice = super().seeded(seed, host), random.Random(f"pauses {seed}")
        for _ in range(dice.randint(1, 4)):
            job, lasts = dice.choice(schedule.scenario.jobs), dice.choice((0, 0, 1, 1, 2, 3, ROUNDS))
            first = job.arrives + dice.choice((0, 1, 1, 1, 2, 2, 3, 4))
            for number in range(first, first + max(lasts, 1)):
                schedule._mishaps.setdefault(number, set()).update([pause_of(job.name)], [] if lasts else [BRIEFLY])
        return schedule

    def run(self):
        super().run()
        self.faults.struck["attempt paused"] += len(self.oracle.paused_attempts)
        return self

    def _change_the_specs(self, number, mishaps):
        self._paused = {job.name for job in self.scenario.jobs if pause_of(job.name) in mishaps}
        self._is_brief = BRIEFLY in mishaps
        super()._change_the_specs(number, mishaps)

    def _commit(self):
        for name, document in self._files.documents().items():
            state = "paused" if name in self._paused else "active"
            if document["apiVersion"] == "batch/v1":
                document["metadata"]["annotations"]["reconciler.gitops/state"] = state
            elif document["kind"] == "Job":
                document["spec"]["state"] = state
        super()._commit()
        self.oracle.paused_in[self._host.head()] = self._paused

    def _release(self):
        self._paused, self._is_brief = set(), False
        self._commit()

    def _turn(self, pushes):
        has_written = super()._turn(pushes)
        if self._is_brief:
            self._release()
        return has_written

    def _end_the_faults(self):
        super()._end_the_faults()
        self._is_calm = True
        if self._paused:
            self._converge()
            self._release()

    def _reconcile(self):
        done = super()._reconcile()
        # A create that got no answer is sent again whatever Git says by then, so only new starts count.
        started = [name_of(step.stamp.id) for step in done.plan.steps if isinstance(step, Start)]
        self.oracle.judge_pass(done.plan.revision, started, is_last=self._is_calm and not done.plan.steps)
        return done


def _annotation(workload, key):
    return orjson.loads(workload["metadata"].get("annotations", {}).get(key, "{}"))
