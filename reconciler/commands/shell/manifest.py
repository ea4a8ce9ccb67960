"""The batch Job that a session is: rendered as a job of its queue would be, and suspended until it is admitted."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from reconciler.commands.submit.command_line import gpu_of
from reconciler.compiler.file import declarations_of
from reconciler.compiler.jobs.rendering import render_job, scope_of
from reconciler.model.errors import UsageError
from reconciler.model.jobs import Job
from reconciler.model.objects import QUEUE_LABEL, Manifest
from reconciler.model.queues import Queue
from reconciler.model.sessions import LONGEST_SESSION, SESSION_LABEL, heartbeat
from reconciler.model.specs import Specs
from reconciler.model.stamps import Stamp
from reconciler.model.times import HOUR, format_duration
from reconciler.specs.documents import native
from reconciler.specs.fields import API_VERSION
from reconciler.workloads.merging import within
from reconciler.workloads.pod_metadata import pod_metadata

USUAL_TIME_LIMIT = 4 * HOUR
"""The limit of a session that states none, in a queue that has no default."""
_TTL = HOUR
"""How long the Job of a session that has ended stays, if no reconciler deletes it."""
_IDLE = "trap 'exit 0' TERM; while :; do sleep 3600 & wait $! || read -r line; done"
"""The container's own process. It collects orphans while it waits, and blocks on its input if there is no `sleep`.

The user's command is started beside it by `kubectl exec`, which loses no early output and returns the exit status.
"""


@dataclass(frozen=True, kw_only=True)
class Request:
    """The session that a command line asks for."""

    queue: str
    image: str
    gpus: int | None = None
    cpu: str | None = None
    memory: str | None = None
    flavors: Sequence[str] = ()
    time_limit: int | None = None
    keep: bool = False


def session_job(request: Request, name: str, user: str, specs: Specs) -> Job:
    """The session as a job of its queue. Raises UsageError if the compiler would refuse such a job."""
    queue = specs.queues[request.queue]
    resources = {gpu_of(queue): request.gpus, "cpu": request.cpu, "memory": request.memory}
    task = {
        "image": request.image,
        "command": ["sh", "-c", _IDLE],
        "resources": {resource: amount for resource, amount in resources.items() if amount},
        "podTemplate": {"spec": {"containers": [{"name": "main", "stdin": True}]}},
    }
    spec = {"queue": queue.name, "timeLimit": format_duration(_time_limit(request, queue)), "tasks": [task]}
    spec |= {"flavors": list(request.flavors)} if request.flavors else {}
    document = {"apiVersion": API_VERSION, "kind": "Job", "metadata": {"name": name}, "spec": spec}
    declared = declarations_of(f"{name}.yaml", "", json.dumps(document).encode())
    errors = tuple(each for each in declared.diagnostics if each.severity == "error")
    result = errors or render_job(declared.jobs[0], [_for_sessions(queue)], scope_of(specs.queues, specs.shared), ())
    if isinstance(result, Job):
        return replace(result, user=user)
    why = "; ".join(each.message.rstrip(".") for each in result) or f"{queue.file} has an error. Have it fixed first"
    raise UsageError(f"The session cannot be made: {why}" + ("" if why.endswith("?") else "."))


def session_manifest(job: Job) -> Manifest:
    """The object to create for a session.

    Kubernetes enforces its deadline, so it holds no GPU beyond its limit even while the reconciler is down.
    """
    assert job.time_limit is not None
    rendered = job.renderings[0]
    manifest: Manifest = json.loads(rendered.objects)[0]
    stated = {
        native.TIME_LIMIT_ANNOTATION: format_duration(job.time_limit),
        native.USER_ANNOTATION: job.user,
        native.FLAVORS_ANNOTATION: ", ".join(job.flavors),
        **heartbeat(0),
    }
    within(manifest, "metadata", "labels").update({QUEUE_LABEL: rendered.queue, SESSION_LABEL: "true"})
    within(manifest, "metadata", "annotations").update({key: value for key, value in stated.items() if value})
    template = manifest["spec"]["template"]
    for part, entries in pod_metadata(Stamp(job.id, 1, 1, rendered.queue, 0, 0, user=job.user), template).items():
        within(template, "metadata", part).update(entries)
    manifest["spec"] |= {"suspend": True, "activeDeadlineSeconds": job.time_limit, "ttlSecondsAfterFinished": _TTL}
    return manifest


def _time_limit(request: Request, queue: Queue) -> int:
    if request.time_limit and request.time_limit > LONGEST_SESSION:
        raise UsageError(f"--time is above the {format_duration(LONGEST_SESSION)} that a session may last.")
    usual = min(USUAL_TIME_LIMIT, queue.max_time_limit or USUAL_TIME_LIMIT)
    return request.time_limit or min(queue.default_time_limit or usual, LONGEST_SESSION)


def _for_sessions(queue: Queue) -> Queue:
    """The queue less what applies only to jobs in Git.

    A session has no file and gets no PodGroup, and a priority above the queue's is lowered as it is admitted.
    """
    return replace(queue, backend="none", permissions=replace(queue.permissions, paths=None, max_priority=None))
