"""Worlds with flavors, users and a reservation: those of `scenarios`, with the rules of a fleet added."""

import random
from dataclasses import replace
from functools import lru_cache

from tests.faults.scenarios import FLAVORS, HOME, USERS, FlavorQuota, Window, drawn


@lru_cache(maxsize=1)
def drawn_fleet(seed):
    """A world with at least one of the three. Each job still fits every limit by itself, and so can end."""
    dice, world = random.Random(f"fleet {seed}"), drawn(seed)
    rules = [_with_flavors, _with_users, _with_window]
    chosen = dice.sample(rules, dice.choice((1, 2, 2, 3)))
    for add in rules:
        world = add(world, dice) if add in chosen else world
    return world


def _largest(world):
    return max(job.pods * job.gpus for job in world.jobs)


def _with_flavors(world, dice):
    """Each flavor gets as many nodes as the world had. In some worlds the flavors come while jobs run."""
    largest, arrive = _largest(world), dice.choice((0, 0, 1, 2))
    guaranteed = dice.choice((None, *world.queues))

    def quotas(queue):
        order = dice.sample(FLAVORS, 2)
        most = [dice.choice((None, largest, largest)) for _ in order]
        return tuple(
            FlavorQuota(name, largest if queue is guaranteed and name == order[0] else 0, each)
            for name, each in zip(order, most, strict=True)
        )

    def accepted():
        return () if arrive else dice.choice(((), (), FLAVORS[:1], FLAVORS[1:], FLAVORS[::-1]))

    # More than one job must fit a queue, or its max would bind before any flavor's.
    queues = tuple(
        replace(each, max=each.max + dice.choice((0, largest)), flavors=quotas(each)) for each in world.queues
    )
    jobs = tuple(replace(job, flavors=() if job.adopted else accepted()) for job in world.jobs)
    return replace(world, queues=queues, jobs=jobs, nodes=2 * world.nodes, flavors_arrive=arrive)


def _with_users(world, dice):
    largest = _largest(world)

    def limited(queue):
        gpus, jobs = dice.choice(((largest, None), (None, 1), (largest + 1, 2)))
        more = dice.choice((0, largest))
        return replace(queue, max=queue.max + more, user_gpus=gpus, user_jobs=jobs, user_share=dice.random() < 0.5)

    jobs = tuple(replace(job, user=dice.choice(USERS)) for job in world.jobs)
    return replace(world, queues=tuple(map(limited, world.queues)), jobs=jobs)


def _with_window(world, dice):
    """It covers the first nodes of the first cluster, which are the first to get pods."""
    begins, queues = dice.choice((45, 75, 130, 200, 400)), [each.name for each in world.queues if each.cluster == HOME]
    window = Window(
        nodes=tuple(f"{HOME}{index}" for index in range(dice.choice((1, 2, world.nodes)))),
        begins=begins,
        ends=begins + dice.choice((60, 300, 900)),
        arrives=dice.choice((0, 1, 1, 2, 3)),
        queues=(dice.choice(queues),) if dice.random() < 0.3 else (),
        evicts=dice.random() < 0.8,
    )
    return replace(world, window=window)
