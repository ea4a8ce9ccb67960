"""The stored form of a kept log: one ControllerRevision for each pod, in the pod's namespace.

Kubernetes has that kind for opaque data that never changes. The built-in roles that may read pods' logs may read it
too, no pod can mount it, and no job brings one along or needs a quota of them. It has no owner, so it outlives the job.
"""

import base64
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import orjson

from reconciler.cluster.api import Api, Query, Rejected
from reconciler.model import stored
from reconciler.model.jobs import name_of, namespace_of
from reconciler.model.objects import JOB_LABEL, OWNER_LABEL, PREFIX, Kind, Manifest, Ref, dig
from reconciler.model.times import Instant

KEPT_LOG = Kind("apps/v1", "ControllerRevision", "controllerrevisions")
LOG_LABEL = PREFIX + "log-of"
"""The label of every kept log. Its value is the name of the job's matrix, or else that of the job."""
LOG_ANNOTATION = PREFIX + "log"
MAX_POD_BYTES = 512 * 1024
"""The most text that is kept of all of a pod's containers together. Encoded, it still fits in one object."""
_METADATA_BYTES = 2048
"""What an object counts for beside its text, so that empty logs cannot pile up either."""


@dataclass(frozen=True, slots=True)
class KeptContainer:
    """What is known of one container's kept log. It is stored with the pod's."""

    name: str
    is_init: bool = False
    restarts: int = 0
    is_cut: bool = False
    """Earlier lines were left out for their size."""
    may_end_early: bool = False
    """It could not be read until the container had ended."""


@dataclass(frozen=True, slots=True)
class KeptLog:
    """All about one pod's kept log but its text. It is stored in an annotation, so that a list needs no text."""

    job: str
    """The id of the pod's job."""
    run: int
    attempt: int
    queue: str
    pod: str
    uid: str
    """The pod's UID."""
    role: str = ""
    parent: str = ""
    """The id of the matrix that the job is a trial of."""
    time_of: str = ""
    """The id of the job with a schedule that the job is one time of."""
    ended: Instant = 0
    """When the pod ended, from which its log's age is counted."""
    keep: int = 0
    """The queue's `keepLogs` at that time, in seconds. It counts if the queue is removed."""
    is_interim: bool = False
    """The reconciler ended before the pod did, and the next one is to read the log again."""
    is_requeued: bool = False
    """The pod was stopped for its job to be queued again, or failed with a retry left. `--follow` then waits on."""
    size: int = 0
    """The bytes that it counts for in its queue."""
    name: str = ""
    """The name of its object."""
    containers: tuple[KeptContainer, ...] = ()

    @property
    def ref(self) -> Ref:
        return Ref(KEPT_LOG, namespace_of(self.job), self.name)

    @property
    def family(self) -> str:
        """The id of its job's matrix, or else that of its job."""
        return self.parent or self.job

    @property
    def source(self) -> str:
        """The id of the schedule, matrix or job whose part of its queue's room it takes."""
        return self.time_of or self.family


def packed(log: KeptLog, texts: Mapping[str, bytes], owner: str, now: Instant) -> tuple[KeptLog, Manifest]:
    """Returns the log with its name and size, and the object that holds it. `texts` are by container."""
    data = {name: base64.b64encode(zlib.compress(text)).decode() for name, text in texts.items()}
    # Objects cannot change, so an interim log needs another name than the one that replaces it.
    name = f"log-{log.uid}-{now}" if log.is_interim else f"log-{log.uid}"
    log = replace(log, name=name, size=_METADATA_BYTES + sum(map(len, data.values())))
    metadata = {
        "namespace": namespace_of(log.job),
        "name": name,
        "labels": {OWNER_LABEL: owner, JOB_LABEL: name_of(log.job), LOG_LABEL: name_of(log.family)},
        "annotations": {LOG_ANNOTATION: orjson.dumps(stored.dump(log)).decode()},
    }
    body = {"metadata": metadata, "revision": 1, "data": {"logs": data}}
    return log, {"apiVersion": KEPT_LOG.api_version, "kind": KEPT_LOG.kind, **body}


def list_kept(api: Api, namespace: str, labels: str) -> list[KeptLog]:
    """Returns the kept logs that have these labels, without reading their text. An empty namespace means any."""
    return list(_readable(api.list(Query(KEPT_LOG, namespace, labels, metadata_only=True)).items))


def _readable(manifests: Iterable[Manifest]) -> Iterator[KeptLog]:
    """Yields what the objects say of themselves. A damaged one is left out, and so is a copy in another place."""
    for meta in (each["metadata"] for each in manifests):
        with suppress(ValueError):
            log = stored.load(KeptLog, orjson.loads(dig(meta, "annotations", LOG_ANNOTATION) or ""))
            if (namespace_of(log.job), log.name) == (meta["namespace"], meta["name"]):
                yield log


def best_of(logs: Iterable[KeptLog]) -> dict[str, KeptLog]:
    """Returns the fullest log of each pod, by the pod's UID."""
    return {log.uid: log for log in sorted(logs, key=lambda log: (not log.is_interim, log.ended))}


def read_text(api: Api, log: KeptLog, container: str) -> bytes:
    """Returns a container's kept lines, each after its time. Raises Rejected if they are gone or damaged."""
    encoded = dig(api.get(log.ref), "data", "logs", container)
    try:
        return zlib.decompressobj().decompress(base64.b64decode(encoded), MAX_POD_BYTES)
    except (TypeError, ValueError, zlib.error):
        raise Rejected(404, f"{log.ref} is gone or damaged") from None
