"""A repository with a short recorded past, in which two teams share 16 H100s."""

from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.service.wiring import wall_clock
from tests.support.flavors import flavor, quota, typed_node
from tests.support.site import GPU, queue
from tests.support.stored_world import StoredWorld

NODES = [typed_node("h1", "h100"), typed_node("h2", "h100")]


def team(name, h100s, flavor_name="h100", **spec):
    return queue(name, flavors=[quota(flavor_name, max=h100s)], **spec)


def shared_h100s(folder):
    """Ten days ago, two jobs of vision ran for two hours each, the second after the first, since it may have 8 GPUs.

    Ten minutes in, a job of speech took the other 8 for an hour. Returns the remote, and when the first job came.
    """
    world = StoredWorld(folder, NODES)
    try:
        world.clock.now = began = wall_clock() - 10 * DAY
        world.write("h100", flavor("h100", prices={GPU: 2}))
        world.write("vision", team("vision", 8)).write("speech", team("speech", 16))
        world.waiting("vision", gpus=8, count=2, runtime="2h", flavors=["h100"]).advance(10 * MINUTE)
        world.waiting("speech", gpus=8, runtime="1h").advance(5 * HOUR)
        world.reconciler.publish()
        world.remote.commit(world.files)
    finally:
        world.close()
    return world.remote, began
