"""No job waits for ever while later jobs keep coming in each of its flavors."""

from functools import cache
from itertools import count
from random import Random

from reconciler.model.pods import Demand, NodeRules, amounts
from reconciler.model.queues import FlavorQuota, Queue
from reconciler.model.snapshot import Node
from reconciler.model.times import DAY, HOUR
from reconciler.scheduling.scheduler import schedule
from reconciler.scheduling.types import Gang, Option, PendingJob
from tests.scheduling.scenarios import Scenario, seeds, units

ACCEPTED = [("h100",), ("a100",), ("h100", "a100"), ("a100", "h100")]
ARRIVAL = 2 * DAY


@cache
def _options(queue, flavors, gpus, pods, limit):
    gangs = (Gang((Demand("worker", pods, amounts(units(gpus)), NodeRules((("gpu", each),))),)) for each in flavors)
    return tuple(Option(queue, gang, limit, flavor=flavor) for gang, flavor in zip(gangs, flavors, strict=True))


def _wait_of_a_large_job(seed, horizon):
    """Each stream of small jobs always has one waiting. None if the large job, of queue `a`, never starts."""
    random, numbers = Random(seed), count()
    nodes = [Node(f"{kind}-{i}", units(8, pods=110), {"gpu": kind}) for kind in ACCEPTED[2] for i in range(2)]
    flavors = tuple(map(FlavorQuota, ACCEPTED[2]))
    queues = {
        name: Queue(name, "ml", flavors=flavors, max=units(random.choice([0, 0, 16])), weight=random.choice([1, 1, 5]))
        for name in "abc"
    }
    case, limit = Scenario(nodes, {}, queues, []), random.choice([None, DAY])
    streams = [(name, each, random.choice([2, 4, 8])) for name in queues for each in random.sample(ACCEPTED, 2)]
    large = PendingJob("large", _options("a", random.choice(ACCEPTED), 8, 2, limit), 100, ARRIVAL)
    running, waiting, ends, now = {}, {}, {}, 0
    while now < ARRIVAL + horizon:
        if now >= ARRIVAL:
            waiting["large"] = large
        for stream in streams:
            if stream not in waiting:
                waiting[stream] = PendingJob(f"small-{next(numbers):05}", _options(*stream, 1, limit), 100, now)
        result = schedule(case.state(list(running.values()), list(waiting.values())), now)
        for admission in result.admissions:
            if admission.job is large:
                return now - ARRIVAL
            running[admission.job.id] = admission.allocation(now)
            ends[admission.job.id] = now + random.randint(6 * HOUR, DAY)
        waiting = {stream: job for stream, job in waiting.items() if job.id not in running}
        if not result.admissions:
            now = min(time for time in (*ends.values(), result.wake_at, ARRIVAL) if time is not None and time > now)
            for name in [name for name, end in ends.items() if end <= now]:
                del running[name], ends[name]
    return None


def test_no_job_starves_behind_streams_of_later_jobs_in_its_flavors():
    assert [seed for seed in seeds(4) if _wait_of_a_large_job(seed, 40 * DAY) is None] == []
