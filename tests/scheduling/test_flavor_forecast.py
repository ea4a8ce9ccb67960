"""The forecast against the real loop, on random fleets with flavors."""

from random import Random

import pytest

from reconciler.model.times import DAY
from tests.scheduling.scenarios import seeds
from tests.support.flavors import mixed_world, quota, typed_node
from tests.support.site import GPU

FLAVORS = ["h100", "a100"]


def random_world(seed):
    """Three queues with quota by flavor, some jobs that have run for a while, and a backlog that has just arrived."""
    random = Random(seed)
    world = mixed_world([typed_node(f"n{index}", FLAVORS[index % 2]) for index in range(random.randint(2, 4))])
    for name in "qrs":
        quotas = [quota(each, min=random.choice([0, 4]), max=random.choice([8, 16])) for each in FLAVORS]
        random.shuffle(quotas)
        if random.random() < 0.3:
            quotas[0]["budget"] = {"period": "day", "hours": {GPU: 10}}
        backfill = random.choice(["safe", "safe", "none"])
        world.queue(name, flavors=quotas, max=random.choice([8, 24]), backfill=backfill)
    for wait in (random.randint(1, 3000), 0):
        for _ in range(6):
            limit, own = f"{random.randint(20, 90)}m", random.choice([{}, {}, *({"flavors": [f]} for f in FLAVORS)])
            world.waiting(random.choice("qrs"), gpus=random.choice([2, 4, 8]), runtime=limit, timeLimit=limit, **own)
        world.advance(wait)
    return world


@pytest.mark.parametrize("seed", seeds(5))
def test_jobs_start_when_the_forecast_says(seed):
    world = random_world(seed)
    expected = {job_id: each.start for job_id, each in world.plan().estimates.items() if each.start}
    names = {job_id: job_id.removeprefix("ml/") for job_id in expected}
    before = {job_id: len(world.record(name).attempts) for job_id, name in names.items()}
    world.advance(14 * DAY)
    assert expected
    assert {job_id: world.record(name).attempts[before[job_id]].start for job_id, name in names.items()} == expected
