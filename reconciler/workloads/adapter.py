"""The base class that tells the reconciler how to check, edit and read one kind of workload.

Plug-ins subclass it, so its names and signatures are public: docs/kinds.md describes them.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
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
from reconciler.workloads.permissions.privileges import Found, pod_privileges, under
from reconciler.workloads.permissions.restrictions import PRIORITY_CLASS, Restriction
from reconciler.workloads.shapes import shape_of

Asked = Iterator[tuple[Restriction | Privilege, Path]]
"""What `Adapter.privileges` yields."""


@dataclass(frozen=True, slots=True)
class Template:
    """The pods of one role in a workload: their pod template, and the most that run at once."""

    role: str
    count: int
    pod: Manifest
    """A pod template. Within `Adapter.editing`, changing it changes the manifest."""
    path: Path
    """Where the pod template is in the manifest, for errors."""


def _shape(template: Template) -> PodShape:
    """What scheduling needs to know of a role's pods. A template that cannot be read asks for nothing."""
    try:
        return shape_of(template.pod["spec"])
    except (AttributeError, KeyError, TypeError, ValueError):
        # Someone has broken a live object. That must not stop the pass for every other job.
        return PodShape()


class Adapter(ABC):
    """All that is particular to one kind of workload.

    The methods that change a manifest get only those that have no problems. The others also get live objects, which may
    hold anything: `live` reads those safely.
    """

    kind: Kind
    suspension: tuple[str, ...] = ()
    """The path of the flag that ends a workload's pods until it is cleared. A kind with none runs only from Git."""
    pod_labels: tuple[str, ...] = ()
    """The labels by which the kind's controller ties pods to a workload. The first holds the workload's name."""
    priority_class: tuple[str, ...] = ()
    """The path of a field beside the templates that names a PriorityClass, for its pods or its PodGroup."""
    volcano_queue: tuple[str, ...] = ()
    """The path of the field that names the Volcano queue of a PodGroup that its operator makes."""
    server_roles: tuple[str, ...] = ()
    """The roles that only serve the others and never end by themselves, as parameter servers do."""
    ttl_field: tuple[str, ...] = ()
    """The path of the field that has the cluster delete a workload some time after it has ended."""
    is_edited_while_suspended: bool = False
    """Its webhook refuses a change of its pods in the patch that resumes it."""
    is_remade_until_gone: bool = False
    """Its controller makes pods again while the workload is being deleted, unless it is suspended first."""
    if_refused: str = ""
    """What does not happen while the kind may not be listed. If this is empty, such a refusal is an outage."""
    keeps_node_rules: bool = False
    """Its controller keeps batch Jobs across a suspension, so a node selector once given cannot be taken back."""
    selector = ""
    """A label selector for the objects to observe, where the kind is too numerous to observe them all."""

    @abstractmethod
    def problems(self, manifest: Manifest) -> list[Problem]:
        """The mistakes that keep a manifest from running as a job. It must not raise, whatever the spec holds."""

    @abstractmethod
    def prepare(self, manifest: Manifest) -> None:
        """Make a manifest start as soon as it is created, and leave no pod running when it ends."""

    @abstractmethod
    def templates(self, manifest: Manifest) -> list[Template]:
        """The pod template of each role. No two may have the same role."""

    @abstractmethod
    def progress(self, manifest: Manifest) -> Progress:
        """The workload's phase, as its own controller reports it."""

    @abstractmethod
    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        """The status that the kind's controller writes for Starting, Running, Succeeded or Failed."""

    @contextmanager
    def editing(self, manifest: Manifest) -> Iterator[list[Template]]:
        """The pod templates, such that changes to them are in the manifest when the block ends.

        A kind that has no plain pod templates makes some up, and copies the changes back.
        """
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

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        """The labels that its controller gives to a role's pods, which an anti-affinity may select.

        A value that differs among those pods is given as "*".
        """
        return dict.fromkeys(self.pod_labels[:1], manifest["metadata"]["name"])

    def keys_set_elsewhere(self, manifest: Manifest, template: Template) -> Collection[str]:
        """The keys of the labels and annotations that a role's pods get from outside their template.

        A job's own labels, and the annotations for autoscalers, are not put on the template under these keys.
        """
        return self.added_labels(manifest, template).keys()

    def added_port(self, template: Template) -> int:
        """The port that its controller adds to a container of a role's pods, or 0. It matters on the host's network."""
        return 0

    def join_backend(self, manifest: Manifest, queue: Queue) -> bool:
        """Put the workload in the queue's back end by the kind's own means, and return whether that is enough.

        If it may not be, the job also gets a PodGroup.
        """
        if self.volcano_queue and queue.backend == "volcano":
            within(manifest, *self.volcano_queue[:-1])[self.volcano_queue[-1]] = queue.name
        return False

    def pods_to_start(self, manifest: Manifest) -> int:
        """How many pods must run for the workload to count as started.

        It is 0 where pods come in stages, and the workload's status then decides.
        """
        return sum(template.count for template in self.templates(manifest))

    def pod_tags(self, manifest: Manifest) -> list[tuple[str, str]]:
        """Labels, with their values, that find the pods of a workload whose pods lack ours. Each pod has one."""
        return [(key, manifest["metadata"]["name"]) for key in self.pod_labels[:1]]

    def labels_its_pods(self, manifest: Manifest) -> bool:
        """Whether the labels that `editing` puts on its templates reach its pods. If not, `pod_tags` find them."""
        return True

    def sample_tags(self, manifest: Manifest) -> list[tuple[str, str]]:
        """Those of its `pod_tags` that a sample pod has in a dry run."""
        return self.pod_tags(manifest)

    def why_not_suspendable(self, manifest: Manifest) -> str:
        """Why a workload from outside Git cannot be held back until it is admitted. Empty if it can."""
        return "" if self.suspension else f"a {self.kind.kind} cannot be suspended, so it runs only from Git"

    def why_refused(self, manifest: Manifest) -> str:
        """Why its controller would never run a workload that the API server has taken. Empty if it would."""
        return ""

    def is_suspended(self, manifest: Manifest) -> bool:
        """Whether the workload is set to run no pods for now."""
        return bool(self.suspension) and dig(manifest, *self.suspension) is True

    def resuming(self) -> Manifest:
        """The merge patch that lets a suspended workload run. Empty if no patch does."""
        patch: Manifest = {}
        if self.suspension:
            within(patch, *self.suspension[:-1])[self.suspension[-1]] = False
        return patch

    def has_fixed_templates(self, manifest: Manifest) -> bool:
        """Whether the API server refuses a new node selector or toleration for a workload that is held back."""
        return False

    def unlocking(self, manifest: Manifest) -> Manifest:
        """The patch of its status after which such a workload's templates are no longer fixed. Empty if none is."""
        return {}

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        """The number and the shape of each role's pods, with the containers that the controller adds."""
        return tuple(PodSet(t.role, t.count, _shape(t)) for t in self.templates(manifest) if t.count)

    def grace_period(self, manifest: Manifest) -> int:
        """The longest grace period that one of its pods states, in seconds. 0 if none states one."""
        stated = (dig(template.pod, "spec", "terminationGracePeriodSeconds") for template in self.templates(manifest))
        return max((seconds for seconds in stated if isinstance(seconds, int)), default=0)

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        """How many pods must succeed for the workload to succeed. None if the kind is not that simple."""
        return None

    def pods_left(self, manifest: Manifest) -> dict[str, int]:
        """The most pods that may yet run at once, for each role in which its status shows that to have fallen for good.

        The quota of the others goes to other jobs, so leave out a role that a restart could bring back.
        """
        return {}

    def run_once_roles(self, manifest: Manifest) -> tuple[str, ...]:
        """The roles in which a pod that has succeeded is never followed by another, even if it is deleted."""
        return ()

    def made_objects(self, manifest: Manifest) -> dict[Kind, int]:
        """How many objects of each kind its controller makes for it, apart from pods. ResourceQuotas count them."""
        return {}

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
        """Whether one lost pod fails the whole workload, because its controller replaces none."""
        return False

    def vital_roles(self, manifest: Manifest) -> tuple[str, ...]:
        """The roles without which the others can do no work, although the workload does not fail when one is lost.

        If such a pod cannot be replaced because its node does not answer, the attempt is ended and holds nothing.
        """
        return ()

    def replaces_terminating_pods(self, manifest: Manifest) -> bool:
        """Whether its controller replaces any pod that is terminating, without waiting for it to end.

        Its owner has then accepted that two copies of a pod may run at once, so a lost node holds up no attempt.
        """
        return False

    def makes_pods_later(self, manifest: Manifest) -> bool:
        """Whether a pod may be created after the first ones: a replacement, a later step or one more worker.

        Only a workload that makes none is pinned to its nodes, so true is the safe answer.
        """
        return True

    def expires(self, manifest: Manifest) -> bool:
        """Whether the cluster deletes the workload by itself once it has ended."""
        return bool(self.ttl_field) and dig(manifest, *self.ttl_field) is not None
