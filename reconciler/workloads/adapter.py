"""What this product must know about a kind of workload."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from reconciler.model.objects import Kind, Manifest, dig
from reconciler.model.phases import Phase
from reconciler.model.pods import PodSet, PodShape
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Progress
from reconciler.specs.documents.queue import Privilege
from reconciler.specs.problems import Path, Problem
from reconciler.workloads.merging import within
from reconciler.workloads.privileges import Found, pod_privileges, under
from reconciler.workloads.restrictions import PRIORITY_CLASS, Restriction
from reconciler.workloads.shapes import shape_of

Asked = Iterator[tuple[Restriction | Privilege, Path]]
"""What `Adapter.privileges` yields."""


@dataclass(frozen=True, slots=True)
class Template:
    """The pods of one role."""

    role: str
    count: int
    pod: Manifest
    """A pod template. Within `Adapter.editing`, changing it changes the manifest."""
    path: Path


def _shape(template: Template) -> PodShape:
    try:
        return shape_of(template.pod["spec"])
    except (AttributeError, KeyError, TypeError, ValueError):
        # Someone has broken a live object. That must not stop the pass for every other job.
        return PodShape()


class Adapter(ABC):
    kind: Kind
    suspension: tuple[str, ...] = ()
    """The path of the flag that ends all its pods until it is cleared. Without one, it runs only from Git."""
    pod_labels: tuple[str, ...] = ()
    """The labels by which its controller ties pods to it. The first holds its name."""
    priority_class: tuple[str, ...] = ()
    """The path of a field beside the templates that names a PriorityClass, for its pods or its PodGroup."""
    volcano_queue: tuple[str, ...] = ()
    """The path of the field that names the Volcano queue of a PodGroup that its operator makes."""
    server_roles: tuple[str, ...] = ()
    """The roles that only serve the others and never end by themselves, as parameter servers do."""
    selector = ""
    """A label selector for the objects to observe, where the kind is too numerous to observe them all."""

    @abstractmethod
    def problems(self, manifest: Manifest) -> list[Problem]:
        """What keeps a manifest from running as a job. It takes any value as the spec.

        The methods that change a manifest get only those with no problems. The others also get live objects.
        """

    @abstractmethod
    def prepare(self, manifest: Manifest) -> None:
        """Make a manifest start as soon as it is created, and leave no pod running when it ends."""

    @abstractmethod
    def templates(self, manifest: Manifest) -> list[Template]: ...

    @abstractmethod
    def progress(self, manifest: Manifest) -> Progress: ...

    @abstractmethod
    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        """The status that the kind's controller writes for Starting, Running, Succeeded or Failed."""

    @contextmanager
    def editing(self, manifest: Manifest) -> Iterator[list[Template]]:
        """The templates, to be changed. A kind that has no plain ones makes some up, and carries changes over."""
        yield self.templates(manifest)

    def privileges(self, manifest: Manifest) -> Asked:
        """Each thing that a queue must allow, with the path of the field that asks for it.

        A plug-in gives the thing as the entry of `permissions.allow` that grants it, such as "hostPath".
        """
        for template in self.templates(manifest):
            yield from under(template.path, pod_privileges(template.pod))
        if self.priority_class and dig(manifest, *self.priority_class):
            yield PRIORITY_CLASS, self.priority_class

    def restrictions_in(self, manifest: Manifest) -> Found:
        """What `privileges` finds, with each bare entry of `permissions.allow` made into a Restriction."""
        for what, path in self.privileges(manifest):
            yield (Restriction(what, what) if isinstance(what, str) else what), path

    def why_gpus_are_uncounted(self, manifest: Manifest) -> str:
        """Why a workload from outside Git would get GPUs that it is not charged for. Empty if it would not."""
        for restriction, _ in self.restrictions_in(manifest):
            if restriction.takes_gpus:
                return f"its pods have {restriction.what}. {restriction.remedy}"
        return ""

    def pod_patches(self, manifest: Manifest) -> list[Manifest]:
        """The patches that its controller may apply to the containers of a template, each as part of a pod template."""
        return []

    def added_claims(self, manifest: Manifest) -> list[str]:
        """The PersistentVolumeClaims that its controller mounts beside the templates' own, always for writing."""
        return []

    def join_backend(self, manifest: Manifest, queue: Queue) -> bool:
        """Enter the queue's back end by the kind's own means. Unless that is sure, the job gets a PodGroup."""
        if self.volcano_queue and queue.backend == "volcano":
            within(manifest, *self.volcano_queue[:-1])[self.volcano_queue[-1]] = queue.name
        return False

    def pods_to_start(self, manifest: Manifest) -> int:
        """How many pods must run for it to count as started. 0 where pods come in stages: its status then says."""
        return sum(template.count for template in self.templates(manifest))

    def pod_tags(self, manifest: Manifest) -> list[tuple[str, str]]:
        """The labels and values of which each of its pods has one, for a workload whose pods lack ours."""
        return [(key, manifest["metadata"]["name"]) for key in self.pod_labels[:1]]

    def why_not_suspendable(self, manifest: Manifest) -> str:
        return "" if self.suspension else f"a {self.kind.kind} cannot be suspended, so it runs only from Git"

    def is_suspended(self, manifest: Manifest) -> bool:
        return bool(self.suspension) and dig(manifest, *self.suspension) is True

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        return tuple(PodSet(t.role, t.count, _shape(t)) for t in self.templates(manifest) if t.count)

    def grace_period(self, manifest: Manifest) -> int:
        """The longest grace period that one of its pods states, in seconds. 0 if none states one."""
        stated = (dig(template.pod, "spec", "terminationGracePeriodSeconds") for template in self.templates(manifest))
        return max((seconds for seconds in stated if isinstance(seconds, int)), default=0)

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        """How many pods must succeed for the whole to, where the kind is that simple."""
        return None

    def deciding_role(self, manifest: Manifest) -> str:
        """The role whose pods `pods_to_succeed` counts, if the other roles do not count."""
        return ""

    def leaves_pods(self, manifest: Manifest) -> bool:
        """Whether its controller lets pods go on once the outcome is decided. Such a kind defines `halting`."""
        return False

    def halting(self) -> Manifest:
        """The merge patch that ends the pods which still run, and keeps those that have ended."""
        return {}

    def is_fragile(self, manifest: Manifest) -> bool:
        """Whether one lost pod fails the whole, because its controller replaces none."""
        return False

    def expires(self, manifest: Manifest) -> bool:
        """Whether the cluster deletes it by itself once it has ended."""
        return False
