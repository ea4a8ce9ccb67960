"""Reservation documents, with times that count from the start of a `World`."""

from reconciler.model.times import format_instant
from tests.support.site import GPU
from tests.support.world import START


def reservation(name, start, end=None, gpus=None, **spec):
    """`start` and `end` are seconds from `START`, and `gpus` stands for `resources`."""
    spec["from"] = format_instant(START + start)
    if end is not None:
        spec["until"] = format_instant(START + end)
    if gpus is not None:
        spec["resources"] = {GPU: gpus}
    return {"apiVersion": "reconciler.gitops/v1", "kind": "Reservation", "metadata": {"name": name}, "spec": spec}


def reserve(world, name, start, end=None, gpus=None, **spec):
    """Declare a Reservation in a `World`, and return that."""
    return world.write(name, reservation(name, start, end, gpus, **spec))


def starts(world, name):
    """When each of a job's attempts started, in seconds from `START`."""
    record = world.record(name)
    return [attempt.start - START for attempt in record.attempts] if record else []
