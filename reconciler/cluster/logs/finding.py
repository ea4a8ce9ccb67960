"""Finds the containers of a job's attempts by this product's labels, in pods and in kept logs.

Workloads and kept logs describe themselves in labels and annotations, so this needs no repository.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import orjson

from reconciler.cluster.api import Api, Query, Rejected, list_or_empty
from reconciler.cluster.logs.containers import Container, attempt_of, containers_of, kept_containers
from reconciler.cluster.logs.kept import LOG_LABEL, KeptLog, best_of, list_kept
from reconciler.cluster.observe.pods.pod_views import attempt_key, role_of
from reconciler.model.jobs import name_of
from reconciler.model.objects import (
    ATTEMPT_LABEL,
    JOB_LABEL,
    MARK_ANNOTATION,
    OWNER_LABEL,
    POD,
    QUEUE_LABEL,
    ROLE_LABEL,
    RUN_LABEL,
    STAMP_ANNOTATION,
    Manifest,
    Ref,
    dig,
    ref_of,
)
from reconciler.model.phases import ASKS_TO_RESUME, FINAL, Phase
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.live import mapping
from reconciler.workloads.registry import adapters

Numbers = tuple[int, int]
"""A run, and an attempt of it."""


class FoundAttempt(NamedTuple):
    """What the cluster has of one attempt."""

    containers: list[Container]
    over: bool
    """Whether it has ended, so that no further container will appear."""
    is_followed: bool = False
    """Whether its workload shows that another attempt is to come. Only the job's record knows for sure."""


class Found(NamedTuple):
    """What the cluster has of a job, or of each trial of a matrix."""

    ids: frozenset[str]
    """The ids that the name can stand for. There are several if several namespaces have it."""
    jobs: Mapping[str, Mapping[Numbers, FoundAttempt]]
    """The attempts of each job, by the job's id. Both are in order."""
    may_list_kept: bool = True


class LiveAttempt(NamedTuple):
    """The workload of one attempt, and its pods, each with the label of its role."""

    pods: list[Manifest]
    ref: Ref | None = None
    workload: Manifest | None = None
    """These two are None if the workload is gone, or if these credentials may not list its kind."""


def find(api: Api, namespace: str, name: str) -> Found:
    """Returns what the cluster has of the job or matrix of that name. An empty namespace means any."""
    labels = f"{OWNER_LABEL},{JOB_LABEL}={name}"
    # Workloads are read first: once one is seen to be over, the pods that are read after it are all that it had.
    # Kept logs are read last, since they take the place of pods.
    workloads = list(_workloads(api, namespace, labels))
    pods = api.list(Query(POD, namespace, labels)).items
    kept = _kept(api, namespace, f"{labels},{LOG_LABEL}")
    ids = {attempt_key(each)[0] for each in (*pods, *(manifest for _, manifest in workloads))}
    ids |= {log.job for log in kept or ()}
    if not ids:
        # No job has that name. It may be a matrix, which only the stamps and the kept logs of its trials name.
        owned = _workloads(api, namespace, OWNER_LABEL)
        workloads = [(adapter, each) for adapter, each in owned if name_of(_parent(each)) == name]
        trials = {attempt_key(each)[0] for _, each in workloads}
        listed = api.list(Query(POD, namespace, OWNER_LABEL)).items if trials else []
        pods = [pod for pod in listed if attempt_key(pod)[0] in trials]
        kept = _kept(api, namespace, f"{LOG_LABEL}={name}")
        ids = {_parent(each) for _, each in workloads} | {log.family for log in kept or ()}
    pods += (pod for adapter, each in workloads for pod in _unlabelled_pods(api, adapter, each))
    return Found(frozenset(ids), _attempts(workloads, pods, best_of(kept or ())), may_list_kept=kept is not None)


def latest_attempt(api: Api, namespace: str, name: str) -> LiveAttempt:
    """Returns what the cluster has of a job's newest attempt, which may be nothing."""
    labels = f"{OWNER_LABEL},{JOB_LABEL}={name}"
    found = max(_workloads(api, namespace, labels), key=lambda each: attempt_of(each[1]), default=None)
    if found is None:
        labelled = api.list(Query(POD, namespace, f"{JOB_LABEL}={name}")).items
        newest = max(map(attempt_of, labelled), default=None)
        return LiveAttempt([pod for pod in labelled if attempt_of(pod) == newest])
    adapter, workload = found
    pods = (*api.list(Query(POD, namespace, labels)).items, *_unlabelled_pods(api, adapter, workload))
    own = [pod for pod in pods if attempt_of(pod) == attempt_of(workload)]
    return LiveAttempt(own, ref_of(adapter.kind, workload), workload)


def is_submitted(api: Api, namespace: str, name: str) -> bool:
    """True if a workload of that name names a queue. One from outside Git does before it has a record or a stamp."""
    queries = (Query(adapter.kind, namespace, QUEUE_LABEL, f"metadata.name={name}") for adapter in adapters())
    return any(list_or_empty(api, query, 403, 404) for query in queries)


def _kept(api: Api, namespace: str, labels: str) -> list[KeptLog] | None:
    """Returns the kept logs that have these labels, or None if these credentials may not list them."""
    try:
        return list_kept(api, namespace, labels)
    except Rejected:
        return None


def _attempts(
    workloads: Iterable[tuple[Adapter, Manifest]], pods: Iterable[Manifest], kept: Mapping[str, KeptLog]
) -> dict[str, dict[Numbers, FoundAttempt]]:
    """Returns the attempts that the objects belong to, by job. `kept` is by the pods' UIDs."""
    containers: dict[tuple[str, Numbers], list[Container]] = {}
    gone = dict(kept)
    for pod in pods:
        log = gone.pop(pod["metadata"]["uid"], None)
        if log:
            # The pod of a workload from outside Git does not say which attempt it belongs to, and its log does.
            numbers = {RUN_LABEL: str(log.run), ATTEMPT_LABEL: str(log.attempt)}
            pod["metadata"]["labels"] |= numbers
        containers.setdefault(attempt_of(pod), []).extend(containers_of(pod, log))
    for log in gone.values():
        containers.setdefault((log.job, (log.run, log.attempt)), []).extend(kept_containers(log))
    by_attempt = {attempt_of(manifest): (adapter, manifest) for adapter, manifest in workloads}
    jobs: dict[str, dict[Numbers, FoundAttempt]] = {}
    for key in sorted(containers.keys() | by_attempt.keys()):
        # Shorter names go first, so that worker-2 comes before worker-10.
        own = sorted(containers.get(key, ()), key=lambda each: (len(each.pod.name), each.pod.name))
        if key in by_attempt:
            over, is_followed = _state(*by_attempt[key], own)
        else:
            over = all(each.ended for each in own)
            is_followed = all(each.kept and each.kept.is_requeued for each in own)
        jobs.setdefault(key[0], {})[key[1]] = FoundAttempt(own, over, is_followed)
    return jobs


def _state(adapter: Adapter, workload: Manifest, containers: list[Container]) -> tuple[bool, bool]:
    """Returns whether a workload's attempt is over, and whether another is to come."""
    phase, mark, stamp = adapter.progress(workload).phase, _annotation(workload, MARK_ANNOTATION), _stamp_of(workload)
    has_ended = all(each.ended for each in containers)
    if mark:
        # A program that is told to stop goes on printing through its grace period, whatever its controller says.
        return has_ended, mark.get("phase") == Phase.QUEUED
    retries = stamp.get("retries")
    is_retried = phase is Phase.FAILED and isinstance(retries, int) and attempt_of(workload)[1][1] <= retries
    resumes = "totalTime" in stamp and any(each.exit_code == ASKS_TO_RESUME for each in containers)
    is_going = has_ended and "deletionTimestamp" in workload["metadata"]
    return phase in FINAL or is_going, is_retried or resumes


def _workloads(api: Api, namespace: str, labels: str) -> Iterator[tuple[Adapter, Manifest]]:
    """Yields the stamped workloads that have these labels, without the parts that another workload owns."""
    for adapter in adapters():
        # Few clusters serve every kind, and few users may read them all.
        for each in list_or_empty(api, Query(adapter.kind, namespace, labels), 403, 404):
            if dig(each, "metadata", "annotations", STAMP_ANNOTATION) and not each["metadata"].get("ownerReferences"):
                yield adapter, each


def _unlabelled_pods(api: Api, adapter: Adapter, workload: Manifest) -> Iterator[Manifest]:
    """Yields the pods that lack our labels, such as those of a workload from outside Git, as if they had them."""
    if adapter.kind == POD or (adapter.labels_its_pods(workload) and not _stamp_of(workload).get("uid")):
        return
    meta, selectors = workload["metadata"], [f"{key}={value}" for key, value in adapter.pod_tags(workload)]
    ours = {key: meta["labels"].get(key, "") for key in (JOB_LABEL, RUN_LABEL, ATTEMPT_LABEL)}
    for selector in selectors or [""]:
        for pod in api.list(Query(POD, meta["namespace"], selector)).items:
            labels = pod["metadata"].get("labels") or {}
            is_owned = any(owner["uid"] == meta["uid"] for owner in pod["metadata"].get("ownerReferences") or ())
            if (selector or is_owned) and OWNER_LABEL not in labels:
                yield pod | {"metadata": pod["metadata"] | {"labels": ours | {ROLE_LABEL: role_of(labels)}}}


def _parent(workload: Manifest) -> str:
    """Returns the id of the matrix that a workload is a trial of, or an empty string."""
    return str(_stamp_of(workload).get("parent") or "")


def _stamp_of(workload: Manifest) -> Manifest:
    return _annotation(workload, STAMP_ANNOTATION)


def _annotation(workload: Manifest, key: str) -> Manifest:
    """Returns the fields of one of our annotations, or none if it is missing or damaged."""
    try:
        return mapping(orjson.loads(workload["metadata"]["annotations"].get(key, "")))
    except orjson.JSONDecodeError:
        return {}
