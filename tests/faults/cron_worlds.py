"""Worlds whose jobs have cron lines, and what people and clocks do to those."""

import random
from dataclasses import dataclass, replace
from functools import lru_cache

from tests.faults.scenarios import AWAY, Job, Queue, Scenario
from tests.faults.spec_files import SpecFiles

EDITS = ("line edited", "zone edited", "run raised", "value added")
PAUSES = ("file removed", "state: held", "state: stopped")
"""These last for some rounds."""
CLOCK_BACK = "clock stepped back"
_POLICIES = {"skip": "Forbid", "replace": "Replace", "allow": "Allow"}
_OTHER_ZONE = "Asia/Kathmandu"
"""It is 5:45 ahead, so every second minute there is an odd one in UTC."""


@dataclass(frozen=True)
class CronJob(Job):
    """A job that fires `every` so many minutes. In the form "native" it is a Kubernetes CronJob."""

    every: int = 1
    overlap: str = "skip"

    def document(self):
        document, line = super().document(), f"*/{self.every} * * * *"
        if self.form != "native":
            return document | {"spec": document["spec"] | {"schedule": {"cron": line, "overlap": self.overlap}}}
        spec = {
            "schedule": line,
            "concurrencyPolicy": _POLICIES[self.overlap],
            "jobTemplate": {"spec": document["spec"]},
        }
        return document | {"kind": "CronJob", "spec": spec}


@dataclass(frozen=True)
class CronScenario(Scenario):
    def features(self):
        own = {f"overlap: {job.overlap}" for job in self.jobs} | {"a CronJob" for j in self.jobs if j.form == "native"}
        return [*super().features(), *own]


@lru_cache(maxsize=1)
def drawn_cron(seed):
    """One or two schedules. The second may run after the first, or compete with it for their queue."""
    dice = random.Random(f"cron {seed}")
    queues = dice.choices(((Queue("a", 2),), (Queue("a", 4),), (Queue("a", 2), Queue("b", 2, AWAY))), (3, 3, 2))[0]
    jobs = [_drawn_job(dice, "w", queues)]
    if dice.random() < 0.4:
        second = _drawn_job(dice, "x", queues)
        if second.form != "native" and dice.random() < 0.7:
            second = replace(second, every=jobs[0].every, after=(("w", dice.choice(("succeeded", "finished"))),))
        jobs.append(second)
    return CronScenario(f"cron world {seed}", queues, tuple(jobs))


def _drawn_job(dice, name, queues):
    job = CronJob(
        name,
        queues=tuple(each.name for each in dice.sample(queues, len(queues))),
        runtime=dice.choice((20, 20, 50, 150)),
        fails=dice.random() < 0.2,
        every=dice.choice((1, 2, 2, 3)),
        overlap=dice.choice(("skip", "skip", "wait", "replace")),
    )
    form = dice.choices(("task", "native", "pytorch", "matrix"), (4, 2, 1, 2))[0]
    if form == "native":
        own = {"queues": job.queues[:1], "overlap": dice.choice(sorted(_POLICIES))}
        return replace(job, form=form, native={"backoffLimit": 0}, **own)
    job = replace(job, retries=dice.choice((0, 1)))
    if form == "matrix":
        return replace(job, trials=2, max_parallel=dice.choice((1, 2)), runtime=20)
    return replace(job, form=form, pods=2) if form == "pytorch" else job


class CronFiles(SpecFiles):
    """The files, with edits of the schedules. An edit of the line or the zone is made to all, which keeps pairs."""

    def __init__(self, folder):
        super().__init__(folder)
        self.removed = set()

    def edit(self, how):
        for document in self._schedules():
            spec = document["spec"]
            if how == "line edited":
                self._set(document, "1-59/2 * * * *")
            elif how == "zone edited":
                (spec if document["kind"] == "CronJob" else spec["schedule"])["timeZone"] = _OTHER_ZONE
            elif how == "run raised" and document["kind"] == "Job":
                spec["run"] = spec.get("run", 1) + 1
            elif how == "value added" and "matrix" in spec:
                spec["matrix"] = {"seed": [0, 1, 2]}

    def set_state(self, name, state):
        document = self._documents[name]
        if document["kind"] == "CronJob":
            document["metadata"]["annotations"]["reconciler.gitops/state"] = state
        else:
            document["spec"]["state"] = state

    def put_off(self):
        """Give every schedule a line whose next time is months away, so that the world can come to rest."""
        for document in self._schedules():
            self._set(document, "0 0 1 12 *")

    def texts(self):
        texts = super().texts()
        return {path: text for path, text in texts.items() if path.rpartition("/")[2][:-5] not in self.removed}

    def _schedules(self):
        return [each for each in self._documents.values() if "schedule" in each["spec"]]

    def _set(self, document, line):
        if document["kind"] == "CronJob":
            document["spec"]["schedule"] = line
        else:
            document["spec"]["schedule"]["cron"] = line
