"""Sessions as `shell` creates them, and what their clients do, on the simulated cluster."""

from reconciler.cluster.api import ignoring
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NAMESPACE, Ref
from reconciler.model.sessions import END_PROPAGATION, SESSION_LABEL, heartbeat
from reconciler.model.times import parse_duration, parse_instant
from tests.support.submissions import batch


def session(name, gpus=8, limit="4h", keep=False, **settings):
    """The Job of a session. Its pod never ends by itself."""
    manifest = batch(name, gpus, time_limit=limit, **{"simulate_runtime": "300d"} | settings)
    manifest["metadata"]["labels"][SESSION_LABEL] = "true"
    manifest["metadata"]["annotations"] |= {} if keep else heartbeat(0)
    manifest["spec"] |= {"backoffLimit": 0, "activeDeadlineSeconds": parse_duration(limit)}
    return manifest


def open_session(api, name, **settings):
    """Create a session, past any list that the cluster keeps of what the reconciler has started."""
    manifest = session(name, **settings)
    with ignoring(409):
        api.create(NAMESPACE, {"metadata": {"name": manifest["metadata"]["namespace"]}})
    return SimulatedApi.create(api, BATCH_JOB, manifest)


def beat(api, name, now, namespace="ml"):
    """Renew a session's heartbeat."""
    ref = Ref(BATCH_JOB, namespace, name)
    age = now - parse_instant(api.get(ref)["metadata"]["creationTimestamp"])
    api.patch(ref, {"metadata": {"annotations": heartbeat(age)}})


def leave(api, name, namespace="ml"):
    api.delete(Ref(BATCH_JOB, namespace, name), END_PROPAGATION)
