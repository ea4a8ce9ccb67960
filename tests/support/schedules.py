"""Worlds with schedules. They begin at 08:00 UTC on 15 January 2027, and a time of that day is named by HHMM."""

from reconciler.model.objects import QUEUE_LABEL
from tests.support import site
from tests.support.world import World

HOURLY = "0 * * * *"


def at(clock, name="tick"):
    return f"{name}-20270115-{clock}"


def scheduled(cron=HOURLY, runtime="10m", overlap="skip", nodes=(8,), **spec):
    """A World that has just seen the schedule `tick`, in a queue that stops the jobs which are removed."""
    world = World(nodes).queue("a", onRemove="stop")
    return world.waiting("a", "tick", runtime=runtime, schedule={"cron": cron, "overlap": overlap}, **spec).settle()


def started(world):
    """The names of the workloads that were created, in order, without the date."""
    return [name.replace("-20270115", "") for name, _ in world.started]


def cron_job(name="tick", runtime="10m", **spec):
    job = site.native(name, {})
    metadata = {"name": name, "labels": {QUEUE_LABEL: "a"}} | site.scripted(runtime, False)
    spec = {"schedule": HOURLY, "jobTemplate": {"spec": job["spec"]}} | spec
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec}
