"""Two teams, a and b, each with a queue and a folder of its own."""

from tests.support import site
from tests.support.world import World


def two_teams(world=None, namespace=None, **queues):
    """A World with the queues a and b, in namespaces of their names or in a shared one. Keywords go to both."""
    world = world or World((8, 8))
    world.files[".reconciler.yaml"] = {"platformPaths": ["platform/**"]}
    for team in "ab":
        spec = {"namespace": namespace or team, "permissions": {"paths": [f"teams/{team}/**"]}, **queues}
        world.write(f"platform/{team}", site.queue(team, 8, **spec))
    return world


def declare(world, team, name, gpus=1, runtime="30d", **spec):
    """Write a job in the team's folder. It is for the team's own queue, unless the keywords name another."""
    document = site.job(name, gpus, metadata=site.scripted(runtime), **{"queue": team, **spec})
    return world.write(f"teams/{team}/{name}", document)
