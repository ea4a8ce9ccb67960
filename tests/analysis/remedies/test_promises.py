"""A remedy that is carried out as it is worded gives the start that it promised, in the real loop."""

import random

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NAMESPACE, PREFIX, QUEUE_LABEL
from reconciler.model.times import HOUR
from tests.support import site
from tests.support.flavors import mixed_world, quota
from tests.support.remedies import explanation_of, follow, promises, text_of
from tests.support.reservations import reserve
from tests.support.submissions import batch

FORMS = ("job", "native", "matrix", "submitted")
FLAVORS = ["h100", "a100"]


def site_of(seed):
    """A busy site in which `mine` has just been declared or submitted. Every job takes its whole time limit."""
    chance, world = random.Random(seed), mixed_world()
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    world.queue("a", flavors=FLAVORS, **chance.choice([{}, {}, {"max": 8}]))
    world.queue("b", flavors=[quota("h100", min=chance.choice([0, 4])), "a100"])
    world.queue("c", flavors=FLAVORS, namespace="other")
    if chance.random() < 0.4:
        start = chance.randint(2, 5) * HOUR
        reserve(world, "work", start, start + 2 * HOUR, nodeSelector={"gpu": "h100"})
    sizes = chance.choice([2, 4]), chance.choice([4, 8]), chance.choice([6, 8])
    for index, gpus in enumerate(sizes[: chance.randint(2, 3)]):
        limit, grace = f"{chance.randint(40, 200)}m", chance.choice([{}, {"terminationGracePeriodSeconds": 30}])
        flavors, task = chance.choice([["h100"], ["h100"], FLAVORS]), {"podTemplate": {"spec": grace}}
        world.waiting(chance.choice("aab"), f"other-{index}", gpus=gpus, timeLimit=limit, flavors=flavors, task=task)
        world.advance(chance.randint(1, 300))
    declare(world, FORMS[seed % len(FORMS)], chance.choice([2, 4]), f"{chance.randint(4, 9)}h")
    return world.advance(chance.randint(1, 100))


def declare(world, form, gpus, limit):
    if form == "submitted":
        manifest = batch("mine", gpus, time_limit=limit, flavors="h100", simulate_runtime="30d")
        SimulatedApi.create(world.api, BATCH_JOB, manifest)
    elif form == "native":
        annotations = {PREFIX + "time-limit": limit, PREFIX + "flavors": "h100"} | site.scripted("30d")["annotations"]
        world.write("mine", site.native("mine", {"annotations": annotations, "labels": {QUEUE_LABEL: "a"}}))
    else:
        matrix = {"matrix": {"x": [1, 2]}} if form == "matrix" else {}
        world.waiting("a", "mine", gpus=gpus, timeLimit=limit, flavors=["h100"], **matrix)


def check(seed):
    """Carry out each remedy of one site, on a site of its own. Returns their kinds."""
    first = site_of(seed)
    explanation, worded = explanation_of(first, "mine"), promises(text_of(first, "mine"))
    found = explanation.remedies.found if explanation.remedies else ()
    assert len(worded) == len(found)
    for remedy, (start, instructions) in zip(found, worded, strict=True):
        world, job_id = site_of(seed), remedy.new_id or explanation.remedies.id
        estimate = world.plan().estimates.get(explanation.remedies.id)
        assert estimate is None or estimate.start is None or start < estimate.start
        for instruction in instructions:
            follow(world, instruction)
        world.advance(start - world.clock.now)
        records = world.store.records().live
        attempts = [(each.start, each.queue, each.flavor, each.time_limit) for each in records[job_id].attempts]
        assert attempts == [(start, remedy.queue, remedy.flavor, remedy.time_limit)], (seed, instructions)
        assert not (remedy.new_id and explanation.remedies.id in records)
        evicted = {key for key, each in records.items() for attempt in each.attempts if "mine" in attempt.evicted_by}
        assert evicted >= set(remedy.evicts) and bool(evicted) == bool(remedy.evicts), (seed, instructions)
    return {(FORMS[seed % len(FORMS)], remedy.kind) for remedy in found}


def test_each_remedy_gives_the_start_that_it_promised():
    seen = set().union(*map(check, range(8)))
    assert {form for form, _ in seen} == set(FORMS)
    assert {kind for _, kind in seen} == {"timeLimit", "resume", "flavor", "queue"}


@pytest.mark.long
def test_the_same_holds_on_many_sites():
    assert len(set().union(*map(check, range(8, 80)))) == 4 * 4 - 1
