"""Judges a schedule by what the cluster did and what the Git host holds. It uses none of the reconciler's logic."""

from collections import Counter
from types import SimpleNamespace

from reconciler.cluster.api import Query
from reconciler.model.objects import ATTEMPT_LABEL, BATCH_JOB, INCOMPLETE_ANNOTATION, JOB_LABEL, POD, RUN_LABEL
from tests.support.site import GPU


class Violation(BaseException):
    """Not an Exception, so that no handler in the reconciler can swallow it."""


class Oracle:
    """A sink for watches on Jobs and pods that are never behind."""

    def __init__(self, api, scenario):
        self._api, self._scenario = api, scenario
        self._uids = {}
        self._endings = {}
        """How each attempt that ran to its own end did so, by job, run and attempt."""
        self._images = {}
        """The image that each run's pods have run, by job and run."""
        self._last_images = {}
        """The image of the last workload of each job."""
        for kind, update in ((BATCH_JOB, self._see_job), (POD, self._see_pod)):
            api.watch(Query(kind), api.list(Query(kind)).version, SimpleNamespace(update=update, remove=update))

    @property
    def attempts(self):
        return sorted({attempt for attempt, _ in self._uids})

    def image_of(self, name):
        return self._last_images[name]

    def _see_pod(self, pod):
        labels, image = pod["metadata"]["labels"], pod["spec"]["containers"][0]["image"]
        if pod.get("status", {}).get("phase") == "Running":
            first = self._images.setdefault((labels[JOB_LABEL], labels[RUN_LABEL]), image)
            require(image == first, f"spec changed: {labels[JOB_LABEL]} ran {first}, and then {image}")

    def _see_job(self, job):
        meta = job["metadata"]
        attempt = meta["labels"][JOB_LABEL], int(meta["labels"][RUN_LABEL]), int(meta["labels"][ATTEMPT_LABEL])
        if (attempt, meta["name"]) not in self._uids:
            self._uids[attempt, meta["name"]] = meta["uid"]
            self._last_images[attempt[0]] = job["spec"]["template"]["spec"]["containers"][0]["image"]
            self._judge_start(attempt)
        require(self._uids[attempt, meta["name"]] == meta["uid"], f"started twice: {attempt}")
        if ending := _ending(job):
            self._endings.setdefault(attempt, ending)
        elif meta.get("deletionTimestamp") and attempt not in self._endings:
            self._judge_stop(attempt, meta)

    def judge_end(self, records, loss_accepted=False):
        """`records` are by id. Where their loss was accepted, each job need only have come to some end."""
        require(not self._api.list(Query(BATCH_JOB)).items, "not converged: a workload is left")
        for name, phase in self._scenario.phases.items():
            record = records.get(f"ml/{name}")
            if loss_accepted:
                require(record and record.phase in (phase, "Lost"), f"not converged: {record}")
                continue
            require(record and record.phase == phase, f"outcome lost: {name} should be {phase}: {record}")
            recorded = {(name, each.run, each.number): each.outcome for each in record.attempts}
            started = [attempt for attempt in self.attempts if attempt[0] == name]
            require(sorted(recorded) == started, f"outcome lost: started {started}, recorded {recorded}")
            endings = {attempt: ending for attempt, ending in self._endings.items() if attempt[0] == name}
            expected = [phase] * (1 + self._scenario.retries * (phase == "Failed"))
            require(list(endings.values()) == expected, f"not converged: {name} ended as {endings}")
            require(recorded[started[-1]] == phase, f"outcome lost: {recorded}")
            require(not {None, "Lost"} & set(recorded.values()), f"outcome lost: {recorded}")

    def _judge_stop(self, attempt, meta):
        """A job that lacks some of its objects may have to start afresh. Its other objects go with the first."""
        is_whole = INCOMPLETE_ANNOTATION not in meta["annotations"] and not meta.get("ownerReferences")
        require(attempt[0] in self._scenario.evicted or not is_whole, f"stopped: {attempt}")

    def _judge_start(self, attempt):
        earlier = [ending for other, ending in self._endings.items() if other[:2] == attempt[:2] and other != attempt]
        finished = "Succeeded" in earlier or len(earlier) > self._scenario.retries
        require(not finished, f"started twice: {attempt}, after its run ended as {earlier}")
        used = Counter()
        for pod in self._api.list(Query(POD)).items:
            if pod["status"]["phase"] not in ("Succeeded", "Failed"):
                used[pod["metadata"]["ownerReferences"][0]["uid"]] += _gpus(pod["spec"])
        for job in self._api.list(Query(BATCH_JOB)).items:
            if not _ending(job) and not job["metadata"].get("deletionTimestamp"):
                pods = job["spec"].get("parallelism", 1)
                used[job["metadata"]["uid"]] = pods * _gpus(job["spec"]["template"]["spec"])
        require(used.total() <= self._scenario.quota, f"over quota: {attempt} makes it {used.total()} GPUs")


def require(holds, message):
    if not holds:
        raise Violation(message)


def _ending(job):
    conditions = {each["type"] for each in job.get("status", {}).get("conditions", ()) if each["status"] == "True"}
    return "Succeeded" if "Complete" in conditions else "Failed" if "Failed" in conditions else None


def _gpus(pod_spec):
    return sum(int(container["resources"]["limits"][GPU]) for container in pod_spec["containers"])
