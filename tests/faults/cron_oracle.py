"""Judges the times of cron lines. It works them out from `every`, and uses no cron library."""

from datetime import UTC, datetime

import orjson

from reconciler.model.objects import INCOMPLETE_ANNOTATION, STAMP_ANNOTATION
from tests.faults.oracle import Oracle
from tests.faults.violation import require
from tests.support.world import START

_MINUTE = 60
_OVER = ("Succeeded", "Failed", "Skipped", "Lost", "Terminated")


def time_of(name):
    _, day, clock = name.split("-")[:3]
    return int(datetime.strptime(day + clock, "%Y%m%d%H%M").replace(tzinfo=UTC).timestamp())


class CronOracle(Oracle):
    """The rules for any job hold for each time too. `done` has what people have done to the schedules so far."""

    def __init__(self, clusters, clock, scenario):
        super().__init__(clusters, clock, scenario)
        self.done = set()
        self.most_behind = 0
        """By how many seconds the reconciler's clock has been behind. It may first have seen a schedule then."""
        self.calm = None
        """From when to when there was no fault, with the reconciler up."""

    def created(self, attempt, workload, cluster):
        job, time = self._scenario.job(attempt.job), time_of(attempt.job)
        require(attempt.run == 1, f"started twice: {attempt.key} repeats its time")
        require(START - self.most_behind < time <= self._clock(), f"wrong time: {attempt.key} is not due")
        stamp = workload["metadata"].get("annotations", {}).get(STAMP_ANNOTATION)
        is_first = all(each is attempt for each in self._attempts_at(job, time))
        if self._has_its_line() and stamp and is_first:
            seen = int(datetime.fromisoformat(orjson.loads(stamp)["firstSeen"]).timestamp())
            require(time % (job.every * _MINUTE) == 0, f"wrong time: {attempt.key} is not on its line")
            require(seen < time + job.every * _MINUTE, f"not the latest: {attempt.key} came after a later time")
        super().created(attempt, workload, cluster)

    def deleted(self, attempt, workload):
        meta, job = workload["metadata"], self._scenario.job(attempt.job)
        is_over = attempt.decided or attempt.events or meta.get("ownerReferences")
        is_replaced = job.overlap == "replace" and self._clock() >= time_of(attempt.job) + _MINUTE
        is_asked = job.name == "w" and self.done & {"file removed", "state: stopped"}
        has_ground = is_replaced or is_asked or INCOMPLETE_ANNOTATION in meta["annotations"]
        require(is_over or has_ground, f"stopped: {attempt.key}")

    def started(self, attempt, pod):
        super().started(attempt, pod)
        job = self._scenario.job(attempt.job)
        for other in self.attempts:
            is_another_time = self._scenario.job(other.job) is job and time_of(other.job) != time_of(attempt.job)
            if is_another_time and job.overlap != "allow" and not self.loss_accepted:
                require(not other.running_pods(), f"overlap: {attempt.key} runs beside {other.key}")

    def judge_end(self, records, bad_nodes):
        require(not any(each.objects for each in self.attempts), "not converged: a workload is left")
        named = {key.removeprefix("ml/"): record for key, record in records.items()}
        for name, record in named.items():
            require(record.phase in _OVER, f"not converged: {name} is {record.phase}, {record.reason}")
            if record.phase == "Succeeded":
                require(any(each.succeeded for each in self.attempts.of(name)), f"outcome lost: {name} did not succeed")
        for job in self._scenario.jobs:
            self._judge_times(job, {name: each for name, each in named.items() if self._scenario.job(name) is job})
        if not self.loss_accepted:
            for name in self.attempts.by_job:
                recorded = named[name].attempts if name in named else ()
                require(len(recorded) == len(self.attempts.of(name)), f"outcome lost: {name} has {len(recorded)}")

    def _judge_times(self, job, records):
        """From its first record on, each time has a record or lies in a row of skipped ones. None is missed at calm."""
        rows = [(time_of(name), each.skipped_until or time_of(name), each) for name, each in records.items()]
        began, ended = self.calm
        require(any(last >= began for _, last, _ in rows), f"time lost: {job.name} has had none since the faults")
        if not self._has_its_line():
            return
        is_whole = not (self.loss_accepted or "file removed" in self.done)
        first = min(first for first, _, _ in rows) if is_whole else began
        for time in range(first, ended, _MINUTE):
            own = [record for first, last, record in rows if first <= time <= last]
            if time % (job.every * _MINUTE) == 0:
                require(own, f"time lost: nothing is recorded of {job.name} at {time - START}")
                # The last edit may meet a time, which is then missed and gives its reason to a row of skipped ones.
                is_missed = all(each.reason == "Missed" and each.skipped_until < ended for each in own)
                require(time < began or not is_missed, f"time lost: {job.name} missed {time - START} with no fault")

    def _judge_dependencies(self, job, attempt):
        for name, when in job.after if self._has_its_line() else ():
            paired = self._attempts_at(self._scenario.job(name), time_of(attempt.job))
            require(not any(each.running_pods() for each in paired), f"too early: {attempt.key} runs beside {name}")
            is_met = when == "finished" or any(each.succeeded for each in paired)
            require(is_met, f"too early: {attempt.key} runs after {name} has succeeded")

    def _attempts_at(self, job, time):
        return [each for each in self.attempts if self._scenario.job(each.job) is job and time_of(each.job) == time]

    def _has_its_line(self):
        return not self.done & {"line edited", "zone edited"}
