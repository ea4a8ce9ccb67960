"""Worlds with opportunistic backfill: a job that runs, a large one that waits for it, and small ones that pass."""

import random
from dataclasses import replace
from functools import lru_cache

import orjson

from reconciler.model.objects import MARK_ANNOTATION, STAMP_ANNOTATION
from tests.faults.oracle import Oracle
from tests.faults.scenarios import NODE_GPUS, Job, Queue, Scenario
from tests.faults.schedule import SCHEDULES_OF_A_WORLD, Schedule
from tests.faults.violation import require

FIRST_OPPORTUNISTIC_SEED = 6_000_000


@lru_cache(maxsize=1)
def drawn_opportunistic(seed):
    """The large job needs all that its queues may use. The small ones have no time limit, so they could delay it."""
    dice = random.Random(f"opportunistic {seed}")
    most, names = 2 * NODE_GPUS, dice.choice((("a",), ("a",), ("a", "b")))
    queues = tuple(Queue(name, most, backfill="opportunistic") for name in names)
    if len(queues) > 1 and dice.random() < 0.3:
        queues = (queues[0], replace(queues[1], backfill="safe"))
    jobs = [
        Job("w", runtime=dice.choice((60, 90, 150))),
        Job("x", dice.choice(("task", "pytorch")), pods=2, gpus=NODE_GPUS, runtime=dice.choice((30, 90))),
    ]
    for name in "yz"[: dice.randint(1, 2)]:
        small = Job(
            name,
            queues=(dice.choice(names),),
            gpus=dice.randint(1, NODE_GPUS),
            runtime=dice.choice((30, 200, 600)),
            fails=dice.random() < 0.15,
            arrives=dice.choice((0, 1, 1)),
            grace=dice.choice((None, 30)),
        )
        is_native = dice.random() < 0.3
        jobs.append(
            replace(small, form="native", native={"backoffLimit": 0}) if is_native else replace(small, retries=1)
        )
    if dice.random() < 0.5:
        jobs.append(Job("xl", pods=2, gpus=NODE_GPUS, runtime=30, arrives=dice.choice((2, 3))))
    return Scenario(f"opportunistic {seed}", queues, tuple(jobs), shared_max=most if len(names) > 1 else None)


class OpportunisticOracle(Oracle):
    """Adds the rules of opportunistic backfill. No other ground for an eviction exists in these worlds."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.opportunistic, self.gave_way = set(), set()
        """The keys of the attempts that started opportunistically, and of those that were evicted."""

    def created(self, attempt, workload, cluster):
        super().created(attempt, workload, cluster)
        if _annotation(workload, STAMP_ANNOTATION).get("opportunistic"):
            self.opportunistic.add(attempt.key)
            require(self._queue(attempt).backfill == "opportunistic", f"not allowed: {attempt.key} is opportunistic")
            has_given_way = any(name == attempt.job for name, *_ in self.gave_way)
            require(not has_given_way or self.loss_accepted, f"opportunistic again: {attempt.key}")

    def deleted(self, attempt, workload):
        if _annotation(workload, MARK_ANNOTATION).get("reason") != "Evicted":
            return super().deleted(attempt, workload)
        self.gave_way.add(attempt.key)
        return require(attempt.key in self.opportunistic, f"stopped: {attempt.key} was protected")

    def judge_end(self, records, bad_nodes):
        super().judge_end(records, bad_nodes)
        for job_id, record in records.items():
            for each in record.attempts:
                key = job_id.removeprefix("ml/"), each.run, each.number
                require(each.opportunistic == (key in self.opportunistic), f"misrecorded: {key}")


class OpportunisticSchedule(Schedule):
    oracle_class = OpportunisticOracle

    @staticmethod
    def drawn(seed):
        return drawn_opportunistic(seed // SCHEDULES_OF_A_WORLD)

    def run(self):
        try:
            return super().run()
        finally:
            self.faults.struck.update("attempt started opportunistically" for _ in self.oracle.opportunistic)
            self.faults.struck.update("opportunistic attempt evicted" for _ in self.oracle.gave_way)


def _annotation(workload, name):
    return orjson.loads(workload["metadata"].get("annotations", {}).get(name, "{}"))
