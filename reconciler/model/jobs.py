"""A job as Git declares it, checked and rendered."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from reconciler.model.clusters import qualified
from reconciler.model.ids import name_of, namespace_of
from reconciler.model.objects import Kind
from reconciler.model.pods import PodSet

PRIORITIES = {"very-low": 10, "low": 50, "normal": 100, "high": 1000, "very-high": 2000}


@dataclass(frozen=True, slots=True)
class RenderedJob:
    """What a job becomes in one of its queues."""

    queue: str
    kind: Kind
    name: str
    """The kind and name of its workload: the first of `objects`, whose status gives the outcome."""
    pod_sets: tuple[PodSet, ...]
    needs: tuple[Kind, ...] = ()
    """The kinds that the cluster must serve."""
    parts: int = 0
    """How many more of the objects run pods."""
    grace: int = 0
    """The longest grace period that one of its pods states, in seconds. 0 if none states one."""
    volumes: tuple[str, ...] = ()
    storage: bytes = field(default=b"[]", repr=False)
    """A JSON list of the PersistentVolumes and claims that must be there first."""
    objects: bytes = field(default=b"[]", repr=False)
    """A JSON list of manifests, not yet stamped. It holds env values: only the cluster and `render` may see it."""

    def full_name(self, cluster: str, namespace: str) -> str:
        """As `Snapshot.taken` spells it."""
        return qualified(cluster, f"{self.kind} {namespace}/{self.name}")

    def fingerprint(self) -> str:
        return hashlib.sha256(self.objects + self.storage).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Dependency:
    name: str
    """A job or a matrix in the same namespace."""
    when: Literal["succeeded", "finished"] = "succeeded"
    line: int = 1


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    file: str
    line: int
    renderings: tuple[RenderedJob, ...]
    digest: str = ""
    """Of the job's own document, less its queue, `run`, `state` and the fields that are updated in place."""
    edited_digest: str = ""
    """The digest that Git declares now, where this is the earlier spec that the job's run started with."""
    revision: str = ""
    """The commit that such an earlier spec was read from."""
    priority: int = PRIORITIES["normal"]
    run: int = 1
    """For a trial, the higher of its matrix's `run` and its own entry in `trialRuns`."""
    matrix_run: int = 1
    trial_run: int = 0
    """For a trial, those two numbers. The second is 0 if it has no entry."""
    state: Literal["active", "held", "stopped"] = "active"
    time_limit: int | None = None
    deadline: int | None = None
    """What a native manifest gives itself. It stands in for its queue's default limit."""
    preemptible: bool = True
    retries: int = 0
    min_available: int | None = None
    after: tuple[Dependency, ...] = ()
    topology: str | None = None
    """The node label whose value all its pods must share."""
    parent: str = ""
    """The id of the matrix that it is a trial of."""
    trial: str = ""
    """For a trial, a hash of its matrix values that is too long to be shared by chance, as its name can be."""
    max_parallel: int | None = None
    companion_files: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The user's own labels and annotations. Of this product's, only the `simulate-` ones are among them."""

    @property
    def namespace(self) -> str:
        return namespace_of(self.id)

    @property
    def name(self) -> str:
        return name_of(self.id)
