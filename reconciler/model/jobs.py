"""A job as Git declares it, checked and rendered into Kubernetes objects."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from reconciler.model.adoption import Handover
from reconciler.model.clusters import qualified
from reconciler.model.files import FilesConfigMap
from reconciler.model.notifications import Notify
from reconciler.model.objects import Kind
from reconciler.model.pod_traits import PodTraits
from reconciler.model.pods import PodSet
from reconciler.model.runtimes import JOB_SET, DeclaredRuntime, RuntimeRef
from reconciler.model.schedules import Schedule
from reconciler.model.times import Instant
from reconciler.model.topology import BrokenRule, Topology

PRIORITIES = {"very-low": 10, "low": 50, "normal": 100, "high": 1000, "very-high": 2000}
"""The number that each named priority stands for."""

ENDS_THE_ATTEMPT = ("paused", "stopped")
"""The states of a job in which an attempt that runs is ended."""


@dataclass(frozen=True, slots=True)
class RenderedJob:
    """The Kubernetes objects that a job becomes in one of its queues, and what they ask of a cluster."""

    queue: str
    kind: Kind
    """The kind of its workload, which is the first of `objects`. The workload's status gives the job's outcome."""
    name: str
    """The name of its workload."""
    pod_sets: tuple[PodSet, ...]
    """The pods that run at the same time, by role."""
    needs: tuple[Kind, ...] = ()
    """The kinds that the cluster must serve."""
    parts: int = 0
    """How many of the objects run pods, apart from the workload."""
    makes_pods_later: bool = True
    """A pod may be created after the first ones, to replace one or for a later step. Such a job is not pinned."""
    grace: int = 0
    """The longest grace period that one of its pods states, in seconds. 0 if none states one."""
    volumes: tuple[str, ...] = ()
    """The names of the Volumes that it mounts."""
    storage: bytes = field(default=b"[]", repr=False)
    """A JSON list of the PersistentVolumes and PersistentVolumeClaims that must exist before it starts."""
    objects: bytes = field(default=b"[]", repr=False)
    """A JSON list of manifests, not yet stamped. It holds env values: only the cluster and `render` may see it."""
    files: FilesConfigMap | None = field(default=None, repr=False)
    """What goes into the one of `objects` that carries its files. That has a hash of them in its name."""
    references: tuple[tuple[str, str], ...] = ()
    """The kind and the name of each ConfigMap, Secret, ServiceAccount and claim that it names and does not bring."""
    queue_selector: tuple[tuple[str, str], ...] = ()
    """For a job from outside Git, the node labels of its queue that its pods are given as it is released."""
    pod_key: str = ""
    """What it shares with the jobs whose pods the API server is taken to treat alike, so one dry run serves all."""
    traits: tuple[PodTraits, ...] = ()
    """The labels, host ports, anti-affinity and claims of each role's pods."""
    broken_rules: tuple[BrokenRule, ...] = ()
    """The rules of topology that it states and that cannot be kept."""

    runtime: "RuntimeUse | None" = None
    """For a TrainJob, its runtime. Until that is applied, the other fields are presumed and the job cannot start."""

    def full_name(self, cluster: str, namespace: str) -> str:
        """The workload's name with its cluster, kind and namespace, as `Snapshot.taken` spells it."""
        return qualified(cluster, f"{self.kind} {namespace}/{self.name}")

    def needed_names(self, cluster: str, namespace: str) -> tuple[str, ...]:
        """Its `full_name`, and for a TrainJob that of the JobSet which its operator would take over."""
        own = self.full_name(cluster, namespace)
        return (own, qualified(cluster, f"{JOB_SET} {namespace}/{self.name}")) if self.runtime else (own,)

    def fingerprint(self) -> str:
        """A hash of the objects, which tells whether they have changed since a cluster refused them."""
        return hashlib.sha256(self.objects + self.storage).hexdigest()[:16]


@dataclass(frozen=True, slots=True, kw_only=True)
class RuntimeUse:
    """The runtime that a TrainJob names, as seen from one of its queues. Planning sets the fields after `render`."""

    ref: RuntimeRef
    line: int
    """The line that names it."""
    declared: tuple[DeclaredRuntime, ...]
    """The runtime in Git that it means, if there is one. There are several if that cannot be told."""
    render: Callable[[str | None, str], RenderedJob | tuple[str, ...]] = field(compare=False, repr=False)
    """Gives the job under a runtime's outline, or under none, and a release of Trainer, or else its errors."""
    basis: object = None
    """What it was last rendered from."""
    is_applied: bool = False
    errors: tuple[str, ...] = ()
    """Why the job can never start under its runtime."""
    wait: str = ""
    """Why its runtime is not known."""
    warning: str = ""
    note: str = ""
    """What a plan adds when it starts the job."""


@dataclass(frozen=True, slots=True)
class Dependency:
    """One entry of a job's `after`: something that has to end before the job may start."""

    name: str
    """The name of a job or a matrix in the same namespace."""
    when: Literal["succeeded", "finished"] = "succeeded"
    """Whether that has to succeed, or only to finish."""
    line: int = 1
    """The line of the entry, for errors."""


@dataclass(frozen=True, slots=True)
class Job:
    """A declared job that is free of errors. Each trial of a matrix is a job of its own."""

    id: str
    """`NAMESPACE/NAME`."""
    file: str
    """The file that declares it, at `line`."""
    line: int
    renderings: tuple[RenderedJob, ...]
    """What the job becomes in each of its queues, in order of preference."""
    digest: str = ""
    """A hash of the job's document, less its queue, `run`, `state` and the fields that are updated in place."""
    edited_digest: str = ""
    """The digest that Git declares now, where this is the earlier spec that the job's run started with."""
    revision: str = ""
    """The commit that such an earlier spec was read from."""
    priority: int = PRIORITIES["normal"]
    run: int = 1
    """The number that a user raises to run the job again.

    For a trial, it is the higher of `matrix_run` and `trial_run`.
    """
    matrix_run: int = 1
    """For a trial, the `run` of its matrix."""
    trial_run: int = 0
    """For a trial, its entry in `trialRuns`, or 0 if it has none."""
    state: Literal["active", "held", "paused", "stopped"] = "active"
    """A held job does not start, a paused one has its attempt ended as well, and a stopped one is ended for good."""
    time_limit: int | None = None
    """The seconds that an attempt may take, if the spec says."""
    deadline: int | None = None
    """The limit in seconds that a native manifest gives itself. It stands in for its queue's default limit."""
    total_time: int | None = None
    """If it resumes, the seconds that the attempts of a run may add up to."""
    not_before: int = 0
    """The instant before which no attempt of it starts."""
    preemptible: bool = True
    """Whether it may be evicted for another job."""
    retries: int = 0
    """How often the whole job restarts after a failure."""
    min_available: int | None = None
    """How many pods must run for it to count as started. None means all of them."""
    after: tuple[Dependency, ...] = ()
    topology: Topology | None = None
    """How close together all its pods must be, and should be."""
    topology_lines: Mapping[str, int] = field(default_factory=dict)
    """The line that names each label of its topology, and of its roles'."""
    flavors: tuple[str, ...] = ()
    """The flavors that it accepts, in order of preference. With none, it accepts those of its queue."""
    user: str = ""
    """Whose job it is, if its spec says."""
    notify: Notify | None = None
    """Who is told what about it, if its spec says."""
    parent: str = ""
    """The id of the matrix that it is a trial of."""
    trial: str = ""
    """For a trial, a hash of its matrix values that is too long to be shared by chance, as its name can be."""
    max_parallel: int | None = None
    """For a trial, how many trials of its matrix may run at once."""
    schedule: Schedule | None = None
    """If it has one, it never runs itself. It is the template of a job for each time."""
    render_at: Callable[[Instant], tuple[RenderedJob, ...]] | None = field(default=None, compare=False, repr=False)
    """For a template, gives its `renderings` under the name of one time."""
    time_of: str = ""
    """The id of the schedule that it is a time of."""
    replaced_because: str = ""
    """For a time that is stopped although its spec does not say so, the reason."""
    handover: Handover | None = None
    """For a native manifest that stands for a live object, which object that is."""
    companion_files: tuple[str, ...] = ()
    """The files that declare objects which the job brings along, such as ConfigMaps."""
    files: tuple[str, ...] = ()
    """The files that its `files` stand for, by their paths from the folder of its spec."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The user's own labels."""
    annotations: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The user's own annotations. Of this product's, only the `simulate-` ones are among them."""

    @property
    def namespace(self) -> str:
        return namespace_of(self.id)

    @property
    def name(self) -> str:
        return name_of(self.id)


def namespace_of(job_id: str) -> str:
    """The namespace in the id of a job or a matrix, which reads `NAMESPACE/NAME`."""
    return job_id.partition("/")[0]


def name_of(job_id: str) -> str:
    """The name in the id of a job or a matrix, which reads `NAMESPACE/NAME`."""
    return job_id.partition("/")[2]
