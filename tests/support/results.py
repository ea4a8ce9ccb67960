"""Pods that write a result as they end."""

import orjson

from reconciler.cluster.api import Query
from reconciler.cluster.simulated import kubelet
from reconciler.model.objects import JOB_LABEL, POD
from reconciler.model.times import format_instant


def finish(world, name, *messages, exit_code=0):
    """Let a job's pods exit, in the order of their names, each with its termination message.

    The simulated controller reports a success only once the job's scripted time is over.
    """
    pods = world.api.list(Query(POD, "ml", f"{JOB_LABEL}={name}")).items
    for pod, message in zip(sorted(pods, key=lambda pod: pod["metadata"]["name"]), messages, strict=True):
        ended = orjson.loads(orjson.dumps(kubelet.ended(pod, exit_code, format_instant(world.clock.now))))
        ended["status"]["containerStatuses"][0]["state"]["terminated"]["message"] = message
        world.api.nodes._store.put(ended)
    return world.settle()
