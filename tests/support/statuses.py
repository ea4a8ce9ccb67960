"""Helpers that write statuses in a World as the kubelet and the controllers would.

They reach the states that the simulated kubelet and controllers pass over.
"""

from reconciler.cluster.api import Query
from reconciler.model.objects import BATCH_JOB, POD, ROLE_LABEL, Ref, ref_of
from reconciler.model.times import format_instant


def tasks(**replicas):
    """The tasks of a distributed job, with one GPU to a pod."""
    common = {"image": "x", "command": ["train"], "resources": {"nvidia.com/gpu": 1}}
    return [{"role": role, "replicas": count, **common} for role, count in replicas.items()]


def pods(world, role=None):
    """The pods in the namespace `ml`, or those of one role."""
    found = world.api.list(Query(POD, "ml")).items
    return [pod for pod in found if role in (None, pod["metadata"].get("labels", {}).get(ROLE_LABEL))]


def running_roles(world):
    """The role of each pod that runs and has not been told to stop, sorted."""
    running = (pod["metadata"] for pod in pods(world) if pod["status"]["phase"] == "Running")
    return sorted(each["labels"][ROLE_LABEL] for each in running if "deletionTimestamp" not in each)


def report(world, pod, **status):
    """Merge fields into a pod's status."""
    world.api.patch(Ref(POD, "ml", ref_of(POD, pod).name), {"status": status})


def exit_pod(world, pod, code=0):
    """Make all containers of a pod exit with this code."""
    state = {"terminated": {"exitCode": code, "finishedAt": format_instant(world.clock.now)}}
    statuses = [{"name": each["name"], "state": state} for each in pod["spec"]["containers"]]
    report(world, pod, phase="Failed" if code else "Succeeded", containerStatuses=statuses)


def set_condition(world, name, condition, kind=BATCH_JOB):
    """Write a condition as the workload's controller would. The simulated one leaves that workload alone from now."""
    reason = "BackoffLimitExceeded" if condition.startswith("Fail") else condition
    new = {"type": condition, "status": "True", "reason": reason, "lastTransitionTime": format_instant(world.clock.now)}
    before = world.api.get(Ref(kind, "ml", name))["status"].get("conditions", [])
    status = {"conditions": [*before, new], "simulated": {"ended": world.clock.now}}
    world.api.patch(Ref(kind, "ml", name), {"status": status})


def end_role(world, role, code=0, job="train"):
    """Make all pods of one role of a job on the builtin engine exit, and their Job report it."""
    for pod in pods(world, role):
        exit_pod(world, pod, code)
    set_condition(world, f"{job}-{role}", "Failed" if code else "Complete")
    return world
