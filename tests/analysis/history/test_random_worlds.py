"""A replay of what the real loop has recorded gives back each job's wait, in seeded random worlds."""

import random

import pytest

from reconciler.analysis.history.fidelity import fidelity
from reconciler.model.phases import FINAL
from reconciler.model.times import DAY, MINUTE, format_instant
from tests.support import site
from tests.support.flavors import flavor, quota, typed_node
from tests.support.replays import on_gpus, records_of, replayed, submit
from tests.support.reservations import reserve
from tests.support.submissions import batch
from tests.support.world import World


def random_site(rng):
    world = World([typed_node("h0", "h100"), typed_node("h1", "h100", gpus=4), typed_node("a0", "a100")])
    world.write("h100", flavor("h100")).write("a100", flavor("a100")).queue("all", max=rng.choice([12, 16, 20]))
    has_flavors = rng.random() < 0.4
    for name in "ab":
        spec = {"min": rng.choice([2, 4, 6]), "backfill": rng.choice(["safe", "safe", "none"])}
        spec["sortPolicies"] = [rng.choice(["fifo", "fifo", "shortest"])]
        if has_flavors:
            spec["flavors"] = [quota("h100", max=8), quota("a100", max=8)]
        if rng.random() < 0.3:
            spec["defaultTimeLimit"] = "70m"
        if rng.random() < 0.2:
            spec["perUser"] = {"max": {site.GPU: 8}}
        world.queue(name, parent="all", **spec)
    if rng.random() < 0.3:
        reserve(world, "firmware", 90 * MINUTE, 130 * MINUTE, nodes=["h0"])
    return world.settle()


def add_job(world, rng, name, names):
    minutes = rng.randrange(5, 90)
    spec = {"priority": rng.choice(["normal", "normal", "low", "high"]), "user": rng.choice(["first", "second"])}
    # A job that fails has only one node to go to, since a replay does not steer jobs off the nodes of failures.
    options = [
        (0.6, {"timeLimit": f"{minutes + rng.randrange(-4, 40)}m"}),
        (0.15, {"timeLimit": "20m", "resume": {"totalTime": "3h"}}),
        (0.2, {"fails": True, "retries": rng.randrange(2), "task": on_gpus("a100")}),
        (0.1, {"notBefore": format_instant(world.clock.now + 25 * MINUTE)}),
        (0.1, {"state": "held"}),
        (0.1, {"preemptible": False, "gpus": 2}),
        (0.15, {"task": on_gpus("a100")}),
        (0.15, {"matrix": {"seed": [1, 2, 3]}, "maxParallel": rng.choice([1, 2])}),
    ]
    if names:
        options.append((0.25, {"after": [{"job": rng.choice(names), "when": rng.choice(["succeeded", "finished"])}]}))
    for chance, fields in options:
        spec |= fields if rng.random() < chance else {}
    metadata = site.scripted(f"{minutes}m{rng.randrange(60)}s", spec.pop("fails", False))
    spec = {"gpus": rng.choice([1, 2, 4, 8]), "queue": rng.choice(["a", "b", "a", "b", ["a", "b"]])} | spec
    world.write(name, site.job(name, metadata=metadata, **spec))


def meddle(world, rng, name):
    """Do to a job one of the things that its owner might."""
    spec, record = world.files[f"{name}.yaml"]["spec"], world.record(name)
    if spec.get("state") in ("held", "paused"):
        world.edit(name, state="active")
    elif record and record.phase in FINAL:
        world.edit(name, run=spec.get("run", 1) + 1, state="active")
    elif record:
        world.edit(name, state=rng.choice(["held", "paused", "stopped"]))


def wait_for_a_quiet_second(world, rng):
    """Let time pass. Records have whole seconds, so they cannot tell whether a commit or an end came first in one."""
    world.advance(rng.randrange(MINUTE, 20 * MINUTE))
    while any(world.clock.now in (a.start, a.end) for record in records_of(world) for a in record.attempts):
        world.advance(1)


def random_world(seed):
    rng = random.Random(seed)
    world, names = random_site(rng), []
    for number in range(12):
        if world.started and rng.random() < 0.1:
            wait_for_a_quiet_second(world, rng)
            manifest = batch(f"outside-{number}", gpus=8, simulate_runtime="33m")
            # Kubernetes chooses the nodes of a job that is not pinned, so this one is left no choice.
            manifest["spec"]["template"]["spec"]["nodeSelector"] = {"gpu": "a100"}
            submit(world, manifest)
            wait_for_a_quiet_second(world, rng)
        else:
            add_job(world, rng, f"job-{number}", names)
            names.append(f"job-{number}")
        if names and rng.random() < 0.3:
            # The pass that stops a job still sees its pods, so a job that came with that commit would go elsewhere.
            wait_for_a_quiet_second(world, rng)
            meddle(world, rng, rng.choice(names))
            wait_for_a_quiet_second(world, rng)
        elif rng.random() < 0.4:
            wait_for_a_quiet_second(world, rng)
    return world.advance(rng.choice([DAY, DAY, 30 * MINUTE]))


def starts_of(jobs, zero):
    """The id and the start of each attempt that took any time."""
    return sorted((job.id, zero + each.start) for job in jobs for each in job.attempts if each.end != each.start)


@pytest.mark.parametrize("seed", range(5))
def test_a_replay_starts_each_attempt_when_the_loop_did(seed):
    world = random_world(seed)
    real = starts_of(records_of(world), 0)
    recorded, history = replayed(world)
    assert starts_of(history.jobs, history.start) == real
    found = fidelity(recorded, history)
    assert found.close == found.jobs > 0 == found.max_error

    # A replay makes a pass at its start, so that is put where the loop made one too.
    since = recorded.scenario.jobs[len(history.jobs) // 2].submit
    _, history = replayed(world, since=since)
    later = [each for each in starts_of(history.jobs, since) if each[1] >= since]
    assert later == [each for each in real if each[1] >= since]


@pytest.mark.long
def test_nearly_all_waits_come_back_in_many_worlds():
    """A few worlds part ways with their replay at a second in which several things happened."""
    found = [fidelity(*replayed(random_world(seed))) for seed in range(100, 160)]
    assert sum(each.max_error == 0 for each in found) >= 0.9 * len(found)
    assert sum(each.close for each in found) >= 0.97 * sum(each.jobs for each in found)
