"""A world in which a large job has a backfill reservation."""

from reconciler.model.times import MINUTE
from tests.support.world import World


def blocked(world=None, **queue):
    """`first` has half of the node for two hours, and `big` has reserved all of it for the hour after that."""
    world = (world or World()).queue("a", **{"backfill": "opportunistic", **queue})
    world.running("a", "first", gpus=4, timeLimit="2h", runtime="2h")
    return world.waiting("a", "big", gpus=8, timeLimit="1h", runtime="1h").advance(MINUTE)
