"""What each attempt truly did, as told by watches that are never behind and by the failing nodes themselves.

It reads Jobs and pods as Kubernetes defines them, and uses none of the reconciler's logic.
"""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from types import SimpleNamespace

from reconciler.cluster.api import Query
from reconciler.model.objects import ATTEMPT_LABEL, BATCH_JOB, JOB_LABEL, MARK_ANNOTATION, OWNER_LABEL, POD, RUN_LABEL
from tests.support.site import GPU

CRASH = 139
"""The exit code of a program that its node has crashed. One that fails by itself exits with 1."""
WRITTEN_OFF_AFTER = 120
_NO_NODES_DOING = ("failed", "unplaced")
_EXITS = {1: "failed", CRASH: "crashed", 255: "rebooted"}


@dataclass
class Pod:
    """One pod, which is remembered after it has gone."""

    manifest: dict
    started: int | None = None
    stopped: int | None = None
    """When its program ended, or it was told to stop."""
    cut_off: int | None = None
    """If it was stopped while its node was silent, when that silence began."""
    freed: int | None = None
    """When the API server first showed it as ended or gone."""
    written_off: int | None = None
    """Two minutes past its grace period, from when it holds no quota if its node is silent."""
    gone: bool = False
    harmed: bool = False
    cut_short: bool = False
    """Its node did more to it than keep it from starting."""
    outlived: object = None
    """The outage in which the API server gave it up, while its node went on running it."""

    @property
    def node(self):
        return self.manifest["spec"].get("nodeName")

    @property
    def gpus(self):
        return gpus_of(self.manifest["spec"])

    @property
    def image(self):
        return self.manifest["spec"]["containers"][0]["image"]

    @property
    def phase(self):
        return self.manifest["status"]["phase"]

    @property
    def live(self):
        """Whether the API server has it as pending or running."""
        return not self.gone and self.phase in ("Pending", "Running")


@dataclass
class Attempt:
    """One start of a job."""

    job: str
    run: int
    number: int
    cluster: str
    nodes: object
    """Its cluster's `FailingNodes`."""
    created: int
    uids: dict = field(default_factory=dict)
    """The UID of each Job that it has had, by name. The first one's success is the attempt's."""
    objects: dict = field(default_factory=dict)
    """Those of its Jobs that exist, by UID."""
    pods: dict = field(default_factory=dict)
    events: dict = field(default_factory=dict)
    """The nodes on which each thing happened to a pod: "failed" by itself, "crashed", "rebooted", "refused", "stalled",
    "lost", "drained" or "unplaced"."""
    succeeded: bool = False
    decided: bool = False
    """A controller has given one of its Jobs an outcome."""
    marked: bool = False
    """The reconciler has written on it that it is to stop."""
    traceless: bool = False
    """A process may have had to judge it with no sight of what a node had done, or it failed before its adoption."""
    swept: bool = False
    """A node's drain or loss has taken a pod that had ended, so that its own failure may pass for a disruption."""
    kept_off: frozenset = frozenset()
    """The nodes that were in quarantine when it was started."""

    @property
    def key(self):
        return self.job, self.run, self.number

    @property
    def is_harmed(self):
        """Whether a node did anything to one of its pods."""
        return any(pod.harmed for pod in self.pods.values())

    def running_pods(self):
        """The pods whose programs run, whatever the API server says."""
        return [pod for pod in self.pods.values() if self._runs(pod)]

    def _runs(self, pod):
        if self.nodes.is_silent(pod.node) and pod.node not in self.nodes.cut_off:
            return False
        if pod.live:
            return pod.phase == "Running"
        return pod.outlived is not None and pod.outlived is self.nodes.outage_of(pod.node)

    def gpus_held(self, now):
        """The GPUs of its pods that have yet to end, and of those that its controllers have yet to make."""
        held = 0
        for uid, job in self.objects.items():
            pods = [pod for pod in self.pods.values() if _owner(pod.manifest) == uid]
            written_off = sum(self._is_written_off(pod, now) for pod in pods if pod.live)
            if is_decided(job) or "deletionTimestamp" in job["metadata"] or job["spec"].get("suspend"):
                count = sum(pod.live for pod in pods) - written_off
            else:
                count = job["spec"].get("parallelism", 1) - sum(pod.phase == "Succeeded" for pod in pods) - written_off
            held += max(count, 0) * gpus_of(job["spec"]["template"]["spec"])
        orphans = (pod for pod in self.pods.values() if pod.live and _owner(pod.manifest) not in self.objects)
        return held + sum(pod.gpus for pod in orphans if not self._is_written_off(pod, now))

    def _is_written_off(self, pod, now):
        return pod.written_off is not None and pod.written_off <= now and self.nodes.is_silent(pod.node)


class Attempts:
    """Follows the clusters' Jobs and pods. It tells `judge` of each new Job, each deleted one, and each pod's start."""

    def __init__(self, clusters, clock, judge):
        self._clock, self._judge = clock, judge
        self.by_job = {}
        """Each job's attempts by run and number, oldest first."""
        for name, api in clusters.items():
            by_uid = {}
            see_job, see_pod = partial(self._see_job, by_uid, name, api.nodes), partial(self._see_pod, by_uid)
            for kind, see in ((BATCH_JOB, see_job), (POD, see_pod)):
                handler = SimpleNamespace(update=partial(see, gone=False), remove=partial(see, gone=True))
                api.watch(Query(kind), api.list(Query(kind)).version, handler)

    def __iter__(self):
        return (attempt for attempts in self.by_job.values() for attempt in attempts.values())

    def of(self, name):
        return list(self.by_job.get(name, {}).values())

    def _see_job(self, by_uid, cluster, nodes, job, gone):
        meta = job["metadata"]
        is_new = meta["uid"] not in by_uid
        if is_new:
            # A Job that is yet to be adopted has no labels.
            labels = meta.get("labels", {})
            name, key = (
                labels.get(JOB_LABEL, meta["name"]),
                [labels.get(each, 1) for each in (RUN_LABEL, ATTEMPT_LABEL)],
            )
            new = Attempt(name, *map(int, key), cluster, nodes, self._clock())
            by_uid[meta["uid"]] = self.by_job.setdefault(name, {}).setdefault(new.key, new)
        attempt = by_uid[meta["uid"]]
        was_deleted = "deletionTimestamp" in attempt.objects.get(meta["uid"], {"metadata": {}})["metadata"]
        attempt.objects[meta["uid"]] = job
        attempt.marked |= MARK_ANNOTATION in meta.get("annotations", ())
        attempt.decided |= is_decided(job)
        attempt.traceless |= is_decided(job) and attempt.is_harmed and OWNER_LABEL not in meta.get("labels", ())
        if is_new:
            self._judge.created(attempt, job, cluster)
            attempt.uids[meta["name"]] = meta["uid"]
        if meta["name"] == next(iter(attempt.uids)):
            attempt.succeeded |= "Complete" in _conditions(job)
        if "deletionTimestamp" in meta and not was_deleted:
            self._judge.deleted(attempt, job)
        if gone:
            del attempt.objects[meta["uid"]]

    def _see_pod(self, by_uid, manifest, gone):
        attempt = by_uid.get(_owner(manifest))
        if attempt is None:
            return
        pod = attempt.pods.setdefault(manifest["metadata"]["uid"], Pod(manifest))
        was_live, was_running = pod.live, pod.live and pod.phase == "Running"
        pod.manifest, pod.gone = manifest, gone
        if gone and not was_live and (job := attempt.objects.get(_owner(manifest))):
            attempt.swept |= "deletionTimestamp" not in job["metadata"]
        if was_running and not pod.live and pod.node in attempt.nodes.cut_off:
            pod.outlived = attempt.nodes.outage_of(pod.node)
        if pod.stopped is None and (not pod.live or "deletionTimestamp" in manifest["metadata"]):
            end = _state(manifest).get("terminated", {}).get("finishedAt")
            pod.stopped = _instant(end) if end else self._clock()
            if outage := attempt.nodes.outage_of(pod.node):
                pod.cut_off = outage.since
        if pod.live and "deletionTimestamp" in manifest["metadata"]:
            pod.written_off = _instant(manifest["metadata"]["deletionTimestamp"]) + WRITTEN_OFF_AFTER
        if pod.freed is None and not pod.live:
            pod.freed = self._clock()
        if was_live or not pod.started:
            for event in _events(pod, attempt.nodes):
                attempt.events.setdefault(event, set()).add(pod.node)
                pod.harmed |= event not in _NO_NODES_DOING
                pod.cut_short |= event not in (*_NO_NODES_DOING, "stalled")
        if pod.phase == "Running" and pod.started is None:
            pod.started = self._clock()
            self._judge.started(attempt, pod)


def _events(pod, nodes):
    """What has just happened to a pod that had not ended."""
    status, state = pod.manifest["status"], _state(pod.manifest)
    reasons = {each.get("reason") for each in status.get("conditions", ())}
    if state.get("terminated", {}).get("exitCode") in _EXITS:
        yield _EXITS[state["terminated"]["exitCode"]]
    if pod.phase == "Failed" and "reason" in status:
        yield "refused"
    if "waiting" in state:
        yield "stalled"
    if "EvictionByEvictionAPI" in reasons:
        yield "drained"
    if "Unschedulable" in reasons:
        yield "unplaced"
    if nodes.is_silent(pod.node) and (pod.stopped is not None or pod.phase == "Pending"):
        yield "lost"


def is_decided(job):
    return not _conditions(job).isdisjoint(("Complete", "Failed", "FailureTarget"))


def gpus_of(pod_spec):
    return sum(int(container["resources"]["limits"][GPU]) for container in pod_spec["containers"])


def _conditions(job):
    return {each["type"] for each in job.get("status", {}).get("conditions", ()) if each["status"] == "True"}


def _state(pod):
    return pod["status"]["containerStatuses"][0]["state"] if "containerStatuses" in pod["status"] else {}


def _instant(text):
    return int(datetime.fromisoformat(text).timestamp())


def _owner(pod):
    return next((owner["uid"] for owner in pod["metadata"].get("ownerReferences", ())), None)
