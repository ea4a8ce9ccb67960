"""What the next plan of a test's world says. Jobs are named without their namespace."""


def starts(world):
    return _jobs_with(world, "start")


def evicted(world):
    return _jobs_with(world, "evict")


def reason(world, name):
    return world.plan().jobs[f"ml/{name}"].reason


def _jobs_with(world, action):
    return {row.id.removeprefix("ml/") for row in world.plan().jobs.values() if row.action == action}
